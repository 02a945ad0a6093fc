"""Cases for linear quantization."""

from typing import Any

import numpy as np

from ...registry import Array, DType, as_dtype, register_samples
from ..arguments import as_axis
from ..code_range import CodeRange, resolve_range
from ..formats import (
    FLOAT32,
    FLOAT64,
    FLOATS,
    INTEGER_FORMATS,
    LINEAR_TINY_SCALE,
    largest,
    working_dtype,
)
from ..layout import Shape
from ..sampling.grids import Grid, grid_of, integer_grid
from ..sampling.peaks import BLOCK_KINDS, peaked_blocks, whole_axes
from ..sampling.scales import SCALE_KINDS, along, one_element, quantizer_input, scale_values
from ..sampling.values import Rng, mix, sample_values
from . import dequantize_linear, quantize_linear, quantize_linear_train

_RANGES: tuple[dict[str, Any], ...] = (
    {},
    {"bit_length": 4},
    {"bit_length": 16},
    {"qmin": -127},
    {"qmin": 0, "qmax": 255},
    {"qmax": 100},
    {"qmax": 448},
    {"qmax": 57344},
    {"only_observer": True},
)
# Every dtype of codes, with a range that it holds, and every bit length.
_CODES: tuple[dict[str, Any], ...] = (
    *_RANGES,
    *({"bit_length": bits} for bits in range(6, 16)),
    *({"dtype": name} for name in ("int8", "int4", "int16", "int32", "bfloat16", "float16")),
    *({"dtype": name} for name in ("float8_e4m3fn", "float8_e5m2", "float64", "float32")),
    {"dtype": "int8", "qmin": -127},
    {"dtype": "int2", "bit_length": 2},
    {"dtype": "float8_e5m2fnuz", "bit_length": 3},
    {"dtype": "float8_e4m3fnuz", "bit_length": 5},
    {"dtype": "int64", "qmax": 100_000},
    *(
        {"dtype": f"uint{bits}", "qmin": 0, "qmax": 2 ** min(bits, 16) - 1}
        for bits in (8, 2, 4, 16, 32, 64)
    ),
)
_AXES = (None, 0, 1, 2, -1)
_ZERO_POINTS = (None, "each", "one", "float")
_LARGE = (
    {"shape": (512, 256), "quant_axis": None},
    {"shape": (1031, 1021), "quant_axis": None},
    {"shape": (66_001, 3), "quant_axis": 0},
    {"shape": (3, 66_001), "quant_axis": 0},
    {"shape": (2, 66_001), "quant_axis": 1},
    {"shape": (2, 3, 4, 5, 6), "quant_axis": 3},
)


def _channel_axis(quant_axis: int | None, shape: Shape) -> int | None:
    return None if quant_axis in (None, -1) else as_axis("quant_axis", quant_axis, shape)


def _code_range(stored: DType, attrs: dict[str, Any]) -> CodeRange:
    return resolve_range(attrs["bit_length"], attrs["qmin"], attrs["qmax"], stored)


def _grid(codes: CodeRange) -> Grid:
    return integer_grid(codes.qmin, codes.qmax) if codes.grid is None else grid_of(codes.grid)


def _without_tiny_values(values: Array) -> Array:
    """Raise tiny magnitudes, so that a tenth of one is still above every tiny scale.

    Paddle quantizes with 1e-6 in place of a tiny scale, and a kernel that follows it should pass.
    """
    magnitudes, least = np.abs(values), np.array(16 * LINEAR_TINY_SCALE).astype(values.dtype)
    return np.where((magnitudes > 0) & (magnitudes < least), least, values)


