"""How each argument of a call is described in the key of its plan.

Two calls have equal keys only if one plan is right for both.
"""

import dataclasses
import enum
import types
from collections.abc import Callable, Hashable
from copy import deepcopy
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from ..core.spec import Spec
from ..device.arrays import DeviceArray
from ..tensor.interop import as_host_array, host_array_reader
from ..tensor.literals import SEQUENCES, natural_array

# A reader takes a tensor and its name, and gives the value for the plan and its part of the key.
Reader: TypeAlias = Callable[[Any, str], tuple[Any, tuple[Any, ...]]]

# A value of one of these types, beside its type, describes itself.
_DTYPE_TYPES = [type(np.dtype(code)) for code in np.typecodes["All"]]
PLAIN_TYPES = frozenset({types.NoneType, bool, int, str, bytes, type, *_DTYPE_TYPES})
_UNCHANGING = (np.dtype, type, enum.Enum, np.ufunc, types.FunctionType, types.EllipsisType)
_MAY_HOLD_NO_NUMBERS = (np.flexible, np.datetime64, np.timedelta64)
# This can't be hashed, so no plan is found or kept under a key that holds it.
_MAY_CHANGE: Any = []


def describe_attribute(value: Any) -> Any:
    """A value that is equal only for attributes that can't be told apart.

    Python's own equality won't do, because 1 equals True and 0.0 equals -0.0.
    """
    kind = type(value)
    if kind is tuple or kind is list:
        for entry in value:
            if type(entry) is not int:
                return kind, *map(describe_attribute, value)
        return value if kind is tuple else (list, *value)
    if kind is float:
        return value if value > 0.0 or value < 0.0 else value.hex()
    if kind in PLAIN_TYPES or isinstance(value, _UNCHANGING):
        return kind, value
    if isinstance(value, np.generic):
        return kind, value.dtype, value.tobytes()
    parts = _parts_of(value)
    if parts is None:
        return _MAY_CHANGE
    # A record that compares by identity must be told from another with the same fields.
    is_unique = not getattr(getattr(value, "__dataclass_params__", None), "eq", True)
    return value if is_unique else kind, *map(describe_attribute, parts)


def _parts_of(value: Any) -> list[Any] | None:
    """What makes up an attribute of a rarer type, if that is all there is to it."""
    if type(value) is complex:
        return [value.real, value.imag]
    if type(value) in (range, slice):
        return [value.start, value.stop, value.step]
    if type(value) is dict:
        return list(value.items())
    if type(value) in (set, frozenset) or (isinstance(value, tuple) and not _has_state(value)):
        return list(value)
    if getattr(getattr(value, "__dataclass_params__", None), "frozen", False):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return None


def _has_state(value: Any) -> bool:
    return bool(getattr(value, "__dict__", None))


def is_cacheable(key: Hashable) -> bool:
    """False if an attribute is an object that could change without its key changing."""
    try:
        hash(key)
    except TypeError:
        return False
    return True


def snapshot(value: Any) -> Any:
    """A cacheable attribute as it is now, whatever the caller does to its own lists later."""
    kind = type(value)
    if kind in PLAIN_TYPES or kind is float:
        return value
    if kind in (tuple, list, set):
        return kind(map(snapshot, value))
    if kind is dict:
        return {name: snapshot(entry) for name, entry in value.items()}
    return deepcopy(value) if _can_change(value) else value


def _can_change(value: Any) -> bool:
    if isinstance(value, _UNCHANGING):
        return False
    return isinstance(value, list | dict | set | np.void) or any(
        map(_can_change, _parts_of(value) or ())
    )


def _reader_for(kind: type) -> Reader:
    """The reader of tensors of any type but a plain ndarray, which needs none."""
    if kind is DeviceArray:
        return _read_device_array
    if issubclass(kind, np.generic):
        return _read_numpy_scalar
    if issubclass(kind, int) and kind is not bool:
        return _read_integer
    if issubclass(kind, types.NoneType | bool | float | complex | Spec):
        return _read_by_type
    if issubclass(kind, SEQUENCES):
        return _read_sequence
    convert = host_array_reader(kind)

    def read_as_array(value: Any, name: str) -> tuple[Any, tuple[Any, ...]]:
        array = convert(value, name)
        return array, (array.dtype, array.shape, array.strides)

    return read_as_array


reader_for: Callable[[type], Reader] = lru_cache(maxsize=256)(_reader_for)


def _read_device_array(x: DeviceArray, _name: str) -> tuple[Any, tuple[Any, ...]]:
    return x, (x.allocation.context, x.dtype, x.shape, x.layout.strides)


def _read_numpy_scalar(x: Any, name: str) -> tuple[Any, tuple[Any, ...]]:
    if isinstance(x, _MAY_HOLD_NO_NUMBERS):
        as_host_array(x, name)  # This refuses all but a record of numbers.
    return np.asarray(x), (np.generic, x.dtype)


def _read_integer(x: int, _name: str) -> tuple[Any, tuple[Any, ...]]:
    # NumPy gives the integers past int64 another dtype.
    return x, (int, x >> 63 in (0, -1))


def _read_by_type(x: Any, _name: str) -> tuple[Any, tuple[Any, ...]]:
    return x, (type(x),)


def _read_sequence(x: Any, name: str) -> tuple[Any, tuple[Any, ...]]:
    array = natural_array(x, name)
    return array, (list, array.dtype, array.shape)
