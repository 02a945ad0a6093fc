"""Checks of a caller's `out=`, and of what a kernel or a decomposition returns."""

from collections.abc import Callable, Sequence
from itertools import repeat
from sys import getrefcount
from typing import Any

import numpy as np

from ..core.errors import KernelResultError
from ..core.spec import Array, Spec
from ..device.arrays import DeviceArray
from ..device.devices import Device
from ..op.inference import Call, name_the_op
from ..tensor.allocation import allocator, is_leased
from ..tensor.interop import note_write
from ..tensor.targets import as_target, require_apart

# A result may lie in a block that is this much larger, for the sake of alignment.
_SLACK_BYTES = 128


def target_reader(call: Call, kind: type) -> Callable[[Any], list[Any]]:
    """A function from the caller's `out` to one checked array of this `kind` for each output."""
    specs, several = call.outputs, call.result_type is not None

    def read(out: Any) -> list[Any]:
        try:
            if several:
                return _read_several(call, out, kind)
            target = as_target(out, specs[0], kind, (call.schema.in_place or ("out",))[0])
        except (TypeError, ValueError) as error:
            name_the_op(error, call.schema.name)
            raise
        if target is not out:
            note_write(out)
        return [target]

    return read


def _read_several(call: Call, out: Any, kind: type) -> list[Any]:
    names = call.output_names
    if not isinstance(out, tuple | list) or len(out) != len(names):
        raise TypeError(f"out must be a tuple of {len(names)} arrays ({', '.join(names)})")
    labels = call.schema.in_place or [f"out's {name}" for name in names]
    targets = [*map(as_target, out, call.outputs, repeat(kind), labels)]
    require_apart(targets, labels)
    for given, target in zip(out, targets, strict=True):
        if target is not given:
            note_write(given)
    return targets


def device_of_out(out: Any) -> Device | None:
    """The device of a caller's `out`, or of its first entry; None if that is no DeviceArray."""
    first = out[0] if isinstance(out, tuple | list) and out else out
    return first.device if isinstance(first, DeviceArray) else None


def as_result(call: Call, out: Any) -> Any:
    """What a call with `out` returns."""
    return out if isinstance(out, call.result_type or object) else call.pack(out)


def store(results: Sequence[Array], targets: Sequence[Array]) -> None:
    for result, target in zip(results, targets, strict=True):
        target[...] = result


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


def _references_to_a_local() -> int:
    local = object()
    return getrefcount(local)


# What `getrefcount` gives for a local variable whose object nothing else refers to.
UNSHARED = _references_to_a_local()


def fresh_results(results: list[Array]) -> list[Array]:
    """Empty a list of results, and copy each that is not contiguous or that others can reach.

    A kernel may return an input, a view of one, a constant, or an array that it will use again.
    """
    return [_take_fresh(results) for _ in range(len(results))]


def _take_fresh(results: list[Array]) -> Array:
    result = results.pop(0)
    if getrefcount(result) == UNSHARED and result.flags.carray and _has_memory_to_itself(result):
        return result
    copy = allocator(Spec(result.shape, result.dtype))()
    copy[...] = result
    return copy


def _has_memory_to_itself(result: Array) -> bool:
    owner: Any = result.base
    if owner is None:
        return result.flags.owndata
    if type(owner) is not np.ndarray or not (owner.flags.owndata or is_leased(owner)):
        return False
    return getrefcount(owner) == UNSHARED + 1 and owner.nbytes <= result.nbytes + _SLACK_BYTES


def require_filled(call: Call, result: Any, outputs: Sequence[Any], author: str) -> None:
    """A kernel that should fill its outputs, but only returns its result, would leave junk."""
    values = result if isinstance(result, tuple) else (result,)
    for value, target in zip(values, outputs, strict=False):
        if not (isinstance(value, np.ndarray) and isinstance(target, np.ndarray)):
            continue
        alike = (value.shape, value.dtype) == (target.shape, target.dtype)
        if alike and not np.may_share_memory(value, target) and value.tobytes() != target.tobytes():
            fault = (
                "returned new values and did not store them in the tensors that the op changes"
                if call.schema.in_place
                else "has a parameter called out, but returned its result and did not store it "
                "there. Fill out, or drop the parameter"
            )
            raise KernelResultError(f"{call.schema.name}: {author} {fault}.")
