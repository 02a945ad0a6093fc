"""The formulas of the ops that give each block its own scale. See `formulas` for their terms."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from opyard.ops.layout import block_scale_shape, row_blocks

from ..calls import Call
from .library import Function, Library, code_range, decoder, encoder, pack, unpacker
from .tiling import Tiling, along, tilings

Formulas = Iterator[tuple[str, Function]]

FP4, E4M3 = "float4_e2m1fn", "float8_e4m3fn"
FP4_QUANTIZERS = ("nvfp4_quant", "dynamic_dual_level_mx_quant")


def _each_tiling(lib: Library, call: Call, size: int, function: Function) -> Formulas:
    """`function`, given in turn each tiling into blocks along the call's axis."""
    shape = call.shape
    if call.source == "uint8":
        shape = (*shape[:-1], 2 * shape[-1])
    for name, tiling in tilings(lib, shape, along(shape, call.attrs.get("axis", -1), size)):
        yield name, partial(function, tiling)


def _block_quant(lib: Library, call: Call) -> Formulas:
    block = call.attrs["row_block_size"], call.attrs["col_block_size"]
    rows = row_blocks(call.shape[0], block[0], next(iter(call.tensors[1:]), None))
    encode, peak = encoder(lib, call.attrs["dst_type"]), code_range(call.attrs["dst_type"])[1]
    grouped = len(call.tensors) > 1
    if grouped:
        sources = np.full(block_scale_shape(call.shape, *block, call.tensors[1].size)[0], -1)
        sources[rows.scale_rows] = np.arange(rows.scale_rows.size)
        used, taken = lib.from_numpy(sources[:, None] >= 0), lib.from_numpy(sources.clip(0))

    def quantize(tiling: Tiling, x: Any, group_list: Any = None) -> Any:
        tiles = tiling.split(lib.astype(x, "float32"))
        scale = tiling.abs_max(tiles) / peak
        y = tiling.join(encode(tiles / tiling.spread(scale)))
        return y, lib.module.where(used, lib.take(scale, taken, 0), 1.0) if grouped else scale

    for name, tiling in tilings(lib, call.shape, block, rows.edges):
        yield name, partial(quantize, tiling)


def _block_dequant(lib: Library, call: Call) -> Formulas:
    block = call.attrs["row_block_size"], call.attrs["col_block_size"]
    rows = row_blocks(call.shape[0], block[0], next(iter(call.tensors[2:]), None))
    decode, target = decoder(lib, call.source), call.attrs["dtype"]
    scale_rows = lib.from_numpy(rows.scale_rows)

    def dequantize(tiling: Tiling, y: Any, scale: Any, group_list: Any = None) -> Any:
        if group_list is not None:
            scale = lib.take(scale, scale_rows, 0)
        return tiling.join(lib.astype(tiling.split(decode(y)) * tiling.spread(scale), target))

    for name, tiling in tilings(lib, call.shape, block, rows.edges):
        yield name, partial(dequantize, tiling)


def _power_of_two(lib: Library, biased_exponent: Any) -> Any:
    return lib.bitcast(biased_exponent << 23, "float32")


def _mx_quantizer(lib: Library, call: Call) -> Function:
    xp, dst_type = lib.module, call.attrs.get("dst_type", FP4)
    encode, (low, high) = encoder(lib, dst_type), code_range(dst_type)
    emax = math.floor(math.log2(high))
    rceil, packed = call.attrs.get("scale_rule") == "rceil", call.attrs.get("packed")

    def quantize(tiling: Tiling, x: Any) -> Any:
        tiles = tiling.split(lib.astype(x, "float32"))
        peaks = tiling.abs_max(tiles)
        if rceil:
            exponent = (lib.bitcast(peaks / high, "int32") + 0x7FFFFF) >> 23
        else:
            exponent = (lib.bitcast(peaks, "int32") >> 23) - emax
        scaled = tiles * tiling.spread(_power_of_two(lib, 254 - exponent))
        y = tiling.join(encode(xp.clip(scaled, low, high)))
        return pack(lib, y) if packed else y, lib.astype(exponent, "uint8")

    return quantize


def _mx_quant(lib: Library, call: Call) -> Formulas:
    return _each_tiling(lib, call, 32, _mx_quantizer(lib, call))


def _first_tiling(lib: Library, call: Call, axis: int, size: int) -> Tiling:
    return next(tilings(lib, call.shape, along(call.shape, axis, size)))[1]


def _dual_axis(lib: Library, call: Call) -> Formulas:
    quantize = _mx_quantizer(lib, call)
    across, down = (_first_tiling(lib, call, axis, 32) for axis in (-1, -2))
    yield "tiles", lambda x: (quantize(across, x), quantize(down, x))


def _dual_level(lib: Library, call: Call) -> Formulas:
    quantize_mx, source = _mx_quantizer(lib, call), call.source
    inner = _first_tiling(lib, call, -1, 32)

    def quantize(tiling: Tiling, x: Any) -> Any:
        tiles = tiling.split(lib.astype(x, "float32"))
        level0 = tiling.abs_max(tiles) * (1 / 6)
        quotients = tiling.join(lib.astype(tiles / tiling.spread(level0), source))
        y, level1 = quantize_mx(inner, quotients)
        return y, level0, level1

    return _each_tiling(lib, call, 512, quantize)


def _mx_dequant(lib: Library, call: Call) -> Formulas:
    decode = unpacker(lib) if call.attrs.get("packed") else decoder(lib, call.source)
    target = call.attrs["dtype"]

    def dequantize(tiling: Tiling, y: Any, scale: Any) -> Any:
        factor = tiling.spread(_power_of_two(lib, lib.astype(scale, "int32")))
        return tiling.join(lib.astype(tiling.split(decode(y)) * factor, target))

    return _each_tiling(lib, call, 32, dequantize)


def _nvfp4_quant(lib: Library, call: Call) -> Formulas:
    xp, encode = lib.module, encoder(lib, FP4)

    def quantize(tiling: Tiling, x: Any, tensor_scale: Any = None) -> Any:
        tiles = tiling.split(lib.astype(x, "float32"))
        peaks = tiling.abs_max(tiles)
        if tensor_scale is None:
            tensor_scale = xp.max(peaks) / 2688
        scale = lib.astype(xp.clip((peaks / 6) / tensor_scale, 2.0**-6, 448), E4M3)
        factor = tiling.spread((1 / tensor_scale) / lib.astype(scale, "float32"))
        return pack(lib, tiling.join(encode(xp.clip(tiles * factor, -6, 6)))), scale, tensor_scale

    return _each_tiling(lib, call, 16, quantize)


def _nvfp4_dequant(lib: Library, call: Call) -> Formulas:
    decode, target = unpacker(lib), call.attrs["dtype"]

    def dequantize(tiling: Tiling, y: Any, scale: Any, tensor_scale: Any) -> Any:
        factor = tiling.spread(tensor_scale * lib.astype(scale, "float32"))
        return tiling.join(lib.astype(tiling.split(decode(y)) * factor, target))

    return _each_tiling(lib, call, 16, dequantize)


FORMULAS = {
    "dynamic_block_quant": _block_quant,
    "grouped_dynamic_block_quant": _block_quant,
    "block_dequant": _block_dequant,
    "dynamic_mx_quant": _mx_quant,
    "dynamic_mx_quant_with_dual_axis": _dual_axis,
    "dynamic_dual_level_mx_quant": _dual_level,
    "mx_dequant": _mx_dequant,
    "nvfp4_quant": _nvfp4_quant,
    "nvfp4_dequant": _nvfp4_dequant,
}
