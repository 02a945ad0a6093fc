"""The checks that PyTorch's kernels make, and that a lowering would otherwise skip."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

import opyard as oy

from ..calls.recording import Unsupported, WrongCall, run_function
from ..memory.dtypes import FLOATS
from ..memory.layouts import is_dense, repeats_elements


def require(condition: Any) -> None:
    """State something that PyTorch requires of a call."""
    if not condition:
        raise WrongCall("it fails a check")


def decline_if(condition: Any, what: str) -> None:
    """Leave a call that PyTorch takes to the next route."""
    if condition:
        raise Unsupported(f"its lowering doesn't take {what}")


def require_floats(first: Tensor, *others: Tensor | None) -> None:
    """Require that the tensors which are present have one float dtype."""
    require(first.dtype in FLOATS and all(x is None or x.dtype == first.dtype for x in others))


def axis_of(x: Tensor, dim: int) -> int:
    """A dimension counted from the front. A 0-d tensor is taken to have one."""
    ndim: int = max(x.dim(), 1)
    require(-ndim <= dim < ndim)
    return dim % ndim


def require_writable(target: Tensor, inputs: Iterable[Any], *, same_allowed: bool = True) -> None:
    """Require that a target overlaps neither itself nor an input, as far as PyTorch looks."""
    require(not repeats_elements(target))
    for x in inputs:
        if isinstance(x, Tensor) and x.untyped_storage() is target.untyped_storage():
            (start, end), (other_start, other_end) = _span(target), _span(x)
            is_same = (start, end, target.stride()) == (other_start, other_end, x.stride())
            overlaps = max(start, other_start) < min(end, other_end)
            require(
                (is_same and same_allowed) or not (overlaps and is_dense(target) and is_dense(x))
            )


def _span(x: Tensor) -> tuple[int, int]:
    start = x.storage_offset() * x.itemsize
    return start, start + x.nbytes


def require_within(index: Tensor, low: int, high: int) -> None:
    """Require `low <= index < high` at each call.

    The index is read on the host, so that the error comes from the call that caused it, even on a
    device that works later.
    """
    if index.numel():
        run_function(_check_range, index, low=low, high=high)


def require_nonzero(divisor: Tensor) -> None:
    """Require at each call that an integer divisor holds no zero."""
    if divisor.numel():
        run_function(_check_nonzero, divisor)


def _check_range(index: Any, *, low: int, high: int, device: str) -> None:
    values = oy.to_host(index)
    require(low <= values.min() and values.max() < high)


def _check_nonzero(divisor: Any, *, device: str) -> None:
    require(oy.to_host(divisor).all())
