"""The formats that quantize_weights.py offers, each as a pair of calls."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opyard import ops


class Format(NamedTuple):
    """`quantize` gives the codes and then the scales, which are the arguments of `dequantize`."""

    description: str
    code_bits: int
    quantize: Callable[[Any], Sequence[Any]]
    dequantize: Callable[..., Any]


def _blocks(label: str, dst_type: str, rows: int) -> Format:
    block: dict[str, Any] = {"row_block_size": rows, "col_block_size": 128}
    quantize = partial(ops.dynamic_block_quant, dst_type=dst_type, **block)
    return Format(f"{label}, {rows} x 128 blocks", 8, quantize, partial(ops.block_dequant, **block))


def _mx(description: str, code_bits: int, dst_type: str, scale_rule: str = "floor") -> Format:
    quantize = partial(ops.dynamic_mx_quant, dst_type=dst_type, scale_rule=scale_rule)
    return Format(description, code_bits, quantize, ops.mx_dequant)


def _centred_hifloat8(x: Any) -> Sequence[Any]:
    """HiF8 is most precise from 1/8 to 16, so put the peak just under 16, and not at 32768."""
    exponent = math.frexp(ops.abs_max(x).item())[1]
    scale = np.array(2.0 ** max(exponent - 4, -126), np.float32)
    return ops.cast(ops.multiply(ops.cast(x, dtype="float32"), 1 / scale), dtype="hifloat8"), scale


def _from_centred_hifloat8(y: Any, scale: Any) -> Any:
    return ops.multiply(ops.cast(y, dtype="float32"), scale)


FORMATS = {
    "int8": _blocks("int8", "int8", 128),
    "int8-rows": _blocks("int8", "int8", 1),
    "fp8": _blocks("FP8 e4m3", "float8_e4m3fn", 128),
    "fp8-rows": _blocks("FP8 e4m3", "float8_e4m3fn", 1),
    "hif8": _blocks("HiF8", "hifloat8", 128),
    "hif8-centred": Format("HiF8, peak under 16", 8, _centred_hifloat8, _from_centred_hifloat8),
    "mxfp8": _mx("MXFP8 e4m3", 8, "float8_e4m3fn"),
    "mxfp8-rceil": _mx("MXFP8 e4m3, rceil", 8, "float8_e4m3fn", "rceil"),
    "mxfp6": _mx("MXFP6 e2m3", 6, "float6_e2m3fn"),
    "mxfp4": _mx("MXFP4", 4, "float4_e2m1fn"),
    "nvfp4": Format("NVFP4", 4, ops.nvfp4_quant, ops.nvfp4_dequant),
}