def _zero_points(rng: Rng, form: str | None, scale: Array, codes: CodeRange, stored: DType) -> Any:
    """Whole numbers in the codes' dtype or in float32: one for each scale, or one in all."""
    if form is None:
        return None
    dtype = FLOAT32 if form == "float" else stored
    least = INTEGER_FORMATS[dtype].min if dtype in INTEGER_FORMATS else -largest(dtype)
    numbers = np.array([1, 3, 5, -3, 2, codes.qmin, codes.qmax // 2 + 1])
    pool = numbers.clip(max(least, -(2**31)), min(largest(dtype), 2**31)).astype(dtype)
    return mix(rng, one_element(rng) if form == "one" else scale.shape, pool)


def _parameters(
    rng: Rng, shape: Shape, stored: DType, working: DType, choices: dict[str, Any]
) -> tuple[Array, Any, int | None]:
    """The scale, the zero point, and the axis that they run along."""
    codes = _code_range(stored, choices)
    axis = _channel_axis(choices["quant_axis"], shape)
    scale_shape = one_element(rng) if axis is None else (shape[axis],)
    scale = scale_values(
        rng, choices["scale_dtype"], scale_shape, choices["scales"], codes.qmax, working
    )
    return scale, _zero_points(rng, choices["zero_points"], scale, codes, stored), axis


@register_samples(
    quantize_linear,
    settings={
        "codes": _CODES,
        "round_type": (0, 1),
        "quant_axis": _AXES,
        "zero_points": _ZERO_POINTS,
        "scale_dtype": (FLOAT32, *FLOATS),
    },
    values={"scales": SCALE_KINDS, "kind": ("mixed", "ordinary")},
    large=_LARGE,
    budget=72,
)
def _quantize(source: DType, rng: Rng, shape: Shape, kind: str, **choices: Any) -> list[Any]:
    stored = as_dtype(choices["dtype"] or working_dtype(source))
    codes = _code_range(stored, choices)
    scale, zero_point, axis = _parameters(rng, shape, stored, working_dtype(source), choices)
    scale = _without_tiny_values(scale)
    steps = along(scale, shape, axis) / codes.qmax
    offsets = 0 if zero_point is None else along(zero_point, shape, axis)
    x = quantizer_input(rng, source, shape, kind, _grid(codes), steps, offsets)
    return [x, scale, zero_point]


@register_samples(
    dequantize_linear,
    settings={
        "codes": (*_RANGES, {"bit_length": 8}),
        "quant_axis": _AXES,
        "zero_points": _ZERO_POINTS,
        "scale_dtype": (FLOAT32, *FLOATS),
        "dtype": (None, *FLOATS),
    },
    values={"scales": SCALE_KINDS, "kind": ("mixed", "ordinary")},
    large=_LARGE,
    budget=40,
)
def _dequantize(stored: DType, rng: Rng, shape: Shape, kind: str, **choices: Any) -> list[Any]:
    scale, zero_point, _ = _parameters(rng, shape, stored, FLOAT64, choices)
    return [sample_values(rng, stored, shape, kind), scale, zero_point]


@register_samples(
    quantize_linear_train,
    settings={
        "codes": _CODES,
        "round_type": (0, 1),
        "quant_axis": _AXES,
        "history": ("none", "both", "accum", "state"),
        "history_dtype": (None, *FLOATS),
    },
    values={
        "kind": ("plain", *BLOCK_KINDS),
        "moving_rate": (0.9, 0.5, 0.99, 0.0, 1.0),
    },
    large=[{**each, "kind": "last"} for each in _LARGE],
    budget=40,
)
def _train(
    source: DType,
    rng: Rng,
    shape: Shape,
    kind: str,
    history: str,
    history_dtype: DType | None,
    **attrs: Any,
) -> list[Any]:
    codes = _code_range(as_dtype(attrs["dtype"] or FLOAT32), attrs)
    axis = _channel_axis(attrs["quant_axis"], shape)
    edges = whole_axes(shape, [other for other in range(len(shape)) if other != axis])
    x = _without_tiny_values(peaked_blocks(rng, source, edges, kind, _grid(codes)))
    dtype = history_dtype or working_dtype(source)
    channels = (1 if axis is None else shape[axis],)
    accum_kind = {"zeros": "zero", "tiny": "zero", "huge": "huge"}.get(kind, "ordinary")
    accum = scale_values(rng, dtype, channels, accum_kind, 50, working_dtype(source))
    state = rng.uniform(1, 9, 1).astype(dtype)
    if kind == "huge" and history == "both":
        # A kernel may divide either the saturated sum or the true one. Without a state they agree.
        history = "accum"
    given = {"both": (accum, state), "accum": (accum, None), "state": (None, state)}
    return [x, *given.get(history, ())]
