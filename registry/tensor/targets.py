"""Checks of the arrays that a caller offers to be written to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import DeviceError
from ..core.spec import Spec, layout_of
from ..core.strides import overlaps_itself, views_overlap
from ..device.arrays import DeviceArray
from .interop import borrow_for_writing, is_foreign


def as_target(target: Any, spec: Spec, kind: type, label: str) -> Any:
    """The target as an ndarray or a DeviceArray, if it can hold a result of this Spec."""
    if type(target) is not kind:
        target = _adopt(target, kind, label)
    if target.dtype != spec.dtype:
        raise TypeError(f"{label} must be {spec}, but its dtype is {target.dtype}")
    if target.shape != spec.shape:
        raise ValueError(f"{label} must be {spec}, but its shape is {target.shape}")
    if kind is DeviceArray:
        overlaps = overlaps_itself(target.layout)
    elif (flags := target.flags).writeable:
        overlaps = not flags.c_contiguous and overlaps_itself(layout_of(target))
    else:
        raise ValueError(f"{label} is read-only")
    if overlaps:
        raise ValueError(f"{label} overlaps itself: several of its elements share their memory")
    return target


def _adopt(target: Any, kind: type, label: str) -> Any:
    """A subclass or another library's tensor will do for an ndarray, and nothing else will."""
    if kind is np.ndarray and is_foreign(target):
        return borrow_for_writing(target, label)
    if kind is np.ndarray and isinstance(target, kind) and not hasattr(target, "mask"):
        return np.asarray(target)
    name = type(target).__name__
    if not (isinstance(target, np.ndarray | DeviceArray) or is_foreign(target)):
        raise TypeError(f"{label} is written to, so it must be an array, not {name}")
    misplaced = type(target) in (np.ndarray, DeviceArray) or is_foreign(target)
    raise (DeviceError if misplaced else TypeError)(
        f"{label} must be of type {kind.__name__} like the inputs, not {name}; "
        "see oy.to_device and oy.to_host"
    )


def require_apart(targets: Sequence[Any], labels: Sequence[str]) -> None:
    """Refuse targets of which one would overwrite another."""
    for index, target in enumerate(targets):
        for earlier in range(index):
            if share_a_byte(targets[earlier], target):
                raise ValueError(f"{labels[index]} overlaps another array that the op writes to")


def share_a_byte(first: Any, second: Any) -> bool:
    """Whether two ndarrays, or two DeviceArrays, overlap."""
    if not isinstance(first, DeviceArray):
        return np.shares_memory(first, second)
    if first.allocation is not second.allocation:
        return False
    return views_overlap(first.layout, first.offset, second.layout, second.offset)
