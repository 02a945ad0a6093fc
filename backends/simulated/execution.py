"""Runs one launch, and finds out whether the kernel kept to its operands."""

from collections.abc import Sequence

import numpy as np

from ...registry import Array, Launch, Operand
from .delegation import HostOp
from .memory import LONGEST_GUARD, Storage
from .reports import LaunchError

# Poisoning more would take as long as the host's kernel does, and it is tails that go unwritten.
_HOST_OP_POISON_BYTES = 1 << 16
# Flipping these bits of the poison gives the fills for further runs. From 0xFF they are huge
# floats, which survive `out += x` as NaN does.
_OTHER_POISONS = (0x80, 0x01, 0x81)


def execute(launch: Launch, poison: int) -> None:
    if isinstance(launch.fill, HostOp):
        _run_host_op(launch, poison)
    else:
        _run_own_kernel(launch, poison)


def _run_host_op(launch: Launch, poison: int) -> None:
    """The host's kernels check values themselves, and are trusted with the buffers."""
    inputs = [operand.buffer.for_reading() for operand in launch.inputs]
    outputs = [operand.buffer.for_writing() for operand in launch.outputs]
    for storage in outputs:
        storage.data[-_HOST_OP_POISON_BYTES:] = poison
    _run(launch, inputs, outputs)


def _run_own_kernel(launch: Launch, poison: int) -> None:
    if launch.check:
        launch.check(*[x.buffer.for_reading().view(x.spec, writable=False) for x in launch.inputs])
    results = _run_on_copies(launch, poison)
    # Any fill may be a right answer too. An unwritten element is one that follows every fill.
    suspects = [_holding(poison, *pair) for pair in zip(results, launch.outputs, strict=True)]
    for other in (poison ^ bits for bits in _OTHER_POISONS):
        if any(mask.any() for mask in suspects):
            again = _run_on_copies(launch, other)
            for mask, data, operand in zip(suspects, again, launch.outputs, strict=True):
                mask &= _holding(other, data, operand)
    for mask, operand in zip(suspects, launch.outputs, strict=True):
        if mask.any():
            first = [int(i) for i in np.unravel_index(mask.argmax(), operand.spec.shape)]
            raise LaunchError(
                f"the kernel left {mask.sum():,} of {mask.size:,} elements unwritten, or took them "
                f"for zeros, from index {first} of {_describe(operand)}"
            )
    for data, operand in zip(results, launch.outputs, strict=True):
        operand.buffer.for_writing().data[:] = data


def _run_on_copies(launch: Launch, poison: int) -> list[Array]:
    """The bytes of each output. A view that the kernel keeps holds only junk afterwards."""
    inputs = [Storage(operand.spec.nbytes, LONGEST_GUARD) for operand in launch.inputs]
    outputs = [Storage(operand.spec.nbytes, LONGEST_GUARD) for operand in launch.outputs]
    for storage, operand in zip(inputs, launch.inputs, strict=True):
        storage.data[:] = operand.buffer.for_reading().data
    for storage in outputs:
        storage.data.fill(poison)
    _run(launch, inputs, outputs)
    for storage, operand in zip(inputs, launch.inputs, strict=True):
        if not np.array_equal(storage.data, operand.buffer.for_reading().data):
            raise LaunchError(f"the kernel changed its input {_describe(operand)}")
    results = [storage.data.copy() for storage in outputs]
    for storage in (*inputs, *outputs):
        storage.data.fill(poison)
    return results


def _run(launch: Launch, inputs: Sequence[Storage], outputs: Sequence[Storage]) -> None:
    pairs = list(zip((*inputs, *outputs), (*launch.inputs, *launch.outputs), strict=True))
    launch.fill(*[storage.view(x.spec, writable=storage in outputs) for storage, x in pairs])
    for storage, operand in pairs:
        if where := storage.trespass():
            storage.set_guards()  # or the next launch would be blamed too
            raise LaunchError(f"an overrun: the kernel wrote {where} of {_describe(operand)}")


def _holding(poison: int, data: Array, operand: Operand) -> Array:
    """For each element, whether all of its bytes are the poison."""
    width = operand.spec.dtype.itemsize
    mask: Array = data[::width] == poison
    for offset in range(1, width):
        mask &= data[offset::width] == poison
    return mask


def _describe(operand: Operand) -> str:
    return f"{operand.name}, {operand.spec} in {operand.buffer}"
