"""Cases that the kernel has run already, in the situations in which drivers go wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, permutations
from random import Random

from ..registry import Device, Kernel
from ..registry.op.names import BUILT_IN_PREFIX
from .case import LARGE_CASE, Case


def in_other_situations(kernel: Kernel, cases: Sequence[Case], random: Random) -> Iterator[Case]:
    """`cases` have contiguous tensors, and the first is the most telling one."""
    first, largest = cases[0], max(cases, key=lambda case: case.size)
    small = [case for case in cases if 0 < case.size <= LARGE_CASE] or [first]
    shuffled = random.sample(small, len(small))
    yield from islice(_with_one_array_twice(kernel, [first, *shuffled]), 2)
    yield from _beside_other_calls(kernel, first, largest, shuffled)
    if Device(kernel.backend).runtime is not None:
        for case in dict.fromkeys([first, *shuffled[:2], largest]):
            yield replace(case, on_stream=True)


def _with_one_array_twice(kernel: Kernel, cases: Sequence[Case]) -> Iterator[Case]:
    for case in cases:
        specs = {k: x for k, x in case.call.inputs.items() if k not in case.call.schema.in_place}
        for old, new in permutations(specs, 2):
            if specs[old] == specs[new] and list(specs).index(old) < list(specs).index(new):
                other = replace(case, aliases={new: old})
                if other.objection(kernel) is None:
                    yield other


def _beside_other_calls(
    kernel: Kernel, first: Case, largest: Case, others: Sequence[Case]
) -> Iterator[Case]:
    """Neighbours that a driver's cache or scratch memory could mistake for the call itself."""
    shapes = [spec.shape for spec in first.call.inputs.values()]
    alike = [case for case in others if [x.shape for x in case.call.inputs.values()] == shapes]
    neighbours = [
        *islice((case for case in alike if repr(case.attrs) != repr(first.attrs)), 1),
        *islice((case for case in others if case not in alike), 1),
        largest,
    ]
    reshaped = {name: x.reshape(x.shape[::-1]) for name, x in first.tensors.items()}
    same_size = replace(first, tensors=reshaped)
    # Only a built-in op is sure to refuse the shapes that it is not meant for.
    is_built_in = kernel.full_op_name.startswith(BUILT_IN_PREFIX)
    if is_built_in and same_size.objection(kernel) is None and same_size.size <= first.size:
        neighbours.append(same_size)
    for neighbour in neighbours:
        yield replace(first, alongside=neighbour)
