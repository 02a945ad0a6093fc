"""Smaller versions of a case. How an op's shapes relate is unknown here, so these are guesses."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..registry import Array
from .case import Case, parameter_of

_MOST_GUESSES = 200


def cuts(case: Case, lead: str, axis: int, kept: range) -> Iterator[Case]:
    """The case with one tensor cut along an axis, and each way to cut the others to match."""
    tensor = case.tensors[lead]
    options = [
        [_cut(tensor, axis, kept.start, len(kept))]
        if name == lead
        else list(_following(other, tensor.shape[axis], axis - tensor.ndim, kept))
        for name, other in case.tensors.items()
    ]
    for _, tensors in zip(range(_MOST_GUESSES), product(*options), strict=False):
        yield replace(case, tensors=dict(zip(case.tensors, tensors, strict=True)))


def without_axis(case: Case, axis: int, ndim: int) -> Case:
    """The case with this axis, of length 1, dropped from the tensors of that rank."""
    tensors = {
        name: x.squeeze(axis) if x.ndim == ndim and x.shape[axis] == 1 else x
        for name, x in case.tensors.items()
    }
    return replace(case, tensors=tensors)


def without_tensor(case: Case, dropped: str) -> Case:
    """The case without one tensor. If that is in a list, the later entries move up."""
    kept = [name for name in case.tensors if name != dropped]
    entries = [name for name in kept if parameter_of(name) == parameter_of(dropped)]
    renamed = {name: f"{parameter_of(name)}[{index}]" for index, name in enumerate(entries)}
    tensors = {renamed.get(name, name): case.tensors[name] for name in kept}
    layouts = {renamed.get(name, name): x for name, x in case.layouts.items() if name != dropped}
    return replace(case, tensors=tensors, layouts=layouts)


def smaller_sizes(case: Case) -> Iterator[Case]:
    """For an op with no tensor: the case with one attribute changed so that the result shrinks."""
    for name, value in case.attrs.items():
        for smaller in _smaller(value):
            other = replace(case, attrs={**case.attrs, name: smaller})
            with suppress(TypeError, ValueError):
                if other.size < case.size:
                    yield other


def _smaller(value: Any) -> Iterator[Any]:
    """A whole number less a power of two, or a sequence with one such entry made smaller."""
    if type(value) is int:
        yield from (value - (1 << bit) for bit in reversed(range((value - 1).bit_length())))
    elif isinstance(value, tuple | list):
        for place, entry in enumerate(value):
            yield from ((*value[:place], less, *value[place + 1 :]) for less in _smaller(entry))


def _following(other: Array, length: int, from_end: int, kept: range) -> Iterator[Array]:
    """Guesses at what becomes of a tensor when an axis of this length is cut in another."""
    aligned = other.ndim + from_end
    if aligned >= 0 and other.shape[aligned] == length:
        yield _cut(other, aligned, kept.start, len(kept))
    yield other
    # The inner axis of a matrix product has another place in each side.
    for axis in range(other.ndim):
        if axis != aligned and other.shape[axis] == length:
            yield _cut(other, axis, kept.start, len(kept))
    if other.ndim == 1 and other.dtype.kind in "iu":
        # It may divide the axis into groups, by their ends or by their lengths.
        ends = other.astype(np.int64)
        yield (ends - kept.start).clip(0, len(kept)).astype(other.dtype)
        yield np.diff((ends.cumsum() - kept.start).clip(0, len(kept)), prepend=0).astype(
            other.dtype
        )
    # It may have an entry for each index, or for each block of them.
    for axis in [aligned] if aligned >= 0 and other.ndim > 1 else range(other.ndim):
        entries = other.shape[axis]
        share, dropped = entries * len(kept) / length, length - len(kept)
        counts = [math.ceil(share), math.floor(share), math.ceil(share) + 1, entries - dropped]
        for count in dict.fromkeys(count for count in counts if 0 < count < entries):
            yield _cut(other, axis, entries - count if kept.start else 0, count)


def _cut(tensor: Array, axis: int, start: int, count: int) -> Array:
    return tensor[(*[slice(None)] * axis, slice(start, start + count))]
