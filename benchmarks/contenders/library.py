"""What the formulas need from an array library, and the narrow formats built on that."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import opyard as oy
from opyard import ops

from ..calls import Array

Function = Callable[..., Any]

FLOAT8S = frozenset({"float8_e4m3fn", "float8_e5m2"})
SUB_BYTE_FLOATS = frozenset({"float6_e2m3fn", "float4_e2m1fn"})
NARROW_FLOATS = FLOAT8S | SUB_BYTE_FLOATS | {"hifloat8", "float8_e8m0fnu"}


class Library(NamedTuple):
    """An array library. Dtypes are named by strings.

    `module` supplies the functions that every library spells as NumPy does. Narrow floats that
    are not in `native` are held as uint8 codes, and converted by arithmetic or by a table.
    """

    module: Any
    native: frozenset[str]
    from_numpy: Callable[[Array], Any]
    astype: Callable[[Any, str], Any]
    bitcast: Callable[[Any, str], Any]
    take: Callable[[Any, Any, int], Any]
    lookup: Callable[[Any, Any], Any]
    pad_last_axis: Callable[[Any, int], Any]

    def tensor(self, array: Array) -> Any:
        name = oy.dtype_name(array.dtype)
        if name in NARROW_FLOATS - self.native:
            array = array.view(np.uint8)
        elif name == "int4" and name not in self.native:
            array = array.astype(np.int8)
        return self.from_numpy(array)


def code_range(dtype: str) -> tuple[float, float]:
    if dtype == "hifloat8":
        return -32768.0, 32768.0
    limits = ml_dtypes.iinfo(dtype) if "int" in dtype else ml_dtypes.finfo(dtype)
    return float(limits.min), float(limits.max)


def code_values(dtype: str) -> Array:
    """The float32 value of each code of a one-byte float."""
    count = 2 ** ml_dtypes.finfo(dtype).bits if dtype in SUB_BYTE_FLOATS else 256
    codes = np.arange(count, dtype=np.uint8).view(oy.as_dtype(dtype))
    return np.asarray(ops.cast(codes, dtype="float32", device="numpy"))


def decoder(lib: Library, dtype: str, to: str = "float32") -> Function:
    """A function from a tensor of `dtype` to its values as `to`."""
    if dtype in NARROW_FLOATS - lib.native:
        table = lib.from_numpy(code_values(dtype).astype(to))
        return lambda codes: lib.lookup(table, codes)
    return lambda x: lib.astype(x, to)


def encoder(lib: Library, dtype: str) -> Function:
    """A function that rounds values, already in range, to `dtype`."""
    if "int" in dtype:
        held_as = "int8" if dtype == "int4" and dtype not in lib.native else dtype
        return lambda x: lib.astype(lib.module.round(x), held_as)
    if dtype == "hifloat8":
        return _hifloat8_encoder(lib)
    if dtype in SUB_BYTE_FLOATS - lib.native:
        return _sub_byte_encoder(lib, dtype)
    return lambda x: lib.astype(x, dtype)


def _hifloat8_encoder(lib: Library) -> Function:
    """Ties round away from zero, so the top 13 bits of a float32 decide its code."""
    values = (np.arange(-(2**12), 2**12, dtype=np.int32) << 19).view(np.float32)
    codes = np.asarray(ops.cast(values, dtype="hifloat8", device="numpy"))
    table = lib.from_numpy(codes.view(np.uint8))
    return lambda x: lib.lookup(table, (lib.bitcast(x, "int32") >> 19) + 2**12)


def _sub_byte_encoder(lib: Library, dtype: str) -> Function:
    """Two exponent bits make three straight stretches of codes, and the lowest line applies."""
    xp = lib.module
    steps = 2.0 ** int(ml_dtypes.finfo(dtype).nmant)

    def encode(x: Any) -> Any:
        x = lib.astype(x, "float32")
        scaled = xp.abs(x) * steps
        code = xp.minimum(xp.round(scaled), xp.round(scaled * 0.5) + steps)
        code = xp.minimum(code, xp.round(scaled * 0.25) + 2 * steps)
        return lib.astype(xp.where(x < 0, code + 4 * steps, code), "uint8")

    return encode


def pack(lib: Library, codes: Any) -> Any:
    """Two FP4 codes to a byte, the first in the low nibble."""
    pairs = codes.reshape((*codes.shape[:-1], -1, 2))
    if "float4_e2m1fn" in lib.native:
        return lib.bitcast(pairs, "uint8")
    return pairs[..., 0] + pairs[..., 1] * 16


def unpacker(lib: Library) -> Function:
    """A function from packed FP4 to float32, by one look-up for each pair."""
    values = code_values("float4_e2m1fn")
    table = lib.from_numpy(np.stack([np.tile(values, 16), np.repeat(values, 16)], axis=-1))
    return lambda packed: lib.lookup(table, packed).reshape((*packed.shape[:-1], -1))
