"""Each op as a user of an array library would write it, once for NumPy, PyTorch, JAX and Paddle.

The formulas favour the peers. They leave out what the benchmark's data never needs (NaN, zero
blocks, overflow, checks of the scales), and whatever depends on shapes or on the list of groups
is worked out before the clock starts.
"""

from collections.abc import Callable, Iterator
from typing import Any

from ..calls import Call
from . import block_formulas
from .library import FLOAT8S, SUB_BYTE_FLOATS, Function, Library, code_range, decoder, encoder
from .tiling import along, tilings

Formulas = Iterator[tuple[str, Function]]


def _working(call: Call) -> str:
    return "float64" if call.source == "float64" else "float32"


def _logical(lib: Library, call: Call) -> Formulas:
    yield call.op, getattr(lib.module, call.op)


def _cast(lib: Library, call: Call) -> Formulas:
    target = call.attrs["dtype"]
    narrowing = "float8" in target or target in SUB_BYTE_FLOATS
    convert = encoder(lib, target) if narrowing else decoder(lib, call.source, target)
    if target in SUB_BYTE_FLOATS:
        low, high = code_range(target)
        yield "clip and cast", lambda x: convert(lib.module.clip(x, low, high))
    else:
        yield "cast", convert


def _multiply(lib: Library, call: Call) -> Formulas:
    source = call.source
    if call.tensors[0].dtype == call.tensors[1].dtype:
        yield "multiply", lib.module.multiply
    else:
        yield "widened", lambda x, y: lib.astype(lib.astype(x, "float32") * y, source)


def _norm_grad(lib: Library, call: Call) -> Formulas:
    source, working = call.source, _working(call)
    yield "formula", lambda x, grad: lib.astype(lib.astype(x, working) * (grad * 2), source)


def _square_sum(lib: Library, x: Any, working: str) -> Any:
    return lib.module.sum(lib.module.square(lib.astype(x, working)))


def _squared_norm(lib: Library, call: Call) -> Formulas:
    working = _working(call)
    yield "sum of squares", lambda x: _square_sum(lib, x, working)


def _sum(lib: Library, call: Call) -> Formulas:
    working, axis = _working(call), call.attrs.get("axis")
    yield "sum", lambda x: lib.module.sum(lib.astype(x, working), axis)


def _abs_max(lib: Library, call: Call) -> Formulas:
    axes = call.attrs.get("axis", tuple(range(len(call.shape))))
    yield "max of abs", lambda x: lib.module.amax(lib.module.abs(x), axes)


def _clip(lib: Library, call: Call) -> Formulas:
    (limit,) = call.attrs.values()
    dtypes = [tensor.dtype.name for tensor in call.tensors]
    xp, gives_norm = lib.module, call.op == "clip_by_global_norm"

    def clip(*xs: Any) -> Any:
        norm = xp.sqrt(xp.sum(xp.stack([_square_sum(lib, x, "float32") for x in xs])))
        factor = limit / xp.clip(norm, limit, None)
        scaled = (lib.astype(x, "float32") * factor for x in xs)
        clipped = [lib.astype(x, dtype) for x, dtype in zip(scaled, dtypes, strict=True)]
        return (clipped, norm) if gives_norm else clipped

    yield "formula", clip


def _channel_shape(call: Call, axis: int | None) -> list[int]:
    return [-1 if index == axis else 1 for index in range(len(call.shape))]


def _linear_quantizer(lib: Library, call: Call) -> Function:
    xp, working = lib.module, _working(call)
    shape = _channel_shape(call, call.attrs.get("quant_axis"))
    qmax, ties_away = call.attrs.get("qmax", 127), call.attrs.get("round_type") == 1
    target = call.target or working

    def quantize(x: Any, scale: Any) -> Any:
        scale = lib.astype(scale, working).reshape(shape)
        scaled = (qmax * (1 / scale)) * lib.astype(x, working)
        if qmax == 448:
            codes = lib.astype(xp.clip(scaled, -qmax, qmax), "float8_e4m3fn")
        elif ties_away:
            codes = xp.trunc(xp.clip(scaled, -qmax, qmax) + 0.5 * xp.sign(scaled))
        else:
            codes = xp.clip(xp.round(scaled), -qmax - 1, qmax)
        return lib.astype(codes, target)

    return quantize


