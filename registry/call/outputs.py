"""Checks of a caller's `out=`, and of what a kernel returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import DeviceError, KernelResultError
from ..core.spec import Array, Spec
from ..device.arrays import DeviceArray
from ..op.inference import Call
from ..tensor.interop import as_target, is_foreign


def read_out(call: Call, out: Any, kind: type = np.ndarray) -> tuple[Any, ...]:
    """The caller's `out` as one array of this `kind` per output, each checked."""
    op, names = call.schema.name, call.output_names
    if call.result_type and (not isinstance(out, tuple | list) or len(out) != len(names)):
        raise TypeError(f"{op}: out must be a tuple of {len(names)} arrays ({', '.join(names)})")
    targets = []
    for name, spec, target in zip(names, call.outputs, call.unpack(out), strict=True):
        label = f"{op}: out" if name == "out" else f"{op}: out's {name}"
        if not isinstance(target, kind) or hasattr(target, "mask"):
            target = _adopt(label, target, kind)
        _check_target(label, spec, target)
        targets.append(target)
    return tuple(targets)


def _adopt(label: str, target: Any, kind: type) -> Array:
    """Another library's tensor will do for an ndarray, and nothing else will."""
    if kind is np.ndarray and is_foreign(target) and not isinstance(target, DeviceArray):
        return as_target(target, label)
    misplaced = type(target) in (np.ndarray, DeviceArray) or is_foreign(target)
    raise (DeviceError if misplaced else TypeError)(
        f"{label} must be of type {kind.__name__} like the inputs, not "
        f"{type(target).__name__}; see oy.to_device and oy.to_host"
    )


def _check_target(label: str, spec: Spec, target: Any) -> None:
    if target.dtype != spec.dtype:
        raise TypeError(f"{label} must be {spec}, but its dtype is {target.dtype}")
    if target.shape != spec.shape:
        raise ValueError(f"{label} must be {spec}, but its shape is {target.shape}")
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise ValueError(f"{label} is read-only")


def checked_results(call: Call, result: Any, author: str, kind: Any = np.ndarray) -> list[Any]:
    """What a kernel or a decomposition returned, one array per output, if it is as inferred."""
    arrays = []
    for name, spec, value in zip(call.output_names, call.outputs, call.unpack(result), strict=True):
        # NumPy's functions turn 0-d arrays into scalars.
        array = np.asarray(value) if isinstance(value, np.generic | np.ndarray) else value
        is_array = isinstance(array, kind)
        if not is_array or (array.shape, array.dtype) != (spec.shape, spec.dtype):
            got = Spec(array.shape, array.dtype) if is_array else type(array).__name__
            raise KernelResultError(
                f"{call.schema.name}: {author} returned {got} for {name}; the op infers {spec}"
            )
        arrays.append(array)
    return arrays


def require_filled(call: Call, result: Any, outputs: Sequence[Any], author: str) -> None:
    """A kernel that takes `out`, but only returns its result, would leave the caller junk."""
    values = result if isinstance(result, tuple) else (result,)
    for value, target in zip(values, outputs, strict=False):
        if not (isinstance(value, np.ndarray) and isinstance(target, np.ndarray)):
            continue
        alike = (value.shape, value.dtype) == (target.shape, target.dtype)
        if alike and not np.may_share_memory(value, target) and value.tobytes() != target.tobytes():
            raise KernelResultError(
                f"{call.schema.name}: {author} has a parameter called out, but returned its "
                "result and did not store it there. Fill out, or drop the parameter."
            )
