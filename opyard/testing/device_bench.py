"""Runs a case in a device's own memory, and watches what the kernel does besides."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from ..registry import (
    Array,
    Device,
    DeviceArray,
    Layout,
    Spec,
    Stream,
    as_strided,
    copy,
    synchronize,
    to_device,
    to_host,
    use_stream,
)
from ..registry.call.mismatches import same_bits
from .case import OUT, Case
from .faults import FaultError, changed_input, overrun
from .host_bench import INPUT_JUNK, call_op
from .layouts import CONTIGUOUS, Arrangement, guarded

# The default stream gets this much to copy, so that work which strays there comes too late.
_BUSY_BYTES, _BUSY_COPIES = 1 << 21, 8


class DeviceBench:
    """Inputs lie in the same buffers for every run, as they do for a cache keyed on addresses."""

    def __init__(self, case: Case, device: Device) -> None:
        self.case, self.device = case, device
        self._inputs: dict[str, _Tensor] = {}

    def run(self, tensors: Mapping[str, Array], fill: int | None, padded: bool) -> Sequence[Array]:
        """The outputs. If they are `padded`, their buffers go on past them with guard bytes."""
        with self._on_its_stream():
            if padded:
                try:
                    return self._run(tensors, fill, padded=True)
                except FaultError:
                    raise
                except Exception:
                    pass  # The runtime may insist that an operand fills its buffer.
            return self._run(tensors, fill, padded=False)

    def _run(self, tensors: Mapping[str, Array], fill: int | None, padded: bool) -> list[Array]:
        case, call, device = self.case, self.case.call, self.device
        changed = call.schema.in_place
        inputs = {name: self._loaded(name, x, padded) for name, x in tensors.items()}
        targets = [
            _Tensor(spec, fill, case.layout_of(OUT), device, padded)
            for spec in call.outputs
            if fill is not None
        ]
        out = call.pack([target.array for target in targets]) if targets else None
        arrays = [inputs[case.aliases.get(name, name)].array for name in inputs]
        with self._between_other_calls():
            returned = call_op(case, arrays, device, out)
        written = targets or [inputs[name] for name in changed]
        results = list(map(_Tensor.result, written, call.output_names))
        for name, each in inputs.items():
            if name not in changed and each.has_changed():
                raise changed_input(name)
        return results or list(map(to_host, call.unpack(returned)))

    def _loaded(self, name: str, values: Array, padded: bool) -> "_Tensor":
        layout = self.case.layout_of(name)
        if name in self.case.call.schema.in_place:
            return _Tensor(values, INPUT_JUNK, layout, self.device, padded)
        if name in self._inputs:
            with suppress(Exception):  # If the runtime can't copy, its own tests say so.
                return self._inputs[name].holding(values)
        self._inputs[name] = _Tensor(values, INPUT_JUNK, layout, self.device, padded=False)
        return self._inputs[name]

    @contextmanager
    def _between_other_calls(self) -> Iterator[None]:
        other = self.case.alongside
        if other is None:
            yield
            return
        arrays = [to_device(x, self.device) for x in other.tensors.values()]
        call_op(other, arrays, self.device)
        yield
        call_op(other, arrays, self.device)

    @contextmanager
    def _on_its_stream(self) -> Iterator[None]:
        if not self.case.on_stream:
            yield
            return
        with suppress(Exception):
            source, target = (to_device(np.zeros(_BUSY_BYTES, np.uint8), self.device) for _ in "st")
            for _ in range(_BUSY_COPIES):
                copy(source, target)
        source = target = None
        try:
            with use_stream(Stream(self.device)):
                yield
        finally:
            with suppress(Exception):
                synchronize(self.device)


class _Tensor:
    """A tensor on a device. If only its Spec is given, all of its bytes are `fill`."""

    def __init__(
        self, tensor: Array | Spec, fill: int, layout: Arrangement, device: Device, padded: bool
    ) -> None:
        self._room = room = guarded(tensor, fill, layout, on_device=True)
        if not isinstance(tensor, Spec):
            room.array[...] = tensor
        shape, dtype = room.array.shape, room.array.dtype
        # Many drivers give an empty buffer one byte, which a right kernel may copy along.
        padded = padded and room.array.size > 0
        if layout != CONTIGUOUS:
            self._on_host = room.memory
        else:
            self._on_host = room.memory[room.offset :] if padded else room.array
        self.array = self._buffer = to_device(self._on_host, device)
        if layout != CONTIGUOUS:
            self.array = as_strided(self._buffer, shape, room.array.strides, room.offset, dtype)
        elif padded:
            self.array = DeviceArray(self._buffer.allocation, Layout(shape, dtype))
            self.array.whole = True  # So the kernel gets this buffer, and not a copy.

    def holding(self, values: Array) -> "_Tensor":
        self._room.array[...] = values
        copy(self._on_host, self._buffer)
        return self

    def has_changed(self) -> bool:
        return not same_bits(to_host(self._buffer), self._on_host)

    def result(self, name: str) -> Array:
        self._on_host[...] = to_host(self._buffer)
        if self._room.trespassed():
            raise overrun(name)
        return self._room.array
