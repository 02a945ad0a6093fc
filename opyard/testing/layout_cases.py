"""Repeats a kernel's cases with their tensors in other layouts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from random import Random

from ..registry import Device, Kernel, schema_of
from .case import LARGE_CASE, OUT, Case, parameter_of
from .layouts import CONTIGUOUS, INPUT_ONLY_LAYOUTS, LAYOUTS, makes_a_difference

# A fault in a layout may not show in fewer elements than this.
_TELLING_SIZE = 30
_COMMON_LAYOUTS = ("transposed", "stepped")


def in_other_layouts(
    kernel: Kernel, cases: Sequence[Case], repeats: int, random: Random
) -> Iterator[Case]:
    """Every tensor in every layout. In the common ones, it also goes alone, and is large."""
    small = [case for case in cases if _TELLING_SIZE < case.size <= LARGE_CASE] or cases
    large = [case for case in cases if case.size > LARGE_CASE]
    key = schema_of(kernel.op).key

    def relaid(
        pool: Sequence[Case], lead: str, parameters: Collection[str], layout: str
    ) -> Iterator[Case]:
        for case in random.sample(pool, len(pool)):
            specs = {**case.call.inputs, OUT: case.call.outputs[0]}
            if any(makes_a_difference(specs[name], layout) for name in _named(specs, [lead])):
                other = replace(case, layouts=dict.fromkeys(_named(specs, parameters), layout))
                if other.objection(kernel) is None:
                    yield other

    for layout in LAYOUTS:
        if not (parameters := _strided_parameters(kernel, layout)):
            continue
        lead = key if key in parameters else parameters[0]
        yield from islice(relaid(small, lead, parameters, layout), 1)
        if layout in _COMMON_LAYOUTS:
            yield from islice(relaid(large, lead, [lead], layout), min(repeats, 1))
            yield from islice(relaid(small, lead, [lead], layout), repeats)
        if layout in _COMMON_LAYOUTS or repeats:
            for parameter in parameters:
                yield from islice(relaid(small, parameter, [parameter], layout), 1)


def _named(names: Collection[str], parameters: Collection[str]) -> list[str]:
    return [name for name in names if parameter_of(name) in parameters]


def _strided_parameters(kernel: Kernel, layout: str) -> list[str]:
    """The parameters whose tensors may reach the kernel in this layout."""
    runtime, changed = Device(kernel.backend).runtime, schema_of(kernel.op).in_place
    inputs = [name for name in kernel.signature.tensors if name not in changed]
    if layout == CONTIGUOUS:
        return []
    if runtime is None:
        return inputs
    if layout == "read-only" or not (kernel.views and runtime.takes_views):
        return []
    return inputs if layout in INPUT_ONLY_LAYOUTS else [*inputs, *(changed or [OUT])]
