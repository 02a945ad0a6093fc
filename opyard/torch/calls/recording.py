"""Recording the opyard calls that an ATen call amounts to, without running any.

Lowerings and PyTorch's decompositions run on stand-ins: tensors on a reserved device index that
have a shape, strides and a dtype, but no values. Their views are PyTorch's own. A stand-in's
storage has the attribute `slot`, its number in the program that is being recorded.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

import opyard as oy

from ..memory.dtypes import TO_TORCH, as_ndarray, numpy_dtype
from ..memory.layouts import dense_strides, extent
from ..memory.places import DEVICE_TYPE, RECORDING_INDEX, Place
from ..memory.tensors import new_tensor, window_of
from ..private import reinterpret
from .program import Operand, Step


class Unsupported(Exception):
    """The call may well be right, but this route can't take it. The message says why."""


class WrongCall(ValueError):
    """PyTorch is expected to refuse the call. Its CPU kernel is then asked for the error."""


class NeedsValues(BaseException):
    """What the call does depends on more than its signature, so it can't be recorded.

    It isn't an Exception, so that no handler in a decomposition takes it for a fault.
    """


class Recording:
    def __init__(self, *, probing: bool = False) -> None:
        self.place = Place("", torch.device(DEVICE_TYPE, RECORDING_INDEX))
        # While probing, only the shapes of results are wanted, and `out=` overloads do nothing.
        self.probing = probing
        self.steps: list[Step] = []
        self.slot_count = 0
        # The slots of the call's own tensors, and those that hold a constant, with its key.
        self.inputs: set[int] = set()
        self.constants: dict[int, Any] = {}

    def empty(
        self, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype, nbytes: int = -1
    ) -> torch.Tensor:
        """A stand-in with a storage of its own. Memory is set aside when a step first uses it."""
        nbytes = extent(shape, strides) * dtype.itemsize if nbytes < 0 else nbytes
        tensor = new_tensor(self.place, None, nbytes, tuple(shape), tuple(strides), dtype)
        tensor.untyped_storage().slot = self.slot_count
        self.slot_count += 1
        return tensor

    def input_like(self, tensor: torch.Tensor, sharing: torch.Tensor | None) -> torch.Tensor:
        """A stand-in for one of the call's tensors, on the storage of another one or a new one."""
        base = self.empty((), (), tensor.dtype, tensor.untyped_storage().nbytes())
        self.inputs.add(slot_of(base))
        if sharing is not None:
            base.set_(sharing.untyped_storage(), 0, (0,), (1,))
        return reinterpret(base, tuple(tensor.shape), tensor.stride(), tensor.storage_offset())

    def is_allocated(self, slot: int) -> bool:
        given = slot in self.inputs or slot in self.constants
        return given or any(slot in step.results for step in reversed(self.steps))

    def allocate(self, tensor: torch.Tensor) -> None:
        """Make sure that the stand-in's slot holds an array from here on."""
        if not self.is_allocated(slot_of(tensor)):
            size = tensor.untyped_storage().nbytes() // tensor.itemsize
            attrs = {"shape": (size,), "dtype": numpy_dtype(tensor.dtype)}
            self.steps.append(Step(oy.empty, attrs=attrs, results=(slot_of(tensor),)))

    def operand(self, tensor: torch.Tensor | None) -> Operand | None:
        if tensor is None:
            return None
        if tensor.is_cpu:
            tensor = constant(tensor)
        self.allocate(tensor)
        return Operand(slot_of(tensor), window_of(tensor), _is_whole(tensor))


_current: ContextVar[Recording] = ContextVar("opyard.torch recording")


def current() -> Recording:
    here = _current.get(None)
    if here is None:
        raise Unsupported("its lowering would have to read values")
    return here


@contextmanager
def recording(*, probing: bool = False) -> Iterator[Recording]:
    new = Recording(probing=probing)
    token = _current.set(new)
    try:
        yield new
    finally:
        _current.reset(token)


def is_recording(device: torch.device) -> bool:
    """Whether a device is that of stand-ins."""
    here = _current.get(None)
    return here is not None and device == here.place.torch_device


def slot_of(tensor: torch.Tensor) -> int:
    slot: int = tensor.untyped_storage().slot
    return slot


def constant(value: torch.Tensor) -> torch.Tensor:
    """A stand-in for a 0-d host tensor, which is uploaded once. It must never be written to."""
    if value.dim():
        raise NeedsValues
    here, array = current(), as_ndarray(value)
    tensor = here.empty((), (), value.dtype)
    here.constants[slot_of(tensor)] = array.dtype, array.tobytes()
    return tensor


def run(op: Any, /, *tensors: Any, out: torch.Tensor | None = None, **attrs: Any) -> Any:
    """Record a call of an opyard op, and return stand-ins for its results.

    An op that takes a list of tensors is given that list alone.
    """
    here = current()
    inferred = _infer(op, tensors, attrs)
    specs = inferred if isinstance(inferred, tuple) else (inferred,)
    results = [out] if out is not None else [_dense(spec) for spec in specs]
    if any(spec.size for spec in specs):
        listed = bool(tensors) and isinstance(tensors[0], list)
        operands = tuple(map(here.operand, tensors[0] if listed else tensors))
        if out is None or (_is_whole(out) and not here.is_allocated(slot_of(out))):
            step = Step(op, operands, attrs, tuple(map(slot_of, results)), listed=listed)
        else:
            step = Step(op, operands, attrs, out=here.operand(out), listed=listed)
        here.steps.append(step)
    return tuple(results) if isinstance(inferred, tuple) else results[0]


def run_in_place(op: Any, /, *tensors: torch.Tensor, **attrs: Any) -> None:
    """Record a call of an opyard op that changes its tensors."""
    _infer(op, tensors, attrs)
    if all(x.numel() for x in tensors):
        run_function(op, *tensors, **attrs)


def run_function(function: Callable[..., Any], /, *tensors: torch.Tensor, **attrs: Any) -> None:
    """Record a call of `function(*arrays, device=..., **attrs)`, whose result is dropped."""
    here = current()
    here.steps.append(Step(function, tuple(map(here.operand, tensors)), attrs))


def _infer(op: Any, tensors: Sequence[Any], attrs: dict[str, Any]) -> Any:
    return oy.infer(op, *map(_spec, tensors), **attrs)


def _spec(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_spec, value))
    if value is None:
        return None
    spec = oy.Spec(value.shape, numpy_dtype(value.dtype))
    if TO_TORCH[spec.dtype] != value.dtype:
        raise Unsupported(f"opyard has no dtype like {value.dtype}")
    return spec


def _dense(spec: oy.Spec) -> torch.Tensor:
    return current().empty(spec.shape, dense_strides(spec.shape), TO_TORCH[spec.dtype])


def _is_whole(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes())
