"""Arithmetic on shapes and strides. Strides count elements, as in PyTorch."""

from collections.abc import Sequence

import torch


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> tuple[int, ...]:
    """The strides with no gaps, with the axes nested in `order`, outermost first."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements of storage lie between the first element and the last, inclusive."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def memory_order(*tensors: torch.Tensor) -> list[int]:
    """The axes of an elementwise op's result, outermost first, as PyTorch nests them.

    The first tensor that strides along two axes decides their order.
    """
    ndim = max(x.dim() for x in tensors)
    if all(x.is_contiguous() for x in tensors):
        return list(range(ndim))
    strides = [
        (0,) * (ndim - x.dim()) + tuple(x.stride(k) * (x.shape[k] > 1) for k in range(x.dim()))
        for x in tensors
    ]
    inner_first = list(reversed(range(ndim)))
    for start in range(1, ndim):
        moving = start
        for other in reversed(range(start)):
            a, b = inner_first[other], inner_first[moving]
            gap = next((s[a] - s[b] for s in strides if s[a] and s[b] and s[a] != s[b]), 0)
            if gap < 0:
                break
            if gap > 0:
                inner_first[other], inner_first[moving], moving = b, a, other
    return inner_first[::-1]


def inverse(order: Sequence[int]) -> list[int]:
    """The permutation that undoes another."""
    return sorted(range(len(order)), key=order.__getitem__)


def storage_order(tensor: torch.Tensor) -> list[int]:
    """A tensor's axes from the longest stride to the shortest, or as they are if contiguous."""
    axes = list(range(tensor.dim()))
    return axes if tensor.is_contiguous() else sorted(axes, key=tensor.stride, reverse=True)


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether the elements lie side by side, in any order of the axes."""
    return bool(tensor.is_contiguous() or tensor.permute(storage_order(tensor)).is_contiguous())


def fills_storage(tensor: torch.Tensor) -> bool:
    return is_dense(tensor) and tensor.nbytes == tensor.untyped_storage().nbytes()


def repeats_elements(tensor: torch.Tensor) -> bool:
    """Whether a tensor is expanded, so that several of its elements are one in memory."""
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return tensor.numel() > 0 and any(size > 1 and stride == 0 for size, stride in axes)


def format_strides(shape: Sequence[int], memory_format: torch.memory_format) -> tuple[int, ...]:
    if memory_format in (None, torch.contiguous_format):
        return dense_strides(shape)
    return tuple(torch.empty(shape, device="meta", memory_format=memory_format).stride())
