"""Chip profiles: TOML files that list a chip's ops, dtypes, attribute values and habits."""

import os
import tomllib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args, get_type_hints

from ... import ops
from ...registry import (
    Backend,
    Numerics,
    as_dtype,
    decomposition_of,
    dtype_name,
    kernels,
    nearest,
    schema_of,
)
from ...registry.kernel.kernel import make_kernels
from ...registry.op.names import BUILT_IN_PREFIX
from ...registry.op.schema import OpSchema
from .delegation import HostKernel, built_in_dtypes, delegate
from .reports import ProfileError

# The keys of a document and of an op's entry, for each version.
_KEYS = {1: ("version", "ops"), 2: ("version", "extends", "numerics", "ops")}
_OP_KEYS = {1: ("dtypes", "limits"), 2: ("dtypes", "limits", "numerics")}
_SHIPPED = Path(__file__).parent / "profiles"
# These have no file, because the ops themselves say which there are and which are primitive.
_COMPLETE, _PRIMITIVES = "sim", "sim_primitives"
_LARGEST_FILE = 1 << 20
_DTYPE_ATTRIBUTES = ("dtype", "dst_type")


def add_profile(backend: Backend, profile: str | os.PathLike[str]) -> None:
    """Give a back end the kernels of a profile: a file, or the name of one that is shipped."""
    if profile in _shipped_names():
        _add_shipped(backend, str(profile), leaving_out=())
        return
    path = Path(profile)
    try:
        _add_document(backend, _parse(path))
    except OSError as error:
        raise ProfileError(
            f"{path}: {error.strerror}. The shipped profiles are {_in_words(_shipped_names())}."
        ) from error
    except ValueError as error:
        raise ProfileError(f"{path}: {error}") from None


def _shipped_names() -> list[str]:
    return [_COMPLETE, _PRIMITIVES, *sorted(path.stem for path in _SHIPPED.glob("*.toml"))]


def _add_shipped(backend: Backend, name: str, leaving_out: Collection[str]) -> None:
    """A shipped profile means the built-in ops, whatever ops the program has defined."""
    if name not in (_COMPLETE, _PRIMITIVES):
        for op, entry in _parse(_SHIPPED / f"{name}.toml")["ops"].items():
            if BUILT_IN_PREFIX + op not in leaving_out:
                _add_op(backend, BUILT_IN_PREFIX + op, entry, version=1)
        return
    if backend.runtime is not None:
        backend.runtime.takes_views = name == _COMPLETE
    for op, dtypes in built_in_dtypes().items():
        is_wanted = name == _COMPLETE or op.removeprefix(BUILT_IN_PREFIX) in ops.PRIMITIVES
        if is_wanted and op not in leaving_out:
            delegate(backend, op, dtypes, limits={})


def _add_document(backend: Backend, document: dict[str, Any]) -> None:
    version = _version(document.get("version"))
    base = _only(_KEYS[version], "", document).get("extends")
    entries = _table("ops", document.get("ops", None if base is None else {}))
    backend.numerics = _numerics("numerics", document.get("numerics"))
    if base is not None:
        if base not in _shipped_names():
            raise ValueError(f"extends: the shipped profiles are {_in_words(_shipped_names())}")
        _add_shipped(backend, base, leaving_out={_schema(op).full_name for op in entries})
    for op, entry in entries.items():
        _add_op(backend, op, entry, version)


def _parse(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise ValueError(f"a profile may have at most {_LARGEST_FILE:,} bytes")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("a profile must be saved as UTF-8") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _version(version: Any) -> int:
    if type(version) is not int or version not in _KEYS:
        found = "is missing" if version is None else f"is {version!r}"
        raise ValueError(f"version: {found}, and this opyard reads versions {_in_words(_KEYS)}")
    return version


def _schema(op: str) -> OpSchema:
    with _blaming(f"ops.{op}"):
        return schema_of(op)


def _numerics(key: str, table: Any) -> Numerics | None:
    if table is None:
        return None
    habits = _only([field.name for field in fields(Numerics)], f"{key}.", _table(key, table))
    with _blaming(key):
        return Numerics(**habits)


def _add_op(backend: Backend, op: str, entry: Any, version: int) -> None:
    key, schema = f"ops.{op}", _schema(op)
    entry = _only(_OP_KEYS[version], f"{key}.", _table(key, entry))
    with _blaming(f"{key}.dtypes"):
        dtypes = [_host_dtype(op, name) for name in _listing(entry.get("dtypes"))]
    limits, kernel = _table(f"{key}.limits", entry.get("limits", {})), HostKernel(op)
    for name, allowed in limits.items():
        with _blaming(f"{key}.limits.{name}"):
            for value in _listing(allowed):
                _check_attribute(schema, name, value)
            make_kernels(op, backend.name, dtypes, kernel, limits={name: allowed})
    delegate(backend, op, dtypes, limits, _numerics(f"{key}.numerics", entry.get("numerics")))


def _host_dtype(op: str, name: Any) -> Any:
    dtype = as_dtype(name)
    if decomposition_of(op) is None and not kernels(op, "numpy", dtype):
        raise ValueError(f"numpy has no kernel for {dtype_name(dtype)} to do the arithmetic")
    return dtype


def _check_attribute(schema: OpSchema, name: str, value: Any) -> None:
    """A value of the wrong kind would match no call, and every one would fall back."""
    hint = get_type_hints(schema.body).get(name, Any) if name in schema.attrs else Any
    kinds = get_args(hint) or (hint,)
    plain = set(kinds) <= {bool, int, float, str, type(None)}
    fits = type(value) in kinds or (type(value) is int and float in kinds)
    if name in _DTYPE_ATTRIBUTES and isinstance(value, str):
        as_dtype(value)
    elif plain and not fits:
        raise TypeError(f"{value!r} is not of type {kinds[0].__name__}")


def _table(key: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{key}: {'is missing' if value is None else 'must be a table'}")
    return value


def _listing(value: Any) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise ValueError("must be a list of one or more values")
    return value


def _only(known: Sequence[str], prefix: str, table: dict[str, Any]) -> dict[str, Any]:
    for name in table:
        if name not in known:
            keys = _in_words(known)
            raise ValueError(f"{prefix}{name}: the keys here are {keys}.{nearest(name, known)}")
    return table


def _in_words(items: Iterable[Any]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}"


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except (NameError, TypeError, ValueError) as error:
        raise ValueError(f"{key}: {error}") from None
