"""Chip profiles: TOML files that list a chip's ops, dtypes and attribute values."""

import os
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args, get_type_hints

from ... import ops
from ...registry import Backend, as_dtype, decomposition_of, dtype_name, kernels, nearest, schema_of
from ...registry.kernel.kernel import make_kernels
from ...registry.op.names import BUILT_IN_PREFIX
from ...registry.op.schema import OpSchema
from .delegation import HostKernel, delegate, delegate_built_in_ops
from .reports import ProfileError

FORMAT_VERSION = 1
_SHIPPED = Path(__file__).parent / "profiles"
# This one is not a file, because the ops themselves say which of them are primitive.
PRIMITIVES_PROFILE = "sim_primitives"
_LARGEST_FILE = 1 << 20
_DTYPE_ATTRIBUTES = ("dtype", "dst_type")


def add_profile(backend: Backend, profile: str | os.PathLike[str]) -> None:
    """Give a back end the kernels of a profile: a file, or the name of one that is shipped."""
    if profile == PRIMITIVES_PROFILE:
        delegate_built_in_ops(backend, ops.PRIMITIVES)
        return
    shipped = {path.stem: path for path in _SHIPPED.glob("*.toml")}
    path = shipped.get(profile, Path(profile)) if isinstance(profile, str) else Path(profile)
    prefix = BUILT_IN_PREFIX if path.parent == _SHIPPED else ""
    try:
        document = _parse(path)
        _check_version(document.get("version"))
        for op, entry in _table("ops", _only(("version", "ops"), "", document).get("ops")).items():
            _add_op(backend, prefix + op, entry)
    except OSError as error:
        names = f"{PRIMITIVES_PROFILE}, {' and '.join(sorted(shipped))}"
        raise ProfileError(
            f"{path}: {error.strerror}. The shipped profiles are {names}."
        ) from error
    except ValueError as error:
        raise ProfileError(f"{path}: {error}") from None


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


def _check_version(version: Any) -> None:
    if type(version) is not int or version != FORMAT_VERSION:
        found = "is missing" if version is None else f"is {version!r}"
        raise ValueError(f"version: {found}, and this opyard reads version = {FORMAT_VERSION}")


def _add_op(backend: Backend, op: str, entry: Any) -> None:
    key = f"ops.{op}"
    with _blaming(key):
        schema = schema_of(op)
    entry = _only(("dtypes", "limits"), f"{key}.", _table(key, entry))
    with _blaming(f"{key}.dtypes"):
        dtypes = [_host_dtype(op, name) for name in _listing(entry.get("dtypes"))]
    limits, kernel = _table(f"{key}.limits", entry.get("limits", {})), HostKernel(op)
    for name, allowed in limits.items():
        with _blaming(f"{key}.limits.{name}"):
            for value in _listing(allowed):
                _check_attribute(schema, name, value)
            make_kernels(op, backend.name, dtypes, kernel, limits={name: allowed})
    delegate(backend, op, dtypes, limits=limits)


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
            keys = " and ".join(known)
            raise ValueError(f"{prefix}{name}: the keys here are {keys}.{nearest(name, known)}")
    return table


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except (NameError, TypeError, ValueError) as error:
        raise ValueError(f"{key}: {error}") from None
