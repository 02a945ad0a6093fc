"""Runs a case on a device, and watches what the kernel does besides computing its results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..registry import Array, Device, Spec, as_strided, get_op, to_device, to_host
from .case import OUT, Case
from .layouts import CONTIGUOUS, INPUT_ONLY_LAYOUTS, guarded

# In most dtypes this is a large number, so a kernel that reads past its input shows it.
_INPUT_JUNK = 0x7B


class FaultError(Exception):
    """Something that a kernel did wrong. Shrinking keeps to one `kind` of fault."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class HostBench:
    """Inputs in their layouts, in the same memory for every run, and outputs between guards."""

    def __init__(self, case: Case, device: Device) -> None:
        self.case, self.device = case, device
        self.inputs = {
            name: guarded(x, _INPUT_JUNK, case.layout_of(name)) for name, x in case.tensors.items()
        }
        self.earlier: list[Array] = []

    def run(self, tensors: Mapping[str, Array], fill: int | None) -> Sequence[Array]:
        """The outputs. They are given as `out=`, full of the byte `fill`, unless that is None."""
        call = self.case.call
        arrays = [self._load(name, values) for name, values in tensors.items()]
        before = [each.memory.tobytes() for each in self.inputs.values()]
        layout = self.case.layout_of(OUT)
        targets = [guarded(spec, fill, layout) for spec in call.outputs if fill is not None]
        out = call.pack([target.array for target in targets]) if targets else None
        if not targets:
            self._soil_the_heap()
        results = call.unpack(call_op(self.case, arrays, self.device, out))

        for (name, each), memory in zip(self.inputs.items(), before, strict=True):
            has_changed = name not in call.schema.in_place and each.memory.tobytes() != memory
            if has_changed or each.array.shape != tensors[name].shape:
                raise _changed_input(name)
        changed = [self.inputs[name] for name in call.schema.in_place]
        for name, target in zip(call.output_names, changed or targets, strict=False):
            if target.trespassed():
                raise _overrun(name)
        if changed:
            return [each.array.copy() for each in changed]
        for name, result in zip(call.output_names, results, strict=True):
            self._require_own_memory(name, result)
        return results

    def _load(self, name: str, values: Array) -> Array:
        array = self.inputs[name].array
        array.flags.writeable = True
        array[...] = values
        array.flags.writeable = self.case.layout_of(name) not in INPUT_ONLY_LAYOUTS
        return array

    def _soil_the_heap(self) -> None:
        """An `np.empty` in the kernel would often get memory that holds the right answer."""
        junk = _INPUT_JUNK + len(self.earlier)
        blocks = [np.full(spec.nbytes, junk % 256, np.uint8) for spec in self.case.call.outputs * 3]
        del blocks

    def _require_own_memory(self, output: str, result: Array) -> None:
        for name, each in self.inputs.items():
            if np.may_share_memory(result, each.memory):
                raise FaultError("alias", f"{output} shares memory with the input {name}.")
        if any(np.may_share_memory(result, other) for other in self.earlier):
            message = f"{output} shares memory with another output, or an earlier call's."
            raise FaultError("alias", message)
        self.earlier.append(result)


class DeviceBench:
    """Tensors in a device's own memory. A view lies between guards; others are whole buffers."""

    def __init__(self, case: Case, device: Device) -> None:
        self.case, self.device = case, device

    def run(self, tensors: Mapping[str, Array], fill: int | None) -> Sequence[Array]:
        case, call = self.case, self.case.call
        inputs = {
            name: _Uploaded(x, _INPUT_JUNK, case.layout_of(name), self.device)
            for name, x in tensors.items()
        }
        targets = [
            _Uploaded(spec, fill, case.layout_of(OUT), self.device)
            for spec in call.outputs
            if fill is not None
        ]
        out = call.pack([target.array for target in targets]) if targets else None
        returned = call_op(case, [each.array for each in inputs.values()], self.device, out)
        if targets:
            results = list(map(_Uploaded.result, targets, call.output_names))
        elif call.schema.in_place:
            results = [inputs[name].result(name) for name in call.schema.in_place]
        else:
            results = list(map(to_host, call.unpack(returned)))
        for name, each in inputs.items():
            if name not in call.schema.in_place and each.has_changed():
                raise _changed_input(name)
        return results


class _Uploaded:
    """A tensor on a device. If only its Spec is given, all of its bytes are `fill`."""

    def __init__(self, tensor: Array | Spec, fill: int, layout: str, device: Device) -> None:
        self._room = room = guarded(tensor, fill, layout, on_device=True)
        if not isinstance(tensor, Spec):
            room.array[...] = tensor
        self._on_host = room.array if layout == CONTIGUOUS else room.memory
        self.array = self._buffer = to_device(self._on_host, device)
        if layout != CONTIGUOUS:
            shape, strides = room.array.shape, room.array.strides
            self.array = as_strided(self._buffer, shape, strides, room.offset, room.array.dtype)

    def has_changed(self) -> bool:
        return to_host(self._buffer).tobytes() != self._on_host.tobytes()

    def result(self, name: str) -> Array:
        self._on_host[...] = to_host(self._buffer)
        if self._room.trespassed():
            raise _overrun(name)
        return self._room.array


def call_op(case: Case, arrays: Sequence[Any], device: Device, out: Any = None) -> Any:
    """The case's op and attributes, on these arrays in place of its tensors."""
    return get_op(case.op)(*case.call.spread(arrays), **case.attrs, device=device, out=out)


def _changed_input(name: str) -> FaultError:
    return FaultError("changed input", f"The kernel changed its input {name}.")


def _overrun(name: str) -> FaultError:
    return FaultError("overrun", f"{name}: the kernel wrote outside this output.")
