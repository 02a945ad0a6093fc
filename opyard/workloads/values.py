"""Values for a call of which only the shapes are known."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..ops.formats import FLOATS
from ..ops.sampling.values import Rng, sample_values
from ..registry import Array, Layout
from ..registry.core.strides import extent
from ..registry.op.inference import Call
from .costs import built_in_name

# The tensors that a model never makes negative.
_NOT_NEGATIVE = {("sqrt", "x"), ("rsqrt", "x"), ("log", "x"), ("log1p", "x")}
_NOT_NEGATIVE |= {("batch_norm", "variance"), ("adamw", "moment2")}
# The tensors in which a model's masks put minus infinity.
_MASKED = {("exp", "x"), ("softmax", "x"), ("log_softmax", "x"), ("attention", "mask")}
_MASKED_ONE_IN = 5
# This takes ordinary integers to the size of token numbers.
_LARGE_INTEGERS = 1001


@np.errstate(all="ignore")
def values_for(call: Call, rng: Rng, scale: float = 1) -> dict[str, Array]:
    """An array for each tensor that the op accepts. Floats are about `scale` in size."""
    tensors = {}
    for name, layout in call.inputs.items():
        values = _typical(call, name, rng, scale)
        if name in call.checks:
            values = _valid(values, partial(_passes, call, name), rng)
        # Where the elements of a view overlap, they must agree.
        tensors[name] = values if layout.contiguous else laid_out(values, layout)[1]
    return tensors


def laid_out(values: Array, layout: Layout) -> tuple[Array, Array]:
    """A flat array, and a view of it that has these values and the layout's strides."""
    low, high = extent(layout)
    flat = np.zeros((high - low) // layout.dtype.itemsize, layout.dtype)
    view: Array = np.ndarray(layout.shape, layout.dtype, flat, -low, layout.strides)
    view[...] = values
    return flat, view


def _typical(call: Call, name: str, rng: Rng, scale: float) -> Array:
    op, layout = built_in_name(call), call.inputs[name]
    dtype = layout.dtype
    values = sample_values(rng, dtype, layout.shape, "ordinary")
    if op == "pow" and name == "y":
        # Models square and cube, and only a whole power of a negative number is a number.
        return np.full(layout.shape, 2 if scale == 1 else 3, dtype)
    if dtype not in FLOATS:
        is_wide = dtype.kind == "i" and dtype.itemsize >= 4
        return np.asarray(values * _LARGE_INTEGERS) if is_wide and scale > 1 else values
    if op == "cast" and call.outputs[0].dtype.kind in "iu":
        return np.asarray(np.abs(values))  # The cast of a float that is out of range is left open.
    if scale != 1:
        values = np.asarray(values * np.array(scale, dtype))
    if (op, name) in _MASKED and scale > 1 and values.ndim:
        values[..., 1::_MASKED_ONE_IN] = -np.inf
    return np.asarray(np.abs(values)) if (op, name) in _NOT_NEGATIVE else values


def _passes(call: Call, name: str, values: Array) -> bool:
    try:
        call.check_values(name, values)
    except (TypeError, ValueError):
        return False
    return True


def _valid(typical: Array, passes: Callable[[Array], bool], rng: Rng) -> Array:
    """Values that pass the op's check of a tensor, if any that are tried do."""
    return next(filter(passes, _candidates(typical, passes, rng)), typical)


def _candidates(typical: Array, passes: Callable[[Array], bool], rng: Rng) -> Iterator[Array]:
    shape, dtype = typical.shape, typical.dtype
    if dtype.kind in "iu" and passes(np.zeros(shape, dtype)):
        # The check itself tells which indices are in range. Both ends of the range are used.
        limits = np.iinfo(dtype)
        low, high = (_furthest(end, typical, passes) for end in (limits.min, limits.max))
        indices = rng.integers(low, high, typical.size, dtype, endpoint=True)
        indices[:1], indices[-1:] = low, high
        yield indices.reshape(shape)
    yield typical
    if dtype.names is None:
        yield np.where(typical == 0, np.ones((), dtype), np.abs(typical))
        yield np.ones(shape, dtype)
    yield np.zeros(shape, dtype)


def _furthest(end: int, like: Array, passes: Callable[[Array], bool]) -> int:
    """The last number on the way from zero to `end` that passes, found by bisection."""
    good, bad = 0, end + (1 if end > 0 else -1)
    while abs(bad - good) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if passes(np.full_like(like, middle)) else (good, middle)
    return good
