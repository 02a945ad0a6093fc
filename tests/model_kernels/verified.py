"""Calls of the Numba kernels that are held to the reference, and tensors to make them with."""

import numpy as np
from hypothesis import strategies as st

import opyard as oy

# Lengths on either side of every width of vector.
lengths = st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 33, 63, 64, 65, 130, 197])
short_lengths = st.sampled_from([1, 2, 3, 5])


def verified(op, *tensors, **attrs):
    """The result of a Numba kernel, which must lie within the op's bound of the reference's."""
    with oy.use_device("numba", fallback="error", verify=True):
        return op(*tensors, **attrs)


def random(shape, dtype="float32", seed=0, scale=3):
    generator, dtype = np.random.default_rng(seed), oy.as_dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    values = np.asarray(generator.standard_normal(shape) * scale)
    return np.asarray(values > 0) if dtype.kind == "b" else values.astype(dtype)


@st.composite
def shapes(draw, least=1, most=5):
    """A shape with one long axis, anywhere in it."""
    sizes = draw(st.lists(short_lengths, min_size=least - 1, max_size=most - 1))
    sizes.insert(draw(st.integers(0, len(sizes))), draw(lengths))
    return tuple(sizes)


@st.composite
def views(draw, shape, dtype="float32", expands=True):
    """A tensor of this shape that may be transposed, sliced, reversed or expanded."""
    order = draw(st.permutations(range(len(shape)))) if draw(st.booleans()) else range(len(shape))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1, 0 if expands else 1])) for _ in shape]
    sizes = [shape[axis] * abs(steps[axis]) or 1 for axis in order]
    base = random(sizes, dtype, draw(st.integers(0, 99))).transpose(np.argsort(order))
    view = base[tuple(slice(None, None, step or 1) for step in steps)]
    return np.broadcast_to(view, shape) if 0 in steps else view
