"""All the cases for one kernel."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from random import Random

import numpy as np

from ..ops.sampling.discovery import import_samples
from ..registry import Device, Kernel, OpyardError, dtype_name, kernels
from ..registry.op.catalog import schema_of
from ..registry.op.samples import samplers_of
from .building import SHAPE, Builder
from .case import LARGE_CASE, Case
from .covering import Covering
from .generic import generic_sampler
from .layouts import CONTIGUOUS, LAYOUTS, makes_a_difference

# Cases of more elements than this are too slow to repeat with other settings and layouts.
_COSTLY = 1 << 18
_LARGE_TRIES = 4
# A fault in a layout may not show in fewer elements than this.
_TELLING_SIZE = 30
_COMMON_LAYOUTS = ("transposed", "stepped")


class NoCasesError(OpyardError):
    """A kernel takes none of the cases that its op declares."""


def cases_for(kernel: Kernel, seed: int = 0, *, layouts: bool = True) -> Iterator[Case]:
    """The cases that this kernel takes, which are the same for the same seed.

    With `layouts`, some are repeated with strided tensors, if the kernel works on host memory.
    """
    key = zlib.crc32(f"{kernel.op} {dtype_name(kernel.dtype)}".encode())
    rng = np.random.default_rng([seed, key])
    random, share = Random(int(rng.integers(2**32))), 1 / ways_shared(kernel)
    import_samples()
    declared = samplers_of(kernel.op)
    repeatable, count = [], 0
    for sampler in declared or [generic_sampler(schema_of(kernel.op))]:
        builder = Builder(kernel, sampler, rng, guessed=not declared)
        for case in _sampled(builder, round(sampler.budget * share), random):
            count += 1
            repeatable += [case] if case.size <= _COSTLY else []
            yield case
    if count == 0:
        raise NoCasesError(f"none of the op's cases can run: {builder.first_objection}")
    if layouts and Device(kernel.backend).runtime is None:
        yield from _in_other_layouts(kernel, repeatable, round(3 * share), random)


def ways_shared(kernel: Kernel) -> int:
    """Into how many parts the work of checking a kernel is divided.

    A function that serves more than two dtypes spreads it over them. Each still gets every option.
    """
    siblings = [each for each in kernels(kernel.op, kernel.backend) if each.dtype != kernel.dtype]
    return max(1, sum(each.function is kernel.function for each in siblings))


def _sampled(builder: Builder, budget: int, random: Random) -> Iterator[Case]:
    """Settings on the first shape, then values, then shapes, then the large ones.

    The later stages reuse the settings of the first, since new ones may have to be compiled.
    """
    sizes = {factor: len(options) for factor, options in builder.factors.items()}
    large = [{SHAPE: index} for index in range(len(builder.shapes), sizes[SHAPE])]
    covering = Covering({**sizes, SHAPE: len(builder.shapes)}, builder, random)
    if (first := covering.start(last_resorts=large)) is None:
        return
    yield first
    yield from covering.vary(list(builder.settings), covering.accepted[:1], budget)
    settings = list(covering.accepted)
    yield from covering.vary(list(builder.values), settings, budget)
    yield from covering.vary([*builder.values, SHAPE], settings, 2 * budget)

    turns, repeats = cycle(settings[1:]), budget // 8
    for shape in large:
        case = covering.first_of({**row, **shape} for row in settings[:_LARGE_TRIES])
        if case is None:
            continue
        yield case
        if case.size <= _COSTLY and repeats:
            repeats -= 1
            if case := covering.first_of({**row, **shape} for row in islice(turns, _LARGE_TRIES)):
                yield case


def _in_other_layouts(
    kernel: Kernel, cases: Sequence[Case], repeats: int, random: Random
) -> Iterator[Case]:
    """Every tensor in every layout. In the common ones, it also goes alone, and is large."""
    small = [case for case in cases if _TELLING_SIZE < case.size <= LARGE_CASE] or cases
    large = [case for case in cases if case.size > LARGE_CASE]
    key, tensors = schema_of(kernel.op).key, kernel.signature.tensors

    def relaid(
        pool: Sequence[Case], lead: str, names: Sequence[str], layout: str
    ) -> Iterator[Case]:
        for case in random.sample(pool, len(pool)):
            if lead in case.tensors and makes_a_difference(case.tensors[lead], layout):
                layouts = {name: layout for name in names if name in case.tensors}
                if (other := replace(case, layouts=layouts)).objection(kernel) is None:
                    yield other

    for layout in LAYOUTS:
        if layout != CONTIGUOUS:
            yield from islice(relaid(small, key, tensors, layout), 1)
        if layout in _COMMON_LAYOUTS:
            yield from islice(relaid(large, key, [key], layout), min(repeats, 1))
            yield from islice(relaid(small, key, [key], layout), repeats)
        if layout in _COMMON_LAYOUTS or (layout != CONTIGUOUS and repeats):
            for name in tensors:
                yield from islice(relaid(small, name, [name], layout), 1)
