"""Linear quantization in Paddle's convention, where `scale` is the absolute maximum."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Unpack

from ...registry import DType, Placement, Spec, Tensor, define_op, dtype_name
from ..arguments import (
    as_axis,
    as_dtype_among,
    as_flag,
    as_integer,
    as_real,
    factor_literals,
    inferred,
    require_dtype,
    require_one_element,
    require_shape,
    require_zero_point_shape,
)
from ..caching import cache_attribute_checks
from ..code_range import CodeRange, holds, resolve_range
from ..formats import FLOATS, LINEAR_CODES, working_dtype
from ..values import magnitude_check, scale_checks


class Trained(NamedTuple):
    """The codes, the scale that gave them, and the statistics to pass to the next step."""

    y: Tensor
    scale: Tensor
    accum: Tensor
    state: Tensor


def _as_quant_axis(quant_axis: Any, x: Spec) -> int | None:
    """The axis, or None for one scale for the whole tensor, which Paddle writes as -1."""
    if quant_axis is None or as_integer("quant_axis", quant_axis, -1) == -1:
        return None
    return as_axis("quant_axis", quant_axis, x.shape)


def _channel_axis(x: Spec, scale: Spec, quant_axis: Any) -> int | None:
    """Check `scale`, and return the axis that it runs along."""
    require_dtype("scale", scale)
    axis = _as_quant_axis(quant_axis, x)
    if scale.size == 1:
        return None
    if quant_axis is None:
        raise ValueError(f"scale of shape {scale.shape} needs quant_axis, the axis it runs along")
    if axis is None:
        raise ValueError(
            f"quant_axis=-1 means per tensor, not the last axis, but scale has shape "
            f"{scale.shape}; count the axis from 0"
        )
    reason = f"one entry for each index of quant_axis {axis}"
    require_shape("scale", scale, (x.shape[axis],), reason)
    return axis


def _check_zero_point(zero_point: Spec | None, scale: Spec, codes: CodeRange) -> None:
    if zero_point is None:
        return
    if codes.grid is not None:
        raise ValueError(f"zero_point is not allowed on {codes}")
    require_dtype("zero_point", zero_point, LINEAR_CODES)
    require_zero_point_shape(zero_point, scale)


def _observes(only_observer: Any, dtype: Any) -> bool:
    """Check the flag `only_observer`, and return it."""
    observes = as_flag("only_observer", only_observer)
    if observes and dtype is not None:
        raise ValueError("only_observer returns a copy of x, so it takes no dtype")
    return observes


def _codes_dtype(source: DType, dtype: Any) -> DType:
    return working_dtype(source) if dtype is None else as_dtype_among("dtype", dtype, LINEAR_CODES)


@cache_attribute_checks
def _encoding(
    source: DType,
    bit_length: Any,
    qmin: Any,
    qmax: Any,
    round_type: Any,
    only_observer: Any,
    dtype: Any,
) -> tuple[DType, CodeRange, dict[str, Any]]:
    """For both quantizers: the output's dtype, the codes' range, and the canonical attributes."""
    observes = _observes(only_observer, dtype)
    dtype = _codes_dtype(source, dtype)
    codes = resolve_range(bit_length, qmin, qmax, dtype)
    if not holds(dtype, codes):
        raise ValueError(f"dtype {dtype_name(dtype)} cannot hold {codes}")
    round_type = as_integer("round_type", round_type, 0, 1)
    if round_type != 0 and codes.grid is not None:
        raise ValueError(f"round_type must be 0 on {codes}")
    attrs = {
        **codes._asdict(),
        "round_type": round_type,
        "only_observer": observes,
        "dtype": None if observes else dtype,
    }
    return source if observes else dtype, codes, attrs


@cache_attribute_checks
def _decoding(
    stored: DType, bit_length: Any, qmin: Any, qmax: Any, only_observer: Any, dtype: Any
) -> tuple[CodeRange, dict[str, Any]]:
    """For the dequantizer: the range of codes stored in a dtype, and the canonical attributes."""
    observes = _observes(only_observer, dtype)
    codes = resolve_range(bit_length, qmin, qmax, stored)
    return codes, {**codes._asdict(), "only_observer": observes}


def _quantize_literals(
    name: str, known: Mapping[str, Spec], attrs: Mapping[str, Any]
) -> DType | None:
    if name == "zero_point":
        return _codes_dtype(known["x"].dtype, attrs["dtype"])
    return factor_literals("scale")(name, known, attrs)


def dequantize_literals(
    name: str, known: Mapping[str, Spec], attrs: Mapping[str, Any]
) -> DType | None:
    """The rule for literals beside codes `x`: a zero point takes their dtype."""
    if name == "zero_point":
        return known["x"].dtype
    return factor_literals("scale")(name, known, attrs)


@define_op(literals=_quantize_literals)
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    quant_axis: int | None = None,
    bit_length: int | None = None,
    qmin: int | None = None,
    qmax: int | None = None,
    round_type: int = 0,
    only_observer: bool = False,
    dtype: Any = None,
    **_: Unpack[Placement],
) -> Tensor:
    """Quantize so that `scale`, the absolute maximum, maps to `qmax`.

    The codes are `clamp(round((qmax * (1 / scale)) * x) + zero_point, qmin, qmax)`. As in Paddle,
    1e-6 is inverted in place of a scale of 0. NaN stays NaN in a float dtype, and becomes the zero
    point in an integer one.

    Args:
        x: float16, bfloat16, float32 or float64.
        scale: Finite and not negative: one element, or one for each index of `quant_axis`.
        zero_point: Whole numbers: one element, or one for each scale.
        quant_axis: The channel axis, counted from 0. None and -1 both mean per tensor.
        bit_length: 2 to 16. With neither this nor `qmax`, the range is that of `dtype` if it is
            int4, int8, int16 or FP8, and otherwise that of 8 bits.
        qmin: The least code, by default `-qmax - 1`.
        qmax: The greatest code, by default `2^(bit_length - 1) - 1`. 448 and 57344 round to the
            values of float8_e4m3fn and float8_e5m2 instead of to whole numbers.
        round_type: 0 rounds ties to even. 1 clips x to ±scale and rounds ties away from zero.
        only_observer: Return a copy of x.
        dtype: Any dtype that holds the range. By default float32, or float64 for float64 input.
    """
    require_dtype("x", x)
    dtype, codes, attrs = _encoding(
        x.dtype, bit_length, qmin, qmax, round_type, only_observer, dtype
    )
    axis = _channel_axis(x, scale, quant_axis)
    _check_zero_point(zero_point, scale, codes)
    checks = scale_checks(zero_point, whole=True)
    return inferred(Spec(x.shape, dtype), checks, quant_axis=axis, **attrs)


@define_op(literals=dequantize_literals)
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    quant_axis: int | None = None,
    bit_length: int | None = None,
    qmin: int | None = None,
    qmax: int | None = None,
    only_observer: bool = False,
    dtype: Any = None,
    **_: Unpack[Placement],
) -> Tensor:
    """Undo `quantize_linear`: `((x - zero_point) * scale) / qmax`.

    It is computed in float32, or in float64 if the scale is. Finite codes give finite results,
    which saturate at the ends of `dtype`.

    Args:
        x: Integer, FP8 or float codes. Their dtype sets the default range.
        dtype: float16, bfloat16, float32 or float64; by default the scale's.

    The other arguments are those of `quantize_linear`.
    """
    require_dtype("x", x, LINEAR_CODES)
    codes, attrs = _decoding(x.dtype, bit_length, qmin, qmax, only_observer, dtype)
    observes = attrs["only_observer"]
    axis = _channel_axis(x, scale, quant_axis)
    _check_zero_point(zero_point, scale, codes)
    dtype = scale.dtype if dtype is None else as_dtype_among("dtype", dtype, FLOATS)
    return inferred(
        Spec(x.shape, x.dtype if observes else dtype),
        scale_checks(zero_point, whole=True),
        quant_axis=axis,
        dtype=None if observes else dtype,
        **attrs,
    )


@define_op(literals=factor_literals("accum", "state"))
def quantize_linear_train(
    x: Tensor,
    accum: Tensor | None = None,
    state: Tensor | None = None,
    *,
    quant_axis: int | None = None,
    moving_rate: float = 0.9,
    bit_length: int | None = None,
    qmin: int | None = None,
    qmax: int | None = None,
    round_type: int = 0,
    only_observer: bool = False,
    dtype: Any = None,
    **_: Unpack[Placement],
) -> Trained:
    """Update a moving average of the absolute maximum, and quantize with it as the scale.

    With r the moving rate, `accum` becomes `r * accum + max|x|`, `state` becomes `r * state + 1`,
    and the scale is their quotient. NaN or infinity in `x` shows in the scale and in `accum`,
    which the next step then refuses.

    Args:
        x: float16, bfloat16, float32 or float64.
        accum: The last step's, with one entry for each channel. Absent, it is zero.
        state: The last step's, with one element. Absent, it is zero.
        moving_rate: From 0 to 1.
        only_observer: Update the statistics, and return a copy of x as `y`.

    The other arguments are those of `quantize_linear`.

    Returns:
        `(y, scale, accum, state)`. The last three are float32, or float64 for float64 input.
        `state` has shape (1,), and so have `scale` and `accum` per tensor.
    """
    require_dtype("x", x)
    dtype, _codes, attrs = _encoding(
        x.dtype, bit_length, qmin, qmax, round_type, only_observer, dtype
    )
    axis = _as_quant_axis(quant_axis, x)
    channels = 1 if axis is None else x.shape[axis]
    checks = {}
    for name, statistic, length in (("accum", accum, channels), ("state", state, 1)):
        if statistic is None:
            continue
        require_dtype(name, statistic)
        if length == 1:
            require_one_element(name, statistic)
        else:
            require_shape(name, statistic, (length,), f"like the scale along quant_axis {axis}")
        checks[name] = magnitude_check(name)
    scale = Spec((channels,), working_dtype(x.dtype))
    return inferred(
        Trained(Spec(x.shape, dtype), scale, scale, Spec((1,), scale.dtype)),
        checks,
        quant_axis=None if channels == 1 else axis,
        moving_rate=as_real("moving_rate", moving_rate, 0, 1),
        **attrs,
    )
