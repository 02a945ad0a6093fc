"""Runs a user's kernel, and finds out whether its result depends on memory that it may not read.

Any junk may be a right answer too, so the kernel is run again with other junk in that memory.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ...registry import Array, Launch, Operand
from .buffers import UNWRITTEN, WRITTEN, Use
from .isolation import Fills, run_isolated
from .kept_views import KeptViews
from .operands import check_values, describe, region_of
from .regions import Region
from .reports import LaunchError
from .unwritten import unwritten_error

# Flipping these bits of the poison gives the fills for further runs. From 0xFF they are huge
# floats, which survive `out += x` as NaN does.
_OTHER_POISONS = (0x80, 0x01, 0x81)
# These give zeros and ordinary numbers, which few kernels treat as they do NaN.
_OTHER_JUNK = (0xFF, 0xC3)

Run = Callable[[Fills], list[Array]]


def run_own_kernel(
    launch: Launch, writes: Sequence[Use], poison: int, kept: KeptViews, *, reads_unwritten: bool
) -> list[Array]:
    """If it `reads_unwritten`, this returns the marks of each output."""

    def run(fills: Fills) -> list[Array]:
        return run_isolated(launch, fills, kept)

    check_values(launch)
    origins = [origin for _, origin in kept]
    fills = Fills(poison, poison, poison if reads_unwritten else None)
    results = run(fills)
    if origins and _reads_kept_view(run, fills, results):
        raise LaunchError(f"the kernel read a view that was kept, perhaps from {origins[0]}")
    if not launch.in_place:
        _require_all_written(launch, run, fills, results)
    marks = _require_no_unwritten_read(launch, run, fills, results) if reads_unwritten else []
    for data, operand, (_, region) in zip(results, launch.outputs, writes, strict=True):
        _store(data, operand, region)
    return marks


def _reads_kept_view(run: Run, fills: Fills, results: list[Array]) -> bool:
    """Whether the results change with that fill only. A random kernel's change in every run."""
    for bits in _OTHER_JUNK:
        if not _equal(run(fills._replace(kept_views=fills.kept_views ^ bits)), results):
            return _equal(run(fills), results)
    return False


def _equal(first: list[Array], second: list[Array]) -> bool:
    return all(map(np.array_equal, first, second))


def _require_all_written(launch: Launch, run: Run, fills: Fills, results: list[Array]) -> None:
    """An unwritten element is one that follows every fill."""
    suspects = [_holding(fills.outputs, data) for data in results]
    for other in (fills.outputs ^ bits for bits in _OTHER_POISONS):
        if any(mask.any() for mask in suspects):
            again = run(fills._replace(outputs=other))
            suspects = [mask & _holding(other, x) for mask, x in zip(suspects, again, strict=True)]
    for mask, operand in zip(suspects, launch.outputs, strict=True):
        if mask.any():
            first = [int(i) for i in np.unravel_index(mask.argmax(), operand.spec.shape)]
            raise LaunchError(
                f"the kernel left {mask.sum():,} of {mask.size:,} elements unwritten, or took them "
                f"for zeros, from index {first} of {describe(operand)}"
            )


def _require_no_unwritten_read(
    launch: Launch, run: Run, fills: Fills, results: list[Array]
) -> list[Array]:
    """An op that works in place may leave unwritten bytes as they are. Their marks are returned."""
    left = [
        _marks(operand) == UNWRITTEN if launch.in_place else np.zeros(data.shape, bool)
        for operand, data in zip(launch.outputs, results, strict=True)
    ]
    runs = {fills.outputs: results}
    for junk in (fills.outputs ^ bits for bits in _OTHER_JUNK):
        runs[junk] = run(fills._replace(unwritten=junk))
    for junk, again in runs.items():
        left = [mask & (data == junk) for mask, data in zip(left, again, strict=True)]
    differs = any(
        ((data != first) & ~mask).any()
        for again in runs.values()
        for data, first, mask in zip(again, results, left, strict=True)
    )
    if differs and _equal(run(fills), results):
        operands = (*launch.inputs, *launch.outputs)
        culprit = next(operand for operand in operands if _marks(operand).any())
        raise unwritten_error(culprit, _marks(culprit))
    return [np.where(mask, np.uint8(UNWRITTEN), WRITTEN) for mask in left]


def _marks(operand: Operand) -> Array:
    marks: Array = operand.buffer.marks_in(region_of(operand))
    return marks


def _holding(poison: int, data: Array) -> Array:
    """For each element, whether all of its bytes are the poison."""
    mask: Array = data[..., 0] == poison
    for offset in range(1, data.shape[-1]):
        mask &= data[..., offset] == poison
    return mask


def _store(data: Array, operand: Operand, allowed: Region | None) -> None:
    """`allowed` is less than the operand only for the op that writes to a view of it."""
    stored, whole = operand.buffer.data, region_of(operand)
    if allowed is not None and allowed != whole:
        before, after = stored.copy(), stored.copy()
        whole.bytes_in(after)[...] = data
        allowed.bytes_in(before)[...] = allowed.bytes_in(after)
        if not np.array_equal(before, after):
            where = f"outside the view that it was to update in {describe(operand)}"
            raise LaunchError(f"an overrun: the kernel wrote {where}")
    whole.bytes_in(stored)[...] = data
