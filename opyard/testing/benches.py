"""Runs a case on a device, and watches what the kernel does besides computing its results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..registry import Array, Device, get_op, to_device, to_host
from .case import Case
from .layouts import guarded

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
        targets = [] if fill is None else [guarded(spec, fill) for spec in call.outputs]
        out = call.pack([target.array for target in targets]) if targets else None
        if not targets:
            self._soil_the_heap()
        results = call.unpack(call_op(self.case, arrays, self.device, out))

        for (name, each), memory in zip(self.inputs.items(), before, strict=True):
            if each.memory.tobytes() != memory or each.array.shape != tensors[name].shape:
                raise _changed_input(name)
        for name, target in zip(call.output_names, targets, strict=False):
            if target.trespassed():
                raise FaultError("overrun", f"{name}: the kernel wrote outside this output.")
        for name, result in zip(call.output_names, results, strict=True):
            self._require_own_memory(name, result)
        return results

    def _load(self, name: str, values: Array) -> Array:
        array = self.inputs[name].array
        array.flags.writeable = True
        array[...] = values
        array.flags.writeable = self.case.layout_of(name) not in ("read-only", "broadcast")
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
    """Inputs and outputs in a device's own memory. Guards are up to its runtime."""

    def __init__(self, case: Case, device: Device) -> None:
        self.case, self.device = case, device

    def run(self, tensors: Mapping[str, Array], fill: int | None) -> Sequence[Array]:
        call = self.case.call
        arrays = [to_device(values, self.device) for values in tensors.values()]
        out = None
        if fill is not None:
            poisoned = [guarded(spec, fill).array for spec in call.outputs]
            out = call.pack([to_device(each, self.device) for each in poisoned])
        results = list(map(to_host, call.unpack(call_op(self.case, arrays, self.device, out))))
        for (name, values), array in zip(tensors.items(), arrays, strict=True):
            if to_host(array).tobytes() != values.tobytes():
                raise _changed_input(name)
        return results


def call_op(case: Case, arrays: Sequence[Any], device: Device, out: Any = None) -> Any:
    """The case's op and attributes, on these arrays in place of its tensors."""
    return get_op(case.op)(*case.call.spread(arrays), **case.attrs, device=device, out=out)


def _changed_input(name: str) -> FaultError:
    return FaultError("changed input", f"The kernel changed its input {name}.")
