"""The views that PyTorch builds all others from, in C++. They touch no values."""

from collections.abc import Sequence
from functools import lru_cache

from torch import Tensor, is_inference_mode_enabled

from ..memory.layouts import extent
from ..private import Kernel, kernel_on, overload, reinterpret

# The CPU's kernels serve for these, since they read and write metadata alone.
_RARE = ("_reshape_alias", "unfold", "view_as_real", "view_as_complex")
_MOST_LAYOUTS = 4096

_checked_as_strided = kernel_on(overload("as_strided"), "CPU")
_checked_view = kernel_on(overload("view"), "CPU")
# The shape and strides of a view, by those of its tensor and the size that was asked for.
_view_layouts: dict[tuple[object, ...], tuple[tuple[int, ...], tuple[int, ...]]] = {}


def view_kernels() -> dict[str, Kernel]:
    rare = {name: kernel_on(overload(name), "CPU") for name in _RARE}
    return rare | {"as_strided": as_strided, "view": view}


def as_strided(
    x: Tensor, size: Sequence[int], stride: Sequence[int], offset: int | None = None
) -> Tensor:
    """The CPU's kernel is slow to call, so it gets only the doubtful cases."""
    shape, strides, own = tuple(size), tuple(stride), x.storage_offset()
    start, reach = own if offset is None else offset, _valid_extent(shape, strides)
    fits = start >= 0 and (start + reach) * x.itemsize <= x.untyped_storage().nbytes()
    if reach and fits and _is_of_this_mode(x):
        return reinterpret(x, shape, strides, start - own)
    return _checked_as_strided(x, size, stride, offset)


def _is_of_this_mode(x: Tensor) -> bool:
    """A view must be an inference tensor just if its base is. `reinterpret` goes by the mode."""
    return bool(x.is_inference() == is_inference_mode_enabled())


@lru_cache(maxsize=_MOST_LAYOUTS)
def _valid_extent(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """0 for a layout that is empty or wrong."""
    is_valid = len(shape) == len(strides) and min((0, *shape, *strides)) == 0
    return extent(shape, strides) if is_valid else 0


def view(x: Tensor, size: Sequence[int]) -> Tensor:
    key = (x.shape, x.stride(), *size)
    if (layout := _view_layouts.get(key)) and _is_of_this_mode(x):
        return reinterpret(x, *layout, 0)
    result = _checked_view(x, size)
    if len(_view_layouts) >= _MOST_LAYOUTS:
        _view_layouts.clear()
    _view_layouts[key] = tuple(result.shape), result.stride()
    return result
