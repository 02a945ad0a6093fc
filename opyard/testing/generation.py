"""All the cases for one kernel."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from random import Random

import numpy as np

from ..ops.samples.values import Rng
from ..registry import Device, Kernel, OpyardError, dtype_name
from ..registry.samples import Sampler, samplers
from ..registry.schema import schema_of
from .building import SHAPE, Builder
from .case import LARGE_CASE, Case
from .covering import Covering
from .generic import generic_sampler
from .layouts import CONTIGUOUS, LAYOUTS, makes_a_difference

# Cases of more elements than this are too slow to repeat with other settings and layouts.
_COSTLY = 1 << 18
_LARGE_TRIES = 4


class NoCasesError(OpyardError):
    """A kernel takes none of the cases that its op declares."""


def cases_for(kernel: Kernel, seed: int = 0, *, layouts: bool = True) -> Iterator[Case]:
    """The cases that this kernel takes, which are the same for the same seed.

    With `layouts`, some are repeated with strided tensors, if the kernel works on host memory.
    """
    key = zlib.crc32(f"{kernel.op} {dtype_name(kernel.dtype)}".encode())
    rng = np.random.default_rng([seed, key])
    declared = list(samplers.get(kernel.op, {}).values()) or [generic_sampler(schema_of(kernel.op))]
    builders = [Builder(kernel, sampler, rng) for sampler in declared]
    repeatable, count = [], 0
    for sampler, builder in zip(declared, builders, strict=True):
        for case in _sampled(sampler, builder, rng):
            count += 1
            repeatable += [case] if case.size <= _COSTLY else []
            yield case
    if count == 0:
        raise NoCasesError(f"it takes none of the op's cases: {builders[0].first_objection}")
    if layouts and Device(kernel.backend).runtime is None:
        yield from _in_other_layouts(kernel, repeatable, Random(int(rng.integers(2**32))))


def _sampled(sampler: Sampler, builder: Builder, rng: Rng) -> Iterator[Case]:
    """Settings first, on the roomiest shape. The later stages reuse those that were accepted,
    since a new combination of them may have to be compiled."""
    sizes = {factor: len(options) for factor, options in builder.factors.items()}
    large = [{SHAPE: index} for index in range(len(builder.shapes), sizes[SHAPE])]
    covering = Covering({**sizes, SHAPE: len(builder.shapes)}, builder, int(rng.integers(2**32)))
    if (first := covering.start(last_resorts=large)) is None:
        return
    yield first
    yield from covering.vary(list(builder.settings), covering.accepted[:1], sampler.budget)
    settings = list(covering.accepted)
    yield from covering.vary(list(builder.values), settings, sampler.budget)
    yield from covering.vary([*builder.values, SHAPE], settings, 2 * sampler.budget)

    turns = cycle(settings[1:])
    for shape in large:
        case = covering.first_of({**row, **shape} for row in settings[:_LARGE_TRIES])
        if case is None:
            continue
        yield case
        others = islice(turns, _LARGE_TRIES if case.size <= _COSTLY else 0)
        if again := covering.first_of({**row, **shape} for row in others):
            yield again


def _in_other_layouts(kernel: Kernel, cases: Sequence[Case], random: Random) -> Iterator[Case]:
    """Each tensor in each layout where that shows, alone or with the others; and some large."""
    # A fault in a layout hides in an output that is empty, or nearly so.
    small = [case for case in cases if 30 < case.size <= LARGE_CASE] or cases
    large = [case for case in cases if case.size > LARGE_CASE]
    key, tensors = schema_of(kernel.op).key, kernel.signature.tensors
    for layout in LAYOUTS:
        if layout == CONTIGUOUS:
            continue
        for names in [*((name,) for name in tensors), (key, *tensors)]:
            yield from islice(_relaid(kernel, small, names, layout, random), 1)
        if layout in ("transposed", "stepped"):
            yield from islice(_relaid(kernel, small, (key,), layout, random), 2)
            yield from islice(_relaid(kernel, large, (key,), layout, random), 1)


def _relaid(
    kernel: Kernel, cases: Sequence[Case], names: Sequence[str], layout: str, random: Random
) -> Iterator[Case]:
    for case in random.sample(cases, len(cases)):
        if names[0] in case.tensors and makes_a_difference(case.tensors[names[0]], layout):
            relaid = replace(case, layouts={name: layout for name in names if name in case.tensors})
            if relaid.objection(kernel) is None:
                yield relaid
