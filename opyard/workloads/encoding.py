"""A workload as JSON text, and back. Reading only looks ops up by name and infers their results."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..registry import Layout, as_dtype, dtype_name
from .costs import span
from .entries import Entry, make_call
from .limits import MOST_AXES, MOST_CALLS, MOST_COUNT, require_modest_call, require_modest_total

VERSION = 1
_VERSION_KEY = "opyard_workload_version"
_KINDS = {dict: "an object", list: "a list", str: "a string", int: "a whole number"}


def encode(entries: Iterable[Entry]) -> str:
    """The text has one line for each call, so that two workloads can be compared with diff."""
    lines = ",\n".join(f"  {json.dumps(_encode_entry(entry))}" for entry in entries)
    return f'{{"{_VERSION_KEY}": {VERSION}, "calls": [\n{lines}\n]}}\n'


def _encode_entry(entry: Entry) -> dict[str, Any]:
    call = entry.call
    tensors = {
        name: {"dtype": dtype_name(x.dtype), "shape": x.shape, "strides": x.strides}
        for name, x in call.inputs.items()
    }
    try:
        attrs = {name: _encode_value(value) for name, value in call.attrs.items()}
    except TypeError as error:
        raise TypeError(f"{call.schema.name}: {error}") from None
    fields = {"op": call.schema.name, "count": entry.count, "tensors": tensors, "attrs": attrs}
    return fields | {"view_copy": True} if entry.view_copy else fields


def _encode_value(value: Any) -> Any:
    match value:
        case np.dtype():
            return {"dtype": dtype_name(value)}
        case np.generic():
            return _encode_value(value.item())
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case list() | tuple():
            return list(map(_encode_value, value))
        case None | int() | float() | str():
            return value
    raise TypeError(f"a workload can't hold an attribute of type {type(value).__name__}")


def decode(data: bytes) -> list[Entry]:
    """The entries of a file. Raises ValueError, which says what is wrong and where."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is damaged, or is not JSON ({error})") from None
    if not isinstance(document, dict) or _VERSION_KEY not in document:
        raise ValueError(f"it is not a workload, since it has no {_VERSION_KEY}")
    version = _field(document, _VERSION_KEY, int)
    if version != VERSION:
        hint = "; it needs a newer opyard" if version > VERSION else ""
        raise ValueError(f"it has version {version}, and this opyard reads version {VERSION}{hint}")
    calls = _field(document, "calls", list)
    if len(calls) > MOST_CALLS:
        raise ValueError(f"it is too large: it has {len(calls):,} calls, of at most {MOST_CALLS:,}")
    entries = []
    for number, fields in enumerate(calls, start=1):
        try:
            entries.append(_decode_entry(fields))
        except (TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise ValueError(f"call {number}: {error}") from None
    require_modest_total([entry.call for entry in entries])
    return entries


def _decode_entry(fields: Any) -> Entry:
    _require_only(fields, "op", "count", "tensors", "attrs", "view_copy")
    count = _field(fields, "count", int)
    if not 1 <= count <= MOST_COUNT:
        raise ValueError(f"count must be from 1 to {MOST_COUNT:,}")
    tensors = {name: _decode_tensor(x) for name, x in _field(fields, "tensors", dict).items()}
    attrs = {name: _decode_value(x) for name, x in _field(fields, "attrs", dict).items()}
    call = make_call(_field(fields, "op", str), tensors, attrs)
    require_modest_call(call)
    for name in call.schema.in_place:
        if tensors[name].nbytes > span(tensors[name]):
            raise ValueError(f"{name} is changed in place, but its elements overlap")
    return Entry(call, count, fields.get("view_copy") is True)


def _decode_tensor(fields: Any) -> Layout:
    _require_only(fields, "dtype", "shape", "strides")
    dtype = _decode_dtype(_field(fields, "dtype", str))
    shape, strides = _field(fields, "shape", list), _field(fields, "strides", list)
    if len(shape) != len(strides) or len(shape) > MOST_AXES:
        raise ValueError(f"shape and strides must have one length, of at most {MOST_AXES}")
    if any(type(number) is not int or abs(number) >= 2**63 for number in shape + strides):
        raise ValueError("shape and strides must hold whole numbers that fit in 64 bits")
    if any(stride % dtype.itemsize for stride in strides):
        raise ValueError(f"strides count bytes, so they must be multiples of {dtype.itemsize}")
    return Layout(shape, dtype, strides)


def _decode_dtype(name: str) -> np.dtype[Any]:
    # NumPy would also read records, and raw bytes of any length.
    if not name.isidentifier() or dtype_name(dtype := as_dtype(name)).startswith("void"):
        raise ValueError(f"{name!r} is not a dtype's name")
    return dtype


def _decode_value(value: Any) -> Any:
    match value:
        case {"dtype": str(name)}:
            return _decode_dtype(name)
        case {"float": str(text)}:
            return float(text)
        case dict():
            raise ValueError("an attribute that is an object must name a dtype or a float")
        case list():
            return tuple(map(_decode_value, value))
    return value


def _require_only(fields: Any, *names: str) -> None:
    if not isinstance(fields, dict):
        raise ValueError(f"expected an object with {', '.join(names)}")
    for name in fields.keys() - set(names):
        raise ValueError(f"there is no field {name!r}")


def _field(fields: dict[str, Any], name: str, kind: type) -> Any:
    if type(fields.get(name)) is not kind:
        raise ValueError(f"{name} must be {_KINDS[kind]}")
    return fields[name]