def _quantize_linear(lib: Library, call: Call) -> Formulas:
    yield "formula", _linear_quantizer(lib, call)


def _quantize_linear_train(lib: Library, call: Call) -> Formulas:
    xp, quantize = lib.module, _linear_quantizer(lib, call)
    axes = tuple(i for i in range(len(call.shape)) if i != call.attrs.get("quant_axis"))

    def first_step(x: Any) -> Any:
        scale = xp.amax(xp.abs(x), axes).reshape((-1,))
        return quantize(x, scale), scale, scale, xp.ones_like(scale[:1])

    yield "formula", first_step


def _dequantize_linear(lib: Library, call: Call) -> Formulas:
    shape = _channel_shape(call, call.attrs.get("quant_axis"))
    yield "formula", lambda x, scale: (lib.astype(x, "float32") * scale.reshape(shape)) / 127


def _affine(lib: Library, call: Call, step: Function) -> Formulas:
    """Apply `step` to x and to the scale and zero point, made to broadcast against it."""
    axis, size = call.attrs.get("axis"), call.attrs.get("block_size")
    if size is None:
        shape = _channel_shape(call, axis)
        yield "formula", lambda x, *factors: step(x, *(f.reshape(shape) for f in factors))
        return
    for name, tiling in tilings(lib, call.shape, along(call.shape, call.attrs["axis"], size)):
        yield name, lambda x, scale, t=tiling: t.join(step(t.split(x), t.spread(scale)))


def _quantize_affine(lib: Library, call: Call) -> Formulas:
    xp, encode = lib.module, encoder(lib, call.attrs["dtype"])
    low, high = code_range(call.attrs["dtype"])

    def quantize(x: Any, scale: Any, zero_point: Any = None) -> Any:
        steps = lib.astype(x, "float32") / scale
        if zero_point is not None:
            steps = xp.round(steps) + lib.astype(zero_point, "float32")
        return encode(xp.clip(steps, low, high))

    return _affine(lib, call, quantize)


def _dequantize_affine(lib: Library, call: Call) -> Formulas:
    decode, target = decoder(lib, call.source), call.attrs["dtype"]
    return _affine(lib, call, lambda x, scale: lib.astype(decode(x) * scale, target))


_FORMULAS: dict[str, Callable[[Library, Call], Formulas]] = {
    "logical_and": _logical,
    "logical_or": _logical,
    "logical_xor": _logical,
    "logical_not": _logical,
    "cast": _cast,
    "multiply": _multiply,
    "squared_l2_norm": _squared_norm,
    "squared_l2_norm_grad": _norm_grad,
    "reduce_sum": _sum,
    "abs_max": _abs_max,
    "clip_by_norm": _clip,
    "clip_by_global_norm": _clip,
    "quantize_linear": _quantize_linear,
    "quantize_linear_train": _quantize_linear_train,
    "dequantize_linear": _dequantize_linear,
    "quantize_affine": _quantize_affine,
    "dequantize_affine": _dequantize_affine,
    **block_formulas.FORMULAS,
}


def formulas(lib: Library, call: Call) -> Iterator[tuple[str, Library, Function]]:
    """Each way to write the call: its name, the library to make its tensors, and the function.

    A library's own conversion of a narrow float can be slower than a table or plain arithmetic,
    so both are offered.
    """
    target = "float4_e2m1fn" if call.op in block_formulas.FP4_QUANTIZERS else call.target
    avoidable = lib.native & (({call.source} & FLOAT8S) | ({target} & SUB_BYTE_FLOATS))
    dialects = {"": lib}
    if avoidable:
        dialects[", own conversion"] = lib._replace(native=lib.native - avoidable)
    for suffix, dialect in dialects.items():
        for name, function in _FORMULAS[call.op](dialect, call):
            yield name + suffix, dialect, _seeing_view(call, function)


def _seeing_view(call: Call, function: Function) -> Function:
    return function if call.view is None else lambda *tensors: function(*call.viewed(tensors))
