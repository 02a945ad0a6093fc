"""Hypothesis strategies for tensors that reach every corner of a dtype, in awkward layouts."""

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from opyard.ops.formats import FLOAT_FORMATS, INTEGER_FORMATS

# No deadline, since the first example compiles a kernel. The `device` fixture holds no state.
quick = settings(
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)

# Lengths on either side of the block sizes and vector widths that kernels special-case.
_LONG = st.sampled_from([1, 2, 7, 16, 17, 31, 32, 33, 64, 100, 128, 130, 257, 512, 600, 1100, 0])
_SHORT = st.sampled_from([1, 2, 3, 5, 9, 0])
block_sizes = st.sampled_from([32, 128, 1, 2, 3, 16, 24, 64, 200, 10**12])
generators = st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def shapes(draw, least=0, most=3):
    """A shape with one long axis, anywhere in it."""
    ndim = draw(st.integers(least, most))
    if ndim == 0:
        return ()
    lengths = [draw(_SHORT) for _ in range(ndim - 1)]
    lengths.insert(ndim - 1 - draw(st.integers(0, ndim - 1)), draw(_LONG))
    return tuple(lengths)


def _every_other(x):
    return np.repeat(x, 2, axis=-1)[..., ::2]


def _backwards(x):
    return np.flip(np.flip(x).copy())


def _unaligned(x):
    shifted = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    shifted[...] = x
    return shifted


@st.composite
def laid_out(draw, x):
    """The values of `x`, read-only, in one of several layouts."""
    layouts = [np.copy, np.copy, np.asfortranarray, _every_other, _backwards, _unaligned]
    x = draw(st.sampled_from(layouts))(x) if x.ndim else x
    x.flags.writeable = False
    return x


@st.composite
def exponents(draw, dtype):
    """A power of two anywhere in the dtype's range, and often at its ends or near 1."""
    spec = FLOAT_FORMATS[dtype]
    low, high = int(np.log2(spec.smallest)), spec.emax + 1
    ranges = [(-8, 8), (low, high), (low, low + 30), (high - 8, high)]
    return draw(st.one_of(st.integers(*bounds) for bounds in ranges))


@st.composite
def floats(draw, dtype, shape, *, finite=False, near=None, signed=True):
    """Floats of 16 bits or more, at and below 2^near, with many ties, zeros and extremes."""
    spec, random = FLOAT_FORMATS[dtype], draw(generators)
    top = draw(exponents(dtype)) if near is None else near
    depth = draw(st.sampled_from([1, 4, 24, 300]))
    precision = draw(st.sampled_from([52, 5, 9]))
    fraction = random.integers(-(2**precision), 2**precision, shape) / 2**precision
    specials = [0.0, -0.0, spec.smallest, spec.max, -spec.max]
    specials += [] if finite else [np.nan, np.inf, -np.inf]
    share = draw(st.sampled_from([0, 0.01, 0.3]))
    with np.errstate(all="ignore"):
        values = np.ldexp(fraction, top - random.integers(0, depth, shape))
        values = np.clip(values, -spec.max, spec.max)
    values = np.where(random.random(shape) < share, random.choice(specials, shape), values)
    return draw(laid_out(np.asarray(values if signed else np.abs(values)).astype(dtype)))


def scales(dtype, shape, near=None):
    return floats(dtype, shape, finite=True, near=near, signed=False)


@st.composite
def codes(draw, dtype, shape):
    """Random codes of any dtype, a good share of them zero."""
    random = draw(generators)
    spec = FLOAT_FORMATS.get(dtype) or INTEGER_FORMATS.get(dtype)
    bits = spec.bits if spec else 1 if dtype.kind == "b" else 8
    raw = random.integers(0, 1 << min(bits, 8), (*shape, dtype.itemsize), np.uint8)
    raw[random.random(shape) < 0.2] = 0
    return draw(laid_out(raw.view(dtype).reshape(shape)))


@st.composite
def group_lists(draw, rows):
    """A group list for that many rows, often with empty groups, and its type."""
    ends = [*sorted(draw(st.lists(st.integers(0, rows), max_size=4))), rows]
    list_type = draw(st.integers(0, 1))
    entries = np.diff(ends, prepend=0) if list_type else np.array(ends)
    return entries.astype(draw(st.sampled_from(["int32", "int64", "uint16"]))), list_type
