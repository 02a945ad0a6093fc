"""Checks of shapes, dtypes and attributes that the ops share.

Each names the argument at fault; the registry adds the op's name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from ..registry import DType, Inferred, Spec, as_dtype, dtype_name
from .formats import BFLOAT16, E1M2, E2M1, E4M3FN, E5M2, FLOATS, HIFLOAT8, INT8, working_dtype
from .layout import Shape

Outputs = TypeVar("Outputs")
Pair: TypeAlias = tuple[int, int]

_CANN_DTYPES = {2: INT8, 34: HIFLOAT8, 35: E5M2, 36: E4M3FN, 40: E2M1, 41: E1M2}


def inferred(
    outputs: Outputs, checks: Mapping[str, Callable[[Any], None]] | None = None, **attrs: Any
) -> Outputs:
    """An `Inferred`, typed as its outputs so that an op's signature can show what callers get."""
    return cast(Outputs, Inferred(outputs, attrs=attrs, checks=dict(checks or {})))


def factor_literals(*factors: str) -> Callable[..., DType | None]:
    """The rule that makes these arguments float32, or float64 beside a float64 `x`."""

    def rule(name: str, known: Mapping[str, Spec], attrs: Mapping[str, Any]) -> DType | None:
        return working_dtype(known["x"].dtype) if name in factors else None

    return rule


def _either(options: Iterable[str]) -> str:
    *others, last = options
    return f"{', '.join(others)} or {last}" if others else last


def _require_among(subject: str, dtype: DType, allowed: Sequence[DType]) -> None:
    if dtype not in allowed:
        names = _either(map(dtype_name, allowed))
        raise TypeError(f"{subject} must be {names}, not {dtype_name(dtype)}")


def require_dtype(name: str, tensor: Spec, allowed: Sequence[DType] = FLOATS) -> None:
    """Refuse a tensor of any other dtype."""
    _require_among(f"the dtype of {name}", tensor.dtype, allowed)


def require_same_dtype(name: str, tensor: Spec, other_name: str, other: Spec) -> None:
    """Refuse a tensor whose dtype is not that of the other one."""
    if tensor.dtype != other.dtype:
        raise TypeError(
            f"{name} must be {dtype_name(other.dtype)} like {other_name}, "
            f"not {dtype_name(tensor.dtype)}"
        )


def require_shape(name: str, tensor: Spec, shape: Shape, reason: str) -> None:
    """Refuse a tensor of any other shape. `reason` says where that shape comes from."""
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, {reason}, not {tensor.shape}")


def require_one_element(name: str, tensor: Spec) -> None:
    """Refuse a tensor that is not a single number."""
    if tensor.size != 1:
        raise ValueError(f"{name} must have one element, not shape {tensor.shape}")


def require_rank(name: str, tensor: Spec, least: int) -> None:
    """Refuse a tensor with too few dimensions."""
    if tensor.ndim < least:
        raise ValueError(f"{name} must have {least} or more dimensions, not shape {tensor.shape}")


def require_zero_point_shape(zero_point: Spec, scale: Spec) -> None:
    """Refuse a zero point that is neither one number nor one for each scale."""
    if zero_point.size != 1:
        require_shape("zero_point", zero_point, scale.shape, "like scale, or one element")


def broadcast_together(*shapes: Shape) -> Shape | None:
    """The shape that these broadcast to, or None. It is quicker than NumPy's function."""
    result: Shape = ()
    for shape in shapes:
        if not result or shape == result:
            result = shape
        elif shape:
            pairs = list(zip_longest(result[::-1], shape[::-1], fillvalue=1))
            if any(a != b and a != 1 and b != 1 for a, b in pairs):
                return None
            result = tuple([b if a == 1 else a for a, b in reversed(pairs)])
    return result


def broadcast_shape(**tensors: Spec) -> Shape:
    """The shape that the named tensors broadcast to."""
    shape = broadcast_together(*[tensor.shape for tensor in tensors.values()])
    if shape is None:
        named = " and ".join(f"{name} of shape {each.shape}" for name, each in tensors.items())
        raise ValueError(f"{named} do not broadcast together")
    return shape


