"""Inputs for ops that take the largest magnitude of each block, and scale the block by it."""

import math
from collections.abc import Sequence

import numpy as np

from ...registry import Array, DType
from ..formats import FLOAT_FORMATS
from ..layout import Indices, Shape, block_edges
from .grids import Grid
from .scales import short_mantissas
from .values import Rng, convert, jitter, mix, sometimes, specials

_PLAIN_BLOCKS = ("ties", "quotients", "ordinary", "boundaries", "negative")
_ODD_BLOCKS = ("tiny", "huge", "wide", "zeros", "nan", "inf")
# "mixed" and "plain" choose a kind for each block. "last" is "plain" with each peak at the end.
BLOCK_KINDS = ("mixed", "plain", "last", *_PLAIN_BLOCKS, *_ODD_BLOCKS)


def edges_of(shape: Shape, block_sizes: dict[int, int]) -> list[Indices]:
    """The edges of blocks on every axis. They are one element long on the axes not named."""
    return [block_edges(length, block_sizes.get(axis, 1)) for axis, length in enumerate(shape)]


def whole_axes(shape: Shape, axes: Sequence[int]) -> list[Indices]:
    """The edges of the blocks that a reduction over `axes` takes."""
    return edges_of(shape, {axis: shape[axis] + 1 for axis in axes})


def one_in_each_block(rng: Rng, edges: Sequence[Indices]) -> tuple[Array, ...]:
    """An index of one element in each block: as often its first, or its last, as any other."""
    counts = tuple(len(each) - 1 for each in edges)
    place = rng.integers(3, size=counts)
    starts = np.ix_(*(each[:-1] for each in edges))
    lengths = np.ix_(*map(np.diff, edges))
    return tuple(
        start + (length * np.choose(place, [0, 1 - 2**-30, rng.random(counts)])).astype(np.int64)
        for start, length in zip(starts, lengths, strict=True)
    )


def peaked_blocks(
    rng: Rng, dtype: DType, edges: Sequence[Indices], kind: str, grid: Grid, unit: float = 1.0
) -> Array:
    """Blocks that each have one peak, and that lie on the grid once the peak is at its top."""
    if not edges:
        return peaked_blocks(rng, dtype, edges_of((1,), {}), kind, grid, unit).reshape(())
    shape = tuple(int(each[-1]) for each in edges)
    if 0 in shape:
        return np.zeros(shape, dtype)
    kinds = _choose_kinds(rng, tuple(len(each) - 1 for each in edges), kind)
    peaks = np.empty(kinds.shape)
    for index in np.unique(kinds):
        chosen = kinds == index
        peaks[chosen] = _magnitudes(rng, dtype, BLOCK_KINDS[index], chosen.sum(), grid.top, unit)

    # The rest of some blocks is much smaller, so that a missed peak changes the exponent too.
    steps = peaks / grid.top / np.where(sometimes(rng, kinds.shape, 4), 4, 1)
    body = mix(rng, shape, grid.inside, grid.inside, rng.uniform(-0.99, 0.99, 256) * grid.top)
    body *= _spread(steps, edges)
    negative = kinds == BLOCK_KINDS.index("negative")
    if negative.any():
        body = np.where(_spread(negative, edges), -np.abs(body), body)
    x = jitter(rng, convert(body, dtype))

    tops = convert(np.where(negative | sometimes(rng, kinds.shape, 2), -peaks, peaks), dtype)
    tops = np.where(kinds == BLOCK_KINDS.index("boundaries"), jitter(rng, tops), tops)
    ends = np.ix_(*(each[1:] - 1 for each in edges))
    x[ends if kind == "last" else one_in_each_block(rng, edges)] = tops
    _spoil(rng, x, edges, kinds)
    return x


def _choose_kinds(rng: Rng, counts: Shape, kind: str) -> Array:
    """An index into BLOCK_KINDS for each block."""
    several = {"mixed": _PLAIN_BLOCKS + _ODD_BLOCKS, "plain": _PLAIN_BLOCKS, "last": _PLAIN_BLOCKS}
    names = several.get(kind, (kind,))
    if kind in ("zeros", "nan", "inf") and math.prod(counts) > 1:
        names += ("ordinary",)  # A bad block must not spoil its neighbours.
    return mix(rng, counts, np.array([BLOCK_KINDS.index(name) for name in names]))


def _magnitudes(rng: Rng, dtype: DType, kind: str, count: int, top: float, unit: float) -> Array:
    """The size of the peaks. The plain ones are under `2^10 * unit`, which float16 holds."""
    format_ = FLOAT_FORMATS[dtype]
    top_mantissa = 2 * math.frexp(top)[0]
    powers: Array = unit * 2.0 ** rng.integers(-6, 9, count)
    lowest = math.log2(format_.smallest)
    match kind:
        case "ties":
            return powers * top_mantissa
        case "quotients":
            return powers * top_mantissa * short_mantissas(rng, count)
        case "boundaries":
            # Where each rule for a power-of-two scale steps up.
            return powers * mix(
                rng, (count,), np.array([1, top_mantissa, 1.5, 1.75, 1.875, 1.9375])
            )
        case "tiny":
            highest = lowest + format_.mantissa_bits + math.log2(top)
            return 2.0 ** rng.uniform(lowest, highest, count)
        case "huge":
            return np.asarray(format_.max / rng.choice([1, 1.3, 2, 5], count))
        case "wide":
            return 2.0 ** rng.uniform(lowest, format_.emax, count)
        case "zeros":
            return np.zeros(count)
    return powers * rng.uniform(1, 4, count)


def _spread(per_block: Array, edges: Sequence[Indices]) -> Array:
    for axis, each in enumerate(edges):
        per_block = per_block.repeat(np.diff(each), axis)
    return per_block


def _spoil(rng: Rng, x: Array, edges: Sequence[Indices], kinds: Array) -> None:
    """Put infinities and NaNs into the blocks that are to have them; some get both."""
    pool = specials(x.dtype)
    with_nan = kinds == BLOCK_KINDS.index("nan")
    with_inf = (kinds == BLOCK_KINDS.index("inf")) | (with_nan & sometimes(rng, kinds.shape, 4))
    for chosen, values in ((with_inf, pool[np.isinf(pool)]), (with_nan, pool[np.isnan(pool)])):
        if chosen.any():
            places = tuple(index[chosen] for index in one_in_each_block(rng, edges))
            x[places] = rng.choice(values, chosen.sum())
