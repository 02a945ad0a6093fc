"""torchao's own quantizers, both as they are and under torch.compile."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torchao
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.constants import DTYPE_FP6_E2M3
from torchao.quantization import quant_primitives as primitives

from ..calls import Call
from . import Contender, Spelling
from .library import FLOAT8S, Function
from .tiling import along
from .with_torch import bound, compiled, to_numpy

_MX_ELEMENTS = {
    "float8_e4m3fn": torch.float8_e4m3fn,
    "float8_e5m2": torch.float8_e5m2,
    "float6_e2m3fn": DTYPE_FP6_E2M3,
    "float4_e2m1fn": torch.float4_e2m1fn_x2,
    "uint8": torch.float4_e2m1fn_x2,
}


def _nvfp4_quant(x: Any, tensor_scale: Any = None) -> Any:
    if tensor_scale is None:
        tensor_scale = nvfp4_tensor.per_tensor_amax_to_scale(x.abs().max())
    scale, y = nvfp4_tensor.nvfp4_quantize(x, 16, tensor_scale)
    return y, scale, tensor_scale


def _nvfp4_dequant(dtype: Any, y: Any, scale: Any, tensor_scale: Any) -> Any:
    return nvfp4_tensor.NVFP4Tensor(y, scale, 16, dtype, tensor_scale).dequantize(dtype)


def _float8_blocks(block: list[int], dtype: Any, x: Any) -> Any:
    # Given 16-bit input, it would round the scale to 16 bits.
    x = x.float()
    scale = primitives._choose_scale_float8(x, block, dtype)
    return primitives._quantize_affine_float8(x, scale, dtype), scale


def _function(call: Call) -> Function | None:
    attrs = call.attrs
    dtype = getattr(torch, call.target or "", None)
    match call.op:
        case "dynamic_mx_quant" if "axis" not in attrs:
            element = _MX_ELEMENTS[attrs["dst_type"]]
            mode = ScaleCalculationMode(attrs.get("scale_rule", "floor"))
            return lambda x: mx_tensor.to_mx(x, element, 32, mode)[::-1]
        case "mx_dequant":
            element = _MX_ELEMENTS[call.source]
            return lambda y, scale: mx_tensor.to_dtype(y, scale, element, 32, dtype)
        case "nvfp4_quant":
            return _nvfp4_quant
        case "nvfp4_dequant":
            return partial(_nvfp4_dequant, dtype)
        case "dynamic_block_quant" if call.target in FLOAT8S and call.view is None:
            block = [attrs["row_block_size"], attrs["col_block_size"]]
            return partial(_float8_blocks, block, dtype)
        case "block_dequant" if call.source in FLOAT8S and len(call.tensors) == 2:
            return lambda y, scale: primitives._dequantize_affine_float8(y, scale, dtype)
        case "quantize_affine" if call.target == "int4":
            block = along(call.shape, attrs["axis"], attrs["block_size"])
            zeros = torch.zeros(call.tensors[1].shape, dtype=torch.int8)
            return lambda x, s: primitives.quantize_affine(x, block, s, zeros, torch.int8, -8, 7)
        case "dequantize_affine" if call.source == "int4":
            block = along(call.shape, attrs["axis"], attrs["block_size"])
            return lambda x, s: primitives.dequantize_affine(x, block, s, None, torch.int8, -8, 7)
    return None


def _spellings(prepare: Function, call: Call) -> Iterator[Spelling]:
    function = _function(call)
    if function is not None:
        yield Spelling("its own function", partial(prepare, function, call))


EAGER = Contender(torchao.__version__, partial(_spellings, bound), to_numpy)
COMPILED = Contender(torchao.__version__, partial(_spellings, compiled), to_numpy)
