"""Every name that `opyard.ops` offers. It is imported when the first of them is used."""

from . import weights
from .affine import dequantize_affine, quantize_affine
from .block import block_dequant, dynamic_block_quant, grouped_dynamic_block_quant
from .clipping import clip_by_global_norm, clip_by_norm
from .elementwise import cast, multiply
from .linear_quant import dequantize_linear, quantize_linear, quantize_linear_train
from .logical import logical_and, logical_not, logical_or, logical_xor
from .microscaling import (
    dynamic_dual_level_mx_quant,
    dynamic_mx_quant,
    dynamic_mx_quant_with_dual_axis,
    mx_dequant,
)
from .nvfp4 import nvfp4_dequant, nvfp4_quant
from .reductions import abs_max, reduce_sum
from .reductions.norms import squared_l2_norm, squared_l2_norm_grad
from .weights import *  # noqa: F403

__all__ = [
    "abs_max",
    "block_dequant",
    "cast",
    "clip_by_global_norm",
    "clip_by_norm",
    "dequantize_affine",
    "dequantize_linear",
    "dynamic_block_quant",
    "dynamic_dual_level_mx_quant",
    "dynamic_mx_quant",
    "dynamic_mx_quant_with_dual_axis",
    "grouped_dynamic_block_quant",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "multiply",
    "mx_dequant",
    "nvfp4_dequant",
    "nvfp4_quant",
    "quantize_affine",
    "quantize_linear",
    "quantize_linear_train",
    "reduce_sum",
    "squared_l2_norm",
    "squared_l2_norm_grad",
]
__all__ += weights.__all__
