"""Runs a case on host memory, and watches what the kernel does besides computing its results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..registry import Array, Device, get_op
from .case import OUT, Case
from .faults import changed_input, overrun
from .layouts import INPUT_ONLY_LAYOUTS, guarded

# In most dtypes this is a large number, so a kernel that reads past its input shows it.
INPUT_JUNK = 0x7B


class HostBench:
    """Inputs in their layouts, in the same memory for every run, and outputs between guards."""

    def __init__(self, case: Case, device: Device) -> None:
        self.case, self.device = case, device
        self.inputs = {
            name: guarded(x, INPUT_JUNK, case.layout_of(name)) for name, x in case.tensors.items()
        }
        self._junk = INPUT_JUNK

    def run(self, tensors: Mapping[str, Array], fill: int | None) -> Sequence[Array]:
        """The outputs. They are given as `out=`, full of the byte `fill`, unless that is None."""
        call = self.case.call
        loaded = {name: self._load(name, values) for name, values in tensors.items()}
        arrays = [loaded[self.case.aliases.get(name, name)] for name in tensors]
        before = [each.memory.tobytes() for each in self.inputs.values()]
        layout = self.case.layout_of(OUT)
        targets = [guarded(spec, fill, layout) for spec in call.outputs if fill is not None]
        out = call.pack([target.array for target in targets]) if targets else None
        if not targets:
            self._soil_the_heap()
        self._call_alongside()
        results = call.unpack(call_op(self.case, arrays, self.device, out))
        self._call_alongside()

        for (name, each), memory in zip(self.inputs.items(), before, strict=True):
            has_changed = name not in call.schema.in_place and each.memory.tobytes() != memory
            if has_changed or each.array.shape != tensors[name].shape:
                raise changed_input(name)
        changed = [self.inputs[name] for name in call.schema.in_place]
        for name, target in zip(call.output_names, changed or targets, strict=False):
            if target.trespassed():
                raise overrun(name)
        return [each.array.copy() for each in changed] or results

    def _call_alongside(self) -> None:
        if other := self.case.alongside:
            call_op(other, [x.copy() for x in other.tensors.values()], self.device)

    def _load(self, name: str, values: Array) -> Array:
        array = self.inputs[name].array
        array.flags.writeable = True
        array[...] = values
        array.flags.writeable = self.case.layout_of(name) not in INPUT_ONLY_LAYOUTS
        return array

    def _soil_the_heap(self) -> None:
        """An `np.empty` in the kernel would often get memory that holds the right answer."""
        self._junk = (self._junk + 1) % 256
        blocks = [np.full(spec.nbytes, self._junk, np.uint8) for spec in self.case.call.outputs * 3]
        del blocks


def call_op(case: Case, arrays: Sequence[Any], device: Device, out: Any = None) -> Any:
    """The case's op and attributes, on these arrays in place of its tensors."""
    return get_op(case.op)(*case.call.spread(arrays), **case.attrs, device=device, out=out)
