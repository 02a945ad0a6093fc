"""Checks of the values in a tensor.

They run on every call. Each begins with a quick test that nearly all good input passes, and only
the rest is examined element by element.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..registry import Array, DType, Spec
from .formats import E8M0, E8M0_NAN, FLOAT_FORMATS, FLOATS, NVFP4_MIN_TENSOR_SCALE, bits_dtype

Check: TypeAlias = Callable[[Array], None]

# Up to this many elements, a loop in Python is quicker than a NumPy reduction.
_MOST_FOR_A_LOOP = 16
# Up to this many, the methods of `bytes` are.
_MOST_FOR_BYTES = 256
# NumPy's `argmax` starts more quickly than its `max`, but may copy its input.
_MOST_FOR_ARGMAX = 1 << 13

# When floats are read as unsigned integers, every negative number and NaN lies above infinity. So
# the values that are finite and not negative are those whose bits are below these bounds.
_BITS_BOUND: dict[DType, int] = {
    **{dtype: np.array(np.inf, dtype).view(bits_dtype(dtype)).item() for dtype in FLOATS},
    E8M0: E8M0_NAN,
}


def _top_byte_test(dtype: DType) -> tuple[slice, bytes]:
    """Where the top byte of each element lies, and a table for `bytes.translate`.

    The table gives an ASCII byte only where the top byte is below that of the dtype's bound.
    """
    size = dtype.itemsize
    bound = _BITS_BOUND[dtype] >> (8 * (size - 1))
    first = size - 1 if sys.byteorder == "little" else 0
    return slice(first, None, size), bytes(bound).ljust(256, b"\xff")


_TOP_BYTE_TESTS = {dtype: _top_byte_test(dtype) for dtype in _BITS_BOUND}


def _require_all(name: str, rule: str, values: Array, good: NDArray[np.bool_]) -> None:
    if not good.all():
        index = tuple(int(i) for i in np.unravel_index(good.argmin(), good.shape))
        place = f" at index {list(index)}" if values.size > 1 else ""
        raise ValueError(f"{name} must be {rule}, not {float(values[index])}{place}")


def _as_float64(values: Array) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN warns.
        return values.astype(np.float64)


def _bits_are_below_bound(values: Array) -> bool:
    bits = values.view(bits_dtype(values.dtype))
    largest = bits.item(bits.argmax()) if bits.size <= _MOST_FOR_ARGMAX else bits.max()
    return bool(largest < _BITS_BOUND[values.dtype])


@cache
def magnitude_check(name: str) -> Check:
    """The check that a scale, or a statistic behind one, is finite and not negative."""

    def check(values: Array) -> None:
        size = values.size
        if size == 1:
            if 0.0 <= values.item() < math.inf:
                return
        elif size <= _MOST_FOR_BYTES:
            top_bytes, table = _TOP_BYTE_TESTS[values.dtype]
            if values.tobytes()[top_bytes].translate(table).isascii():
                return
        elif _bits_are_below_bound(values):
            return
        wide = _as_float64(values)
        _require_all(name, "finite and not negative", wide, np.isfinite(wide) & (wide >= 0))

    return check


def _check_finite_zero_point(values: Array) -> None:
    if values.size > _MOST_FOR_A_LOOP or not all(map(math.isfinite, values.ravel().tolist())):
        wide = _as_float64(values)
        _require_all("zero_point", "finite", wide, np.isfinite(wide))


def _check_whole_zero_point(values: Array) -> None:
    if values.size > _MOST_FOR_A_LOOP or not all(map(float.is_integer, values.ravel().tolist())):
        wide = _as_float64(values)
        with np.errstate(invalid="ignore"):  # Rounding a signalling NaN warns.
            whole = np.isfinite(wide) & (wide == np.rint(wide))
        _require_all("zero_point", "a whole number", wide, whole)


def scale_checks(zero_point: Spec | None, *, whole: bool) -> dict[str, Check]:
    """The checks of `scale` and `zero_point`. An integer zero point needs none."""
    checks = {"scale": magnitude_check("scale")}
    if zero_point is not None and zero_point.dtype in FLOAT_FORMATS:
        checks["zero_point"] = _check_whole_zero_point if whole else _check_finite_zero_point
    return checks


def check_tensor_scale(values: Array) -> None:
    """Refuse an NVFP4 tensor scale that is too small to divide by, or not finite."""
    if not NVFP4_MIN_TENSOR_SCALE <= values.item() < math.inf:
        raise ValueError(f"tensor_scale must be finite and at least 2^-120, not {values.item()}")


def group_list_check(rows: int, group_list_type: int) -> Check:
    """The check that a group list divides exactly `rows` rows."""
    meaning = ("cumulative end rows", "row counts")[group_list_type]

    def check(group_list: Array) -> None:
        # Python's integers cannot wrap round, as a sum of counts could in the list's own dtype.
        entries = group_list.tolist()
        edges = [0, *(accumulate(entries) if group_list_type == 1 else entries)]
        if edges != sorted(edges):
            index = next(i for i in range(len(entries)) if edges[i + 1] < edges[i])
            fault = "is negative" if entries[index] < 0 else f"falls from {edges[index]}"
            raise ValueError(
                f"group_list holds {meaning}, but {entries[index]} at index {index} {fault}"
            )
        if edges[-1] != rows:
            raise ValueError(
                f"group_list must cover all {rows} rows, but read as {meaning} "
                f"(group_list_type={group_list_type}) it ends at {edges[-1]}"
            )

    return check