def is_integer(value: object) -> bool:
    """Whether `value` is a Python or NumPy integer. A bool is not."""
    return type(value) is int or (isinstance(value, int | np.integer) and type(value) is not bool)


def as_integer(name: str, value: Any, least: int | None = None, most: int | None = None) -> int:
    """An integer attribute, within the bounds given."""
    if not is_integer(value):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if most is not None and value > most:
        raise ValueError(f"{name} must be at most {most}, not {value}")
    return int(value)


def as_number(name: str, value: Any) -> float:
    """A Python or NumPy number, or a 0-d array of one, as a float that is never -0.0."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if not (is_integer(value) or isinstance(value, float | np.floating | BFLOAT16.type)):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    try:
        return float(value) + 0.0
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None


def as_real(name: str, value: Any, least: float, most: float) -> float:
    """A real attribute within the bounds, which NaN never is."""
    number = as_number(name, value)
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least:g} to {most:g}, not {value}")
    return number


def as_flag(name: str, value: Any) -> bool:
    """A boolean attribute. 0 and 1, which is how ONNX writes them, count too."""
    if isinstance(value, bool | np.bool_) or (is_integer(value) and value in (0, 1)):
        return bool(value)
    raise TypeError(f"{name} must be True or False, not {value!r}")


def as_choice(name: str, value: Any, choices: Sequence[str]) -> str:
    """An attribute that is one of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {_either(map(repr, choices))}, not {value!r}")
    return str(value)


def as_axis(name: str, value: Any, shape: Shape) -> int:
    """An axis of `shape`, counted from the front."""
    axis = as_integer(name, value)
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"{name} {axis} is out of range for shape {shape}")
    return axis % len(shape)


def as_dtype_among(name: str, value: Any, allowed: Sequence[DType] = FLOATS) -> DType:
    """A dtype attribute."""
    try:
        dtype = as_dtype(value)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    _require_among(name, dtype, allowed)
    return dtype


def as_dst_type(value: Any, allowed: Sequence[DType]) -> DType:
    """The attribute `dst_type`: a dtype, or CANN's number for one."""
    if not is_integer(value):
        return as_dtype_among("dst_type", value, allowed)
    known = {code: dtype for code, dtype in _CANN_DTYPES.items() if dtype in allowed}
    if value not in known:
        codes = _either(f"{code} ({dtype_name(dtype)})" for code, dtype in known.items())
        raise ValueError(f"dst_type must be a dtype or the code {codes}, not {value}")
    return known[value]


def as_round_mode(value: Any, target: DType) -> str:
    """The attribute `round_mode` of a conversion to `target`, where None is its usual mode."""
    modes = ("round", "hybrid") if target == HIFLOAT8 else ("rint",)
    if value is None:
        return modes[0]
    return as_choice(f"round_mode for {dtype_name(target)}", value, modes)


def as_single_axis(value: Any, x: Spec) -> int:
    """The attribute `axis` of an op along one axis. A 0-d tensor counts as one element."""
    return as_axis("axis", value, x.shape or (1,))


def as_integers(name: str, value: Any, least: int | None = None) -> tuple[int, ...]:
    """A tuple or list of integers, such as a shape."""
    if not isinstance(value, (tuple, list)):
        raise TypeError(f"{name} must be a tuple of integers, not {value!r}")
    for entry in value:
        if type(entry) is not int or (least is not None and entry < least):
            return tuple(as_integer(f"each entry of {name}", each, least) for each in value)
    return tuple(value)


def as_pair(name: str, value: Any, least: int) -> Pair:
    """An integer for the height and one for the width, or one integer for both."""
    if not isinstance(value, (tuple, list)):
        return (as_integer(name, value, least),) * 2
    numbers = as_integers(name, value, least)
    if len(numbers) != 2:
        raise ValueError(f"{name} must be an integer or two of them, not {value!r}")
    return numbers[0], numbers[1]
