"""The range of codes in linear quantization, from `bit_length`, `qmin`, `qmax` and a dtype."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..registry import DType, dtype_name
from .arguments import as_integer
from .formats import FLOAT_FORMATS, FP8_GRIDS, INTEGER_FORMATS

_MOST_BITS = 16
# float32 holds every whole number up to this one.
_LARGEST_CODE = 2**24


class CodeRange(NamedTuple):
    """A canonical range. `bit_length` is the fewest bits that hold it, or None above 16."""

    bit_length: int | None
    qmin: int
    qmax: int

    @property
    def grid(self) -> DType | None:
        """The FP8 format whose values are the codes, or None if the codes are whole numbers."""
        return FP8_GRIDS.get(self.qmax)

    def __str__(self) -> str:
        if self.grid is None:
            return f"the range [{self.qmin}, {self.qmax}]"
        return f"the {dtype_name(self.grid)} grid, which qmax={self.qmax} selects"


def resolve_range(bit_length: Any, qmin: Any, qmax: Any, codes: DType) -> CodeRange:
    """Fill in what the caller left out, and refuse attributes that contradict each other."""
    if bit_length is not None:
        bit_length = as_integer("bit_length", bit_length, 2, _MOST_BITS)
    if qmax is not None:
        qmax = as_integer("qmax", qmax, 1, _LARGEST_CODE - 1)
    elif bit_length is not None:
        qmax = 2 ** (bit_length - 1) - 1
    else:
        qmax = _default_qmax(codes)
    if qmin is not None:
        qmin = as_integer("qmin", qmin, -_LARGEST_CODE, qmax - 1)

    if qmax in FP8_GRIDS:
        grid = CodeRange(8, -qmax, qmax)
        if qmin not in (None, grid.qmin):
            raise ValueError(f"qmin must be {grid.qmin}, not {qmin}, on {grid}")
        if bit_length not in (None, grid.bit_length):
            raise ValueError(f"bit_length must be 8, not {bit_length}, on {grid}")
        return grid

    if qmin is None:
        qmin = -qmax - 1
    needed = max((qmax - qmin).bit_length(), 2)
    if bit_length is not None and needed > bit_length:
        raise ValueError(
            f"qmin={qmin} to qmax={qmax} is {qmax - qmin + 1} codes, "
            f"more than bit_length={bit_length} can hold"
        )
    return CodeRange(needed if needed <= _MOST_BITS else None, qmin, qmax)


def _default_qmax(codes: DType) -> int:
    """The largest value of int4, int16 and the 8-bit floats, and that of int8 for other dtypes."""
    if codes in FLOAT_FORMATS and FLOAT_FORMATS[codes].bits == 8:
        return int(FLOAT_FORMATS[codes].max)
    if dtype_name(codes) in ("int4", "int16"):
        return INTEGER_FORMATS[codes].max
    return 127


def holds(dtype: DType, codes: CodeRange) -> bool:
    """Whether `dtype` represents every code of the range exactly."""
    if dtype in INTEGER_FORMATS:
        integer = INTEGER_FORMATS[dtype]
        return codes.grid is None and integer.min <= codes.qmin and codes.qmax <= integer.max
    store = FLOAT_FORMATS[dtype]
    if codes.grid is None:
        return max(-codes.qmin, codes.qmax) <= 2 << store.mantissa_bits
    grid = FLOAT_FORMATS[codes.grid]
    return store.mantissa_bits >= grid.mantissa_bits and store.max >= grid.max
