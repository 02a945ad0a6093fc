"""Cases for reading and writing by index. Indices repeat, and reach both ends of their axis."""

from typing import Any

from ...registry import Array, DType, register_samples
from ..arguments import as_axis
from ..dtype_groups import INT32, INT64
from ..layout import Shape, with_length
from ..sampling.layers import AXES, normal
from ..sampling.shapes import LONG
from ..sampling.values import Rng, sample_values
from . import gather, put_along_axis, scatter, take_along_axis, wrap_index

_READING = {"axis": AXES, "index_dtype": (INT64, INT32)}
_WRITING = {**_READING, "reduce": ("assign", "add")}


def _cases(*cases: tuple[Shape, Any]) -> list[dict[str, Any]]:
    return [{"shape": shape, "count": count} for shape, count in cases]


# For gather and scatter, `count` is the index's shape. For the others it is one length.
_SLICES = _cases(
    ((5, 7, 43), (9,)),
    ((33, 130), (2, 35)),
    ((257,), (300,)),
    ((6, 6), ()),
    ((1,), (1,)),
    ((4, 5), (0,)),
    ((3, 0, 2), (2,)),
)
_ELEMENTS = _cases(((5, 7, 43), 9), ((33, 130), 70), ((257,), 300), ((1,), 1), ((4, 5), 0))


def _index(rng: Rng, dtype: DType, shape: Shape, least: int, size: int) -> Array:
    if size == 0 and 0 not in shape:
        raise ValueError("an empty axis has no index")
    index = rng.integers(least, max(size, 1), shape, dtype)
    if index.size > 2:
        index.flat[[0, -1]] = size - 1, least
    return index


def _slices(
    dtype: DType, rng: Rng, shape: Shape, count: Shape, axis: int, index_dtype: DType
) -> list[Array]:
    size = shape[as_axis("axis", axis, shape)]
    return [sample_values(rng, dtype, shape), _index(rng, index_dtype, count, 0, size)]


def _elements(
    dtype: DType, rng: Rng, shape: Shape, count: int, axis: int, index_dtype: DType
) -> list[Array]:
    index_shape = with_length(shape, as_axis("axis", axis, shape), count)
    return _slices(dtype, rng, shape, index_shape, axis, index_dtype)


def _with_values(rng: Rng, x: Array, index: Array, shape: Shape, reduce: str) -> list[Array]:
    if reduce == "add":  # Whether a sum of huge floats overflows depends on its order.
        return [normal(rng, x.dtype, x.shape), index, normal(rng, x.dtype, shape)]
    return [x, index, sample_values(rng, x.dtype, shape)]


def _slice_updates(
    dtype: DType, rng: Rng, shape: Shape, count: Shape, axis: int, index_dtype: DType, reduce: str
) -> list[Array]:
    x, index = _slices(dtype, rng, shape, count, axis, index_dtype)
    axis %= x.ndim
    return _with_values(rng, x, index, shape[:axis] + count + shape[axis + 1 :], reduce)


def _element_updates(
    dtype: DType, rng: Rng, shape: Shape, count: int, axis: int, index_dtype: DType, reduce: str
) -> list[Array]:
    x, index = _elements(dtype, rng, shape, count, axis, index_dtype)
    return _with_values(rng, x, index, index.shape, reduce)


# With one axis, these stay the same size for a kernel that takes only the default axis.
_LONG_SLICES = [{"shape": (70_001,), "count": (66_001,), "axis": 0}]
_LONG_ELEMENTS = [{"shape": (70_001,), "count": 66_001, "axis": 0}]

register_samples(gather, settings=_READING, shapes=_SLICES, large=_LONG_SLICES)(_slices)
register_samples(scatter, settings=_WRITING, shapes=_SLICES, large=_LONG_SLICES)(_slice_updates)
register_samples(take_along_axis, settings=_READING, shapes=_ELEMENTS, large=_LONG_ELEMENTS)(
    _elements
)
register_samples(put_along_axis, settings=_WRITING, shapes=_ELEMENTS, large=_LONG_ELEMENTS)(
    _element_updates
)


@register_samples(wrap_index, settings={"size": (50, 1, 2**31 - 1)}, large=LONG)
def _from_either_end(dtype: DType, rng: Rng, shape: Shape, size: int) -> list[Array]:
    return [_index(rng, dtype, shape, -size, size)]
