"""What is measured: each case is an op with its dtypes and attributes, at several shapes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from . import inputs
from .calls import Call, Shape
from .goals import CONVERSION, MEMORY

F16, BF16, F32, F64 = "float16", "bfloat16", "float32", "float64"
E4M3, E5M2, HIF8 = "float8_e4m3fn", "float8_e5m2", "hifloat8"
FP6, FP4 = "float6_e2m3fn", "float4_e2m1fn"

TINY = (2, 4)
K16, K256, M1 = (128, 128), (512, 512), (1024, 1024)
M4, M16, M64 = (2048, 2048), (4096, 4096), (8192, 8192)
RAGGED, NARROW, WIDE = (2001, 2099), (2**20, 4), (4, 2**20)
# SmolLM2-135M's key, query, up and down projections, and its embedding.
KEY, QUERY, UP, DOWN, EMBEDDING = (192, 576), (576, 576), (1536, 576), (576, 1536), (49152, 576)

Builder = Callable[[Shape], Call]


class Case(NamedTuple):
    """`shapes` run from small to large. `bound` says which goal applies."""

    op: str
    label: str
    bound: str
    build: Builder
    shapes: tuple[Shape, ...]


def _unary(op: str, label: str, bound: str, source: str, *shapes: Shape, **attrs: Any) -> Case:
    return Case(op, label, bound, partial(inputs.unary, op=op, source=source, **attrs), shapes)


def _binary(op: str, left: str, right: str, *shapes: Shape, broadcast: str | None = None) -> Case:
    build = partial(inputs.binary, op=op, left=left, right=right, broadcast=broadcast)
    return Case(op, f"{left}, {right} {broadcast or ''}".strip(), MEMORY, build, shapes)


def _inverse(op: str, label: str, case: Case, dtype: str, *shapes: Shape) -> Case:
    return Case(op, label, case.bound, lambda at: inputs.inverse(case.build(at), dtype), shapes)


def _elementwise() -> Iterator[Case]:
    yield _binary("logical_and", F32, F32, TINY, K16, K256, M1, M16, M64)
    yield _binary("logical_and", "bool", "bool", TINY, M16)
    yield _binary("logical_and", F32, "bool", M4, NARROW, broadcast="row")
    yield _binary("logical_or", F16, "int64", M4)
    yield _binary("logical_or", "int8", "int8", M4, broadcast="column")
    yield _binary("logical_xor", F64, F64, M4)
    yield _binary("logical_xor", BF16, BF16, M1)
    yield _unary("logical_not", F32, MEMORY, F32, TINY, M16)
    yield _unary("logical_not", "float32 strided", MEMORY, F32, M4, view="strided")
    yield _binary("multiply", F32, F32, TINY, K256, M16)
    yield _binary("multiply", F16, F16, M4, broadcast="row")
    yield _binary("multiply", BF16, F32, M16, broadcast="scalar")
    yield _binary("squared_l2_norm_grad", F32, F32, M1, M16, broadcast="scalar")
    yield _binary("squared_l2_norm_grad", F16, F32, M4, broadcast="scalar")


def _casts() -> Iterator[Case]:
    def cast(source: str, dtype: str, *shapes: Shape, view: str | None = None) -> Case:
        label = f"{source} to {dtype} {view or ''}".strip()
        bound = MEMORY if {source, dtype} <= {F16, BF16, F32, F64} else CONVERSION
        return _unary("cast", label, bound, source, *shapes, dtype=dtype, view=view)

    yield cast(F32, E4M3, TINY, K16, K256, M1, M16, M64)
    yield cast(F32, E4M3, M4, view="transposed")
    yield cast(BF16, E4M3, M4, view="strided")
    yield cast(F16, E5M2, M4)
    yield cast(F64, E4M3, M4)
    yield cast(F32, HIF8, M4)
    yield cast(BF16, FP4, M4)
    yield cast(E4M3, F32, K256, M16)
    yield cast(E5M2, BF16, M4)
    yield cast(HIF8, F16, M4)
    yield cast(F32, BF16, M16)
    yield cast(F16, F32, M4)


def _reductions() -> Iterator[Case]:
    yield _unary("squared_l2_norm", F32, MEMORY, F32, TINY, K16, K256, M1, M16, M64)
    yield _unary("squared_l2_norm", BF16, MEMORY, BF16, M1, M16)
    yield _unary("squared_l2_norm", F16, MEMORY, F16, M4)
    yield _unary("squared_l2_norm", F64, MEMORY, F64, M4)
    yield _unary("squared_l2_norm", "float32 transposed", MEMORY, F32, M4, view="transposed")
    yield _unary("reduce_sum", F32, MEMORY, F32, TINY, M16)
    yield _unary("reduce_sum", "float32 axis 0", MEMORY, F32, M4, NARROW, axis=0)
    yield _unary("reduce_sum", "bfloat16 axis 1", MEMORY, BF16, M4, NARROW, axis=1)
    yield _unary("abs_max", BF16, MEMORY, BF16, K256, M16)
    yield _unary("abs_max", "float32 axis 0", MEMORY, F32, M4, axis=0)
    yield _unary("abs_max", "float16 axis 1", MEMORY, F16, WIDE, axis=1)
    yield _unary("clip_by_norm", F32, MEMORY, F32, M1, M16, max_norm=1.0)
    for dtypes, mean in (((F32,), 2**16), ((F32, BF16), 2**12)):
        build = partial(inputs.gradients, dtypes=dtypes)
        label = f"list of {' and '.join(dtypes)}"
        yield Case("clip_by_global_norm", label, MEMORY, build, ((300, mean),))


def _linear() -> Iterator[Case]:
    def linear(label: str, source: str, *shapes: Shape, **attrs: Any) -> Case:
        build = partial(inputs.linear, source=source, **attrs)
        return Case("quantize_linear", f"{source} {label}", CONVERSION, build, shapes)

    per_tensor = linear("to float32 codes", F32, TINY, K256, M1, M16)
    per_row = linear("to int8, axis 0", BF16, UP, M4, quant_axis=0, dtype="int8")
    yield from (per_tensor, per_row)
    yield linear("to float32 codes, axis 1", F32, M4, NARROW, quant_axis=1)
    yield linear("to float64 codes", F64, M4)
    yield linear("to the e4m3 grid", F32, M4, qmax=448)
    yield linear("to int8, ties away", F16, M4, round_type=1, dtype="int8")
    yield _inverse("dequantize_linear", "float32 codes to float32", per_tensor, F32, M4)
    yield _inverse("dequantize_linear", "int8 to float32, axis 0", per_row, F32, UP, M16)
    yield _unary("quantize_linear_train", F32, CONVERSION, F32, M4)
    yield _unary("quantize_linear_train", "float32 axis 1", CONVERSION, F32, M4, quant_axis=1)


def _affine() -> Iterator[Case]:
    def affine(source: str, dtype: str, *shapes: Shape, **attrs: Any) -> Case:
        label = ", ".join([f"{source} to {dtype}", *(f"{k} {v}" for k, v in attrs.items())])
        bound = MEMORY if dtype.endswith("int8") else CONVERSION
        build = partial(inputs.affine, source=source, dtype=dtype, **attrs)
        return Case("quantize_affine", label, bound, build, shapes)

    int8 = affine(F32, "int8", TINY, K256, M1, M16)
    fp8 = affine(BF16, E4M3, M4, axis=1)
    int4 = affine(F16, "int4", M4, axis=1, block_size=32)
    yield from (int8, fp8, int4)
    yield affine(F32, "uint8", M4, NARROW, axis=0)
    yield affine(F32, "int8", (64, 256, 256), axis=1)
    yield affine(F32, FP4, M4, axis=0, block_size=32)
    yield _inverse("dequantize_affine", "int8 to float32", int8, F32, K256, M16)
    yield _inverse("dequantize_affine", f"{E4M3} to bfloat16, axis 1", fp8, BF16, M4)
    yield _inverse("dequantize_affine", "int4 to float32, blocks of 32", int4, F32, M4)


def _blocks() -> Iterator[Case]:
    def blocks(source: str, dst_type: str, height: int, *shapes: Shape, **options: Any) -> Case:
        op, label = "dynamic_block_quant", f"{source} to {dst_type}, {height}x128"
        if "groups" in options:
            op = f"grouped_{op}"
            label += f", {options['groups']} {'even' if 'even' in options else 'random'} groups"
        if "view" in options:
            label += f", {options['view']}"
        build = partial(inputs.blocks, source=source, dst_type=dst_type, height=height, **options)
        return Case(op, label, CONVERSION, build, shapes)

    yield blocks(BF16, E4M3, 1, K256, M1, M16, M64, groups=8, even=True)
    yield blocks(BF16, E4M3, 128, M16, groups=8, even=True)
    yield blocks(F16, E5M2, 1, M4, groups=512)
    many_groups = blocks(BF16, E4M3, 128, M4, groups=512)
    strips = blocks(BF16, E4M3, 1, TINY, K16, QUERY, RAGGED, (2**18, 16), WIDE)
    tiles = blocks(BF16, E4M3, 128, KEY, UP, DOWN, RAGGED, EMBEDDING)
    hif8 = blocks(BF16, HIF8, 1, M4)
    yield from (many_groups, strips, tiles, hif8)
    yield blocks(F32, E4M3, 1, M16)
    yield blocks(F16, "int8", 1, M4)
    yield blocks(BF16, E4M3, 1, M4, view="transposed")
    yield _inverse("block_dequant", f"{E4M3} to float32, 1x128", strips, F32, K256, M16)
    yield _inverse("block_dequant", f"{E4M3} to bfloat16, 128x128", tiles, BF16, UP, M16)
    yield _inverse("block_dequant", "hifloat8 to float16, 1x128", hif8, F16, M4)
    yield _inverse("block_dequant", f"{E4M3} to float32, 512 groups", many_groups, F32, M4)


def _microscaling() -> Iterator[Case]:
    def mx(source: str, dst_type: str, note: str, *shapes: Shape, **attrs: Any) -> Case:
        op, label = "dynamic_mx_quant", f"{source} to {dst_type}{note}"
        return _unary(op, label, CONVERSION, source, *shapes, dst_type=dst_type, **attrs)

    mxfp8 = mx(BF16, E4M3, "", K256, UP, M16)
    mxfp4 = mx(BF16, FP4, ", packed", M1, M16, packed=True)
    nvfp4 = _unary("nvfp4_quant", "bfloat16, packed", CONVERSION, BF16, UP, M16, packed=True)
    yield from (mxfp8, mxfp4, nvfp4)
    yield mx(BF16, E4M3, ", axis 0", M4, axis=0)
    yield mx(F16, E5M2, ", rceil", RAGGED, scale_rule="rceil")
    yield mx(F32, FP6, "", M4)
    yield _inverse("mx_dequant", f"{E4M3} to float32", mxfp8, F32, M4)
    yield _inverse("mx_dequant", f"packed {FP4} to bfloat16", mxfp4, BF16, UP, M16)
    dual_axis = "dynamic_mx_quant_with_dual_axis"
    yield _unary(dual_axis, f"bfloat16 to {E4M3}", CONVERSION, BF16, M4, dst_type=E4M3)
    yield _unary("dynamic_dual_level_mx_quant", BF16, CONVERSION, BF16, M4)
    given = partial(inputs.given_tensor_scale, source=F32)
    yield Case("nvfp4_quant", "float32, packed, given scale", CONVERSION, given, (M4,))
    yield _inverse("nvfp4_dequant", "packed to bfloat16", nvfp4, BF16, UP, M16)


CASES = (
    *_blocks(),
    *_microscaling(),
    *_casts(),
    *_linear(),
    *_affine(),
    *_elementwise(),
    *_reductions(),
)
