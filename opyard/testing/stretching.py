"""Cases past the limits that kernels are built around, made by repeating a small case."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import Any, TypeAlias

import numpy as np

from ..registry import Kernel, Layout, Spec, error_bound_of, samplers_of
from ..registry.call.compare import EXACT
from ..registry.op.inference import infer
from ..registry.op.names import BUILT_IN_PREFIX
from .case import Case
from .cutting import cuts
from .faults import UncheckableError
from .trial import HUGE_CASE, agrees_tile_by_tile, judge_of, reference_outputs

# For each tensor that is repeated, the axis along which it is.
Recipe: TypeAlias = dict[str, int]

# A GPU's grid has 65,535 blocks along most axes. The shorter length is for what would be too large.
_LONG_AXES = (66_000, 4_100)
_LARGEST_WITH_A_LONG_AXIS = 1 << 21
_MOST_LONG_AXES, _MOST_RECIPES = 8, 32
_SHORT_AXIS = 3
# Descriptors of tensors often have room for 8 axes.
_HIGH_RANK = 9
# Enough elements past 2^24, where float32 no longer holds every index, to meet differing values.
_PAST_HUGE = HUGE_CASE + (1 << 16)


def with_long_axes(kernel: Kernel, case: Case) -> Iterator[Case]:
    """The case with a high rank, and then with each axis in turn made long.

    The other axes are short, and then of length 1, for which kernels have paths of their own.
    """
    # A user's op may accept shapes that it is not meant for, and then only its samples say so.
    if samplers_of(kernel.op) and not kernel.full_op_name.startswith(BUILT_IN_PREFIX):
        yield from _with_each_axis_long(kernel, case)
        return
    small = _cut_short(kernel, case, _SHORT_AXIS)
    yield from _with_high_rank(kernel, small, case)
    yield from _with_each_axis_long(kernel, small)
    if (thin := _cut_short(kernel, small, 1)) is not small:
        yield from _with_each_axis_long(kernel, thin)


def _with_each_axis_long(kernel: Kernel, small: Case) -> Iterator[Case]:
    done: list[Recipe] = []
    for name, x in small.tensors.items():
        for axis in range(x.ndim):
            if len(done) >= _MOST_LONG_AXES or any(each.get(name) == axis for each in done):
                continue
            if x.size and (recipe := _recipe(kernel, small, name, axis)):
                done.append(recipe)
                counts = [-(-length // x.shape[axis]) for length in _LONG_AXES]
                options = (
                    _repeated(kernel, small, recipe, n, _LARGEST_WITH_A_LONG_AXIS) for n in counts
                )
                yield from islice(filter(None, options), 1)


def huge_case(kernel: Kernel, case: Case) -> Case | None:
    """The case with a tensor of more than 2^24 elements, if a way to make one is found."""
    if case.key is None:
        return next(_with_larger_attribute(kernel, case), None)
    for axis in range(case.tensors[case.key].ndim):
        if case.size and (recipe := _recipe(kernel, case, case.key, axis)):
            pairs = zip(_specs(case, recipe, 1), _specs(case, recipe, 2), strict=True)
            step = max(twice.size - once.size for once, twice in pairs)
            count = -(-_PAST_HUGE // max(step, 1))
            if huge := _repeated(kernel, case, recipe, count, 2 * HUGE_CASE):
                return huge
    return None


def _cut_short(kernel: Kernel, case: Case, length: int) -> Case:
    for name in case.tensors:
        for axis in range(case.tensors[name].ndim):
            if case.tensors[name].shape[axis] > length:
                guesses = cuts(case, name, axis, range(length))
                case = next((each for each in guesses if not each.objection(kernel)), case)
    return case


def _with_high_rank(kernel: Kernel, case: Case, source: Case) -> Iterator[Case]:
    if case.key is None or not case.size:
        return
    rank = case.tensors[case.key].ndim
    leading = ((2, 1, 1) * _HIGH_RANK)[: max(_HIGH_RANK - rank, 0)]
    tensors = {
        name: np.resize(source.tensors[name], (*leading, *x.shape)) if x.ndim == rank else x
        for name, x in case.tensors.items()
    }
    if (deep := replace(case, tensors=tensors)).objection(kernel) is None:
        yield deep


def _recipe(kernel: Kernel, case: Case, lead: str, axis: int) -> Recipe | None:
    """A way to repeat the other tensors with one axis of `lead`, which the kernel accepts."""
    length, from_end = case.tensors[lead].shape[axis], axis - case.tensors[lead].ndim
    options: list[list[int | None]] = []
    for name, x in case.tensors.items():
        likely = dict.fromkeys(
            k for k in (x.ndim + from_end, axis, *range(x.ndim)) if 0 <= k < x.ndim
        )
        # Two axes of length 1 need not be related, and the work may grow with their product. So
        # such an axis takes along only later tensors, and only those that must follow it.
        alike = [k for k in likely if x.shape[k] == length > 1]
        if name == lead:
            options.append([axis])
        elif length == 1 and len(options) < list(case.tensors).index(lead):
            options.append([None])
        else:
            options.append([*alike, None, *(k for k in likely if k not in alike)])
    for axes in islice(product(*options), _MOST_RECIPES):
        recipe = {name: k for name, k in zip(case.tensors, axes, strict=True) if k is not None}
        if (twice := _repeated(kernel, case, recipe, 2, HUGE_CASE)) and _is_fair(kernel, twice):
            return recipe
    return None


def _is_fair(kernel: Kernel, twice: Case) -> bool:
    """A sum of repeating terms drifts more than bounds allow for, except those of reductions."""
    with suppress(UncheckableError):
        results = reference_outputs(twice)
        if not (error_bound_of(twice.op) or kernel.tolerance) or twice.tile is None:
            return True
        judge = judge_of(twice.tile, kernel)
        is_reduction = len(twice.tensors) == 1 and twice.call.outputs == twice.tile.call.outputs
        if is_reduction and kernel.full_op_name.startswith(BUILT_IN_PREFIX):
            return True
        return agrees_tile_by_tile(results, judge, EXACT)
    return False


def _specs(case: Case, recipe: Recipe, count: int) -> list[Spec]:
    """The inputs and outputs of the repeated case. Raises if the op refuses it."""
    layouts = [
        Layout([n * count if k == recipe.get(name) else n for k, n in enumerate(x.shape)], x.dtype)
        for name, x in case.tensors.items()
    ]
    present = iter(layouts)
    tensors = [None if x is None else next(present) for x in case.call.tensors]
    return [*layouts, *infer(case.call.schema, tensors, case.attrs).outputs]


def _repeated(kernel: Kernel, case: Case, recipe: Recipe, count: int, most: int) -> Case | None:
    try:
        if max(spec.size for spec in _specs(case, recipe, count)) > most:
            return None
    except (TypeError, ValueError):
        return None
    tensors = dict(case.tensors)
    for name, axis in recipe.items():
        counts = [count if k == axis else 1 for k in range(tensors[name].ndim)]
        tensors[name] = np.tile(tensors[name], counts)
    repeated = replace(case, tensors=tensors, tile=case)
    return None if repeated.objection(kernel) else repeated


def _with_larger_attribute(kernel: Kernel, case: Case) -> Iterator[Case]:
    factor = -(-_PAST_HUGE // max(case.size, 1))
    for name, value in case.attrs.items():
        larger: Any = None
        if type(value) is int:
            larger = value * factor
        elif isinstance(value, tuple) and value and type(value[0]) is int:
            larger = (value[0] * factor, *value[1:])
        other = replace(case, attrs={**case.attrs, name: larger})
        if larger and not other.objection(kernel) and HUGE_CASE < other.size <= 2 * HUGE_CASE:
            yield other
