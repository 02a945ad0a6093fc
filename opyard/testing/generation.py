"""All the cases for one kernel."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from random import Random

import numpy as np

from ..ops.formats import FLOATS
from ..ops.sampling.discovery import import_samples
from ..registry import Kernel, OpyardError, dtype_name, error_bound_of, kernels, schema_of
from ..registry.core.float_mode import default_float_mode
from ..registry.op.samples import samplers_of
from .building import SHAPE, Builder
from .case import Case
from .covering import Covering
from .faults import UncheckableError
from .generic import generic_sampler
from .layout_cases import in_other_layouts
from .trial import reference_outputs

# Cases of more elements than this are too slow to repeat with other settings and layouts.
COSTLY_CASE = 1 << 18
_LARGE_TRIES = 4


class NoCasesError(OpyardError):
    """A kernel takes none of the cases that its op declares."""


def cases_for(kernel: Kernel, seed: int = 0, *, layouts: bool = True) -> Iterator[Case]:
    """The cases that this kernel takes, which are the same for the same seed.

    With `layouts`, some are repeated with strided tensors, if the kernel can be given those.
    """
    cases = _cases(kernel, seed, layouts)
    while True:
        with default_float_mode():
            case = next(cases, None)
        if case is None:
            return
        yield case


def _cases(kernel: Kernel, seed: int, layouts: bool) -> Iterator[Case]:
    key = zlib.crc32(f"{kernel.op} {dtype_name(kernel.dtype)}".encode())
    rng = np.random.default_rng([seed, key])
    random, share = Random(int(rng.integers(2**32))), 1 / ways_shared(kernel)
    import_samples()
    declared = samplers_of(kernel.op)
    repeatable, count = [], 0
    for sampler in declared or [
        generic_sampler(schema_of(kernel.op), moderate=is_inexact_sum(kernel))
    ]:
        builder = Builder(kernel, sampler, rng, guessed=not declared)
        for case in _sampled(builder, round(sampler.budget * share), random):
            count += 1
            repeatable += [case] if case.size <= COSTLY_CASE else []
            yield case
    if count == 0:
        raise NoCasesError(f"none of the op's cases can run: {builder.first_objection}")
    if layouts:
        yield from in_other_layouts(kernel, repeatable, round(3 * share), random)


def is_inexact_sum(kernel: Kernel) -> bool:
    """Whether an op that declares no cases is inexact, and combines elements with each other.

    It does if its output is smaller than its key, or if one NaN there spreads.
    """
    if not (error_bound_of(kernel.op) or kernel.tolerance or kernel.numerics):
        return False
    sampler = generic_sampler(schema_of(kernel.op), moderate=True)
    builder = Builder(kernel, sampler, np.random.default_rng(0), guessed=True)
    case = next(_sampled(builder, 0, Random(0)), None)
    if case is None or case.key is None or kernel.dtype not in FLOATS:
        return False
    spoilt = case.tensors[case.key].copy()
    spoilt.reshape(-1)[:1] = np.nan
    with suppress(UncheckableError):
        result = reference_outputs(replace(case, tensors={**case.tensors, case.key: spoilt}))[0]
        nans = np.count_nonzero(result != result)
        return bool(result.size < spoilt.size or nans * spoilt.size > result.size)
    return False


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

    # Which guesses fit a shape is not known, so each is tried.
    tries = len(settings) if builder.guessed else _LARGE_TRIES
    turns, repeats = cycle(settings[1:]), budget // 8
    for shape in large:
        case = covering.first_of({**row, **shape} for row in settings[:tries])
        if case is None:
            continue
        yield case
        if case.size <= COSTLY_CASE and repeats:
            repeats -= 1
            if case := covering.first_of({**row, **shape} for row in islice(turns, _LARGE_TRIES)):
                yield case
