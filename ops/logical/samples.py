"""Cases for the logical ops: about half zeros, and non-zeros that are easily taken for zero."""

import numpy as np

from ...registry import Array, DType, register_samples
from ..formats import E4M3FN, E5M2FNUZ, E8M0, FLOATS
from ..layout import Shape
from ..sampling.shapes import BROADCASTS, LARGE_BROADCASTS
from ..sampling.values import Rng, any_bits, mix, ordinary, specials
from . import logical_and, logical_not, logical_or, logical_xor

# One dtype for each width, and each way of being zero.
_OTHER_DTYPES = (
    None,
    *map(np.dtype, ("bool", "int4", "uint8", "int16", "int32", "int64", "complex64", "complex128")),
    *FLOATS,
    E4M3FN,
    E5M2FNUZ,
    E8M0,
)


def _truths(rng: Rng, dtype: DType, shape: Shape) -> Array:
    edges = specials(dtype)
    pools = [edges, ordinary(rng, dtype)[:64], any_bits(rng, dtype)[:256]]
    # float8_e8m0fnu has no zero.
    zeros = edges[edges == np.zeros((), bool)]
    return mix(rng, shape, *pools, *([zeros, zeros] if zeros.size else []))


@register_samples(logical_not)
def _one_side(dtype: DType, rng: Rng, shape: Shape) -> list[Array]:
    return [_truths(rng, dtype, shape)]


def _two_sides(
    dtype: DType, rng: Rng, shape: Shape, y_shape: Shape, y_dtype: DType | None
) -> list[Array]:
    return [_truths(rng, dtype, shape), _truths(rng, y_dtype or dtype, y_shape)]


for _op in (logical_and, logical_or, logical_xor):
    register_samples(
        _op,
        settings={"y_dtype": _OTHER_DTYPES},
        shapes=BROADCASTS,
        large=LARGE_BROADCASTS,
    )(_two_sides)
