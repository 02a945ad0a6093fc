"""Whether a peer computes what we do."""

from collections.abc import Sequence

import ml_dtypes
import numpy as np

import opyard as oy

from .calls import Array, Call, as_bytes
from .contenders.library import NARROW_FLOATS, code_values

_RARE = 0.01
# Peers add in float32 and in any order, so they are held to far less than we are.
_SUM_TOLERANCE = 2e-3
_SUMS = ("squared_l2_norm", "reduce_sum", "clip_by_norm", "clip_by_global_norm")


class DisagreementError(Exception):
    """The peer computes something else."""


def compare(call: Call, ours: Sequence[Array], theirs: Sequence[Array]) -> str:
    """Return "" for equal results, or a note for a difference in rounding; else raise."""
    if len(ours) != len(theirs):
        raise DisagreementError(f"gives {len(theirs)} outputs, not {len(ours)}")
    notes = [_compare_output(call, *pair) for pair in zip(ours, theirs, strict=True)]
    return next(filter(None, notes), "")


def _compare_output(call: Call, ours: Array, theirs: Array) -> str:
    if np.squeeze(ours).shape != np.squeeze(theirs).shape:
        raise DisagreementError(f"gives shape {theirs.shape}, not {ours.shape}")
    ours, theirs = ours.ravel(), _as_dtype_of(call, ours, theirs.ravel())
    if np.array_equal(as_bytes(ours), as_bytes(theirs)):
        return ""
    if call.op in _SUMS:
        return _compare_sums(ours, theirs)
    unsigned = f"u{ours.itemsize}"
    differs = ours.view(unsigned) != theirs.view(unsigned)
    mine, other = _values(call, ours[differs]), _values(call, theirs[differs])
    gaps = np.abs(mine - other)
    if not gaps.any():
        return ""
    is_wide_float = ours.itemsize > 1 and "float" in ours.dtype.name
    if is_wide_float and np.all(gaps <= 2 * float(ml_dtypes.finfo(ours.dtype).eps) * abs(mine)):
        return "values differ in the last place"
    share = np.count_nonzero(gaps) / ours.size
    holds_codes = not is_wide_float or call.op.startswith("quantize")
    if holds_codes and share <= _RARE and np.all(gaps <= 1):
        return "a few codes are one step off"
    raise DisagreementError(f"computes something else: {share:.2%} of an output differs")


def _as_dtype_of(call: Call, ours: Array, theirs: Array) -> Array:
    """Take a peer's stand-in for a dtype that it lacks."""
    if theirs.dtype == ours.dtype or (theirs.dtype.kind, theirs.itemsize) == ("u", ours.itemsize):
        return theirs.view(ours.dtype)
    is_python_float = call.op == "clip_by_global_norm" and ours.ndim == 0
    if is_python_float or (ours.dtype.name, theirs.dtype.name) == ("int4", "int8"):
        return theirs.astype(ours.dtype)
    raise DisagreementError(f"gives {theirs.dtype}, not {oy.dtype_name(ours.dtype)}")


def _compare_sums(ours: Array, theirs: Array) -> str:
    tolerance = max(_SUM_TOLERANCE, float(ml_dtypes.finfo(ours.dtype).eps))
    mine, other = ours.astype(np.float32), theirs.astype(np.float32)
    if not np.abs(mine - other).max() <= tolerance * np.abs(mine).max():
        raise DisagreementError("its sum is too far off")
    return "sums in another order"


def _values(call: Call, array: Array) -> Array:
    """Numbers in which neighbouring codes lie 1 apart."""
    name = oy.dtype_name(array.dtype)
    if name == "uint8" and call.attrs.get("packed"):
        name, array = "float4_e2m1fn", np.concatenate([array & 15, array >> 4])
    if name not in NARROW_FLOATS:
        return array.astype(np.float64)
    ranks = np.unique(code_values(name), return_inverse=True)[1]
    return ranks[array.view(np.uint8)]
