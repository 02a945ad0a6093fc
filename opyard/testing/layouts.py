"""Ways to lay a tensor out in memory, with junk around it and in its gaps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..registry import Array, DType, Layout, Spec

Strides = tuple[int, ...]
# The name of a layout, or strides in bytes.
Arrangement = str | Strides

CONTIGUOUS = "contiguous"
_GUARD_BYTES = 4096


def _dense(spec: Spec) -> Strides:
    return Layout(spec.shape, spec.dtype).strides


def _in_order(spec: Spec, axes: list[int]) -> Strides:
    """Dense strides, with `axes` running from the slowest to the fastest."""
    strides = _dense(Spec([spec.shape[axis] for axis in axes], spec.dtype))
    return tuple(strides[axes.index(axis)] for axis in range(spec.ndim))


def _padded(spec: Spec) -> Strides:
    return _dense(Spec([*spec.shape[:-1], *(n + 3 for n in spec.shape[-1:])], spec.dtype))


_STRIDES: dict[str, Callable[[Spec], Strides]] = {
    CONTIGUOUS: _dense,
    "transposed": lambda spec: _in_order(spec, list(reversed(range(spec.ndim)))),
    "permuted": lambda spec: _in_order(spec, np.roll(range(spec.ndim), 1).tolist()),
    "stepped": lambda spec: tuple(2 * stride for stride in _dense(spec)),
    "padded": _padded,
    "reversed": lambda spec: tuple(-stride for stride in _dense(spec)),
    "broadcast": lambda spec: (0, *_dense(spec)[1:])[: spec.ndim],
    "unaligned": _dense,
    "read-only": _dense,
}
LAYOUTS = tuple(_STRIDES)
# A kernel can't write to an array in these.
INPUT_ONLY_LAYOUTS = ("broadcast", "read-only")


def laid_out(tensor: Array | Spec, layout: Arrangement) -> Layout:
    """What selection sees of a tensor in this layout."""
    return _laid_out(tensor.shape, tensor.dtype, layout)


@lru_cache(maxsize=256)
def _laid_out(shape: tuple[int, ...], dtype: DType, layout: Arrangement) -> Layout:
    if isinstance(layout, str):
        return Layout(shape, dtype, _STRIDES[layout](Spec(shape, dtype)))
    if len(layout) != len(shape):
        raise ValueError(f"the strides {layout} don't fit the shape {shape}")
    return Layout(shape, dtype, layout)


def makes_a_difference(tensor: Array | Spec, layout: str) -> bool:
    """Whether a kernel could tell the tensor in this layout from a contiguous one."""
    if layout in ("unaligned", "read-only"):
        return tensor.size > 0
    return not laid_out(tensor, layout).contiguous


@dataclass(frozen=True)
class Guarded:
    """An array, the larger block of bytes that it lies in, and its first element's place there."""

    array: Array
    memory: Array
    offset: int
    fill: int

    def trespassed(self) -> bool:
        """Whether anything was written before or after the array, or between its elements."""
        array = self.array
        if array.flags.c_contiguous:
            outside = np.append(
                self.memory[: self.offset], self.memory[self.offset + array.nbytes :]
            )
        else:
            outside = self.memory.copy()
            shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
            np.ndarray(shape, np.uint8, outside, self.offset, strides).fill(self.fill)
        return bool((outside != self.fill).any())


def guarded(
    tensor: Array | Spec, fill: int, layout: Arrangement = CONTIGUOUS, *, on_device: bool = False
) -> Guarded:
    """Room for a tensor, with every byte in and around it set to `fill`.

    An unaligned tensor is off by one byte, or by one element if it is meant for a device.
    """
    spec = laid_out(tensor, layout)
    reaches = [(n - 1) * stride for n, stride in zip(spec.shape, spec.strides, strict=True)]
    span = sum(map(abs, reaches)) + spec.dtype.itemsize if spec.size else 0
    misalignment = spec.dtype.itemsize if on_device else 1
    before = _GUARD_BYTES + (misalignment if layout == "unaligned" else 0)
    memory = np.full(before + span + _GUARD_BYTES, fill, np.uint8)
    start = before - sum(reach for reach in reaches if reach < 0 and spec.size)
    array: Array = np.ndarray(spec.shape, spec.dtype, memory, start, spec.strides)
    return Guarded(array, memory, start, fill)
