"""Numbers at which kernels go wrong, for any dtype."""

import math
from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from ...registry import Array, DType, as_dtype, default_float_mode
from ..formats import BOOL, E1M2, FLOAT_FORMATS, HIFLOAT8, INTEGER_FORMATS, bits_dtype
from ..layout import Shape

Rng: TypeAlias = np.random.Generator

VALUE_KINDS = ("mixed", "ordinary", "finite", "special")

# Long tensors repeat after this many elements, which is quick to make and to write down. It is a
# prime, so an index that is off by any plausible tile still lands on another value.
_PERIOD = 6007
_POOL = 512


@default_float_mode()
@np.errstate(all="ignore")
def sample_values(rng: Rng, dtype: Any, shape: Shape, kind: str = "mixed") -> Array:
    """A tensor of one kind of values.

    "ordinary" ones are of modest size. "special" ones are the dtype's extremes, signed zeros,
    subnormals, NaN and infinity. "mixed" is both, and any bit pattern; "finite" is those of them
    that are finite.
    """
    dtype = as_dtype(dtype)
    if kind not in VALUE_KINDS:
        raise TypeError(f"kind must be one of {', '.join(VALUE_KINDS)}, not {kind!r}")
    if kind == "special":
        return mix(rng, shape, specials(dtype))
    if kind == "ordinary":
        return mix(rng, shape, ordinary(rng, dtype))
    pools = [ordinary(rng, dtype), specials(dtype), any_bits(rng, dtype)]
    return mix(rng, shape, *(pools if kind == "mixed" else map(finite, pools)))


def mix(rng: Rng, shape: Shape, *pools: Array) -> Array:
    """Equal shares of each pool, shuffled. Given room, every element of every pool is there."""
    size = math.prod(shape)
    count = min(size, _PERIOD)
    lengths = np.array([pool.size for pool in pools])
    draws = rng.random(count) * len(pools)
    chosen = draws.astype(np.intp)
    places = ((draws - chosen) * lengths[chosen]).astype(np.intp)
    indices = (lengths.cumsum() - lengths)[chosen] + places
    if (total := lengths.sum()) <= count:
        indices[rng.choice(count, total, replace=False)] = np.arange(total)
    values = np.concatenate(pools)[indices]
    return (values if count == size else np.resize(values, size)).reshape(shape)


def sometimes(rng: Rng, shape: Shape, one_in: int) -> Array:
    """A mask that picks one element in `one_in`."""
    return np.asarray(rng.integers(one_in, size=shape, dtype=np.uint8) == 0)


def convert(numbers: Any, dtype: DType) -> Array:
    """Numbers in a dtype, without overflowing it."""
    if dtype in FLOAT_FORMATS:
        numbers = np.clip(numbers, -FLOAT_FORMATS[dtype].max, FLOAT_FORMATS[dtype].max)
    return np.asarray(numbers).astype(dtype)


def finite(values: Array) -> Array:
    """The elements that are neither NaN nor infinite."""
    if values.dtype == HIFLOAT8:
        return values[~np.isin(values.view(np.uint8), (0x80, 0x6F, 0xEF))]
    return values.ravel() if values.dtype == E1M2 else values[np.isfinite(values)]


def jitter(rng: Rng, values: Array) -> Array:
    """Floats of 16 bits or more, with half of those that aren't zero moved to a neighbour."""
    bits = values.view(bits_dtype(values.dtype))
    steps = mix(rng, values.shape, np.array([-1, 0, 0, 1]).astype(bits.dtype))
    magnitudes = bits & (np.iinfo(bits.dtype).max >> 1)
    largest = np.array(FLOAT_FORMATS[values.dtype].max, values.dtype).view(bits.dtype)
    movable = (magnitudes > 0) & (magnitudes < largest)
    return np.asarray(bits + steps * movable).view(values.dtype)


def ordinary(rng: Rng, dtype: DType) -> Array:
    """Values of modest size, whole numbers and halves among them."""
    if dtype in INTEGER_FORMATS:
        _, least, most = INTEGER_FORMATS[dtype]
        return rng.integers(max(least, -100), min(most, 100) + 1, _POOL).astype(dtype)
    if dtype.itemsize == 1:
        return finite(any_bits(rng, dtype))
    numbers = np.append(rng.normal(size=_POOL) * 2, np.arange(-16, 17) / 2)
    if dtype.kind == "c":
        return np.asarray(numbers + 1j * rng.permutation(numbers), dtype)
    return numbers.astype(dtype)


def any_bits(rng: Rng, dtype: DType) -> Array:
    """Every code of a one-byte dtype, and random ones of a wider dtype."""
    if dtype.itemsize > 1:
        return rng.integers(256, size=_POOL * dtype.itemsize, dtype=np.uint8).view(dtype)
    return every_code(dtype)


def every_code(dtype: DType) -> Array:
    """All the values of a dtype of 16 bits or fewer."""
    bits = 1 if dtype == BOOL else (FLOAT_FORMATS.get(dtype) or INTEGER_FORMATS[dtype]).bits
    return np.arange(2**bits).astype(bits_dtype(dtype)).view(dtype)


@cache
def specials(dtype: DType) -> Array:
    """The values that stand at the edges of a dtype, or of a narrower one."""
    if dtype in INTEGER_FORMATS:
        bits, least, most = INTEGER_FORMATS[dtype]
        # A lone bit is lost by a narrower read, and 2^24 + 1 by float32.
        lone = [2**bit + rest for bit in (1, 7, 8, 16, 24, 32, bits - 1) for rest in (0, 1)]
        numbers = [least, least + 1, -1, 0, 1, most - 1, most, *lone]
        exact = np.array([n for n in numbers if least <= n <= most], "i8" if least else "u8")
        return exact.astype(dtype)
    if dtype.kind == "c":
        parts = specials(np.finfo(dtype).dtype)
        zeros = np.zeros_like(parts)
        return np.stack([np.append(parts, zeros), np.append(zeros, parts)], 1).view(dtype).ravel()
    if dtype == HIFLOAT8:
        return _with_both_signs(
            np.array([0x00, 0x01, 0x07, 0x08, 0x7E, 0x6E, 0x6F], np.uint8), dtype
        )
    return every_code(dtype) if dtype in (BOOL, E1M2) else _special_floats(dtype)


def _special_floats(dtype: DType) -> Array:
    info = ml_dtypes.finfo(dtype)
    least, normal, most = map(float, (info.smallest_subnormal, info.smallest_normal, info.max))
    numbers = np.array([0, least, 3 * least, normal - least, normal, 1, most / 2, most])
    bits = np.append(numbers, [np.inf, np.nan]).astype(dtype).view(bits_dtype(dtype))
    if dtype.itemsize > 1:
        # The NaN next to infinity turns into it when truncated, and the last NaN carries over.
        bits = np.append(bits, np.array([bits[-2] + 1, np.iinfo(bits.dtype).max], bits.dtype))
    return _with_both_signs(bits, dtype)


def _with_both_signs(bits: Array, dtype: DType) -> Array:
    sign = bits.dtype.type(1 << (FLOAT_FORMATS[dtype].bits - 1))
    return np.append(bits, bits ^ sign).view(dtype)
