"""The kernel that PyTorch calls: it describes the arguments, finds their plan, and runs it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, get_default_dtype

from ..memory.places import DEVICE_TYPE, place_at
from ..memory.tensors import on_device
from ..private import Kernel, Overload
from .plans import Plan, make_plan
from .recording import is_recording
from .routes import record
from .schemas import name_of, tensors_in, written_names, written_tensors

_PLANS_PER_OP = 2048
_TENSOR_TYPES = frozenset({Tensor, torch.nn.Parameter})
_PLAIN_TYPES = frozenset({type(None), str, torch.dtype, torch.device, torch.layout})


def make_kernel(op: Overload) -> Kernel:
    """The op's kernel for the device. Every line of it shows in the time of a model."""
    plans: dict[tuple[Any, ...], Plan] = {}

    def kernel(*args: Any, **kwargs: Any) -> Any:
        signature: list[Any] = [get_default_dtype()]
        tensors: list[Tensor] = []
        _describe(args, signature, tensors)
        if kwargs:
            signature += kwargs
            _describe(kwargs.values(), signature, tensors)
        if writes:
            _describe_storages(tensors, signature)
        key = tuple(signature)
        plan = plans.get(key)
        if plan is None:
            device = device_of_call(op, args, kwargs)
            if is_recording(device):
                return record(op, args, kwargs)
            plan = make_plan(op, place_at(device), args, kwargs)
            if len(plans) >= _PLANS_PER_OP:
                with suppress(KeyError, RuntimeError):  # another thread is changing the plans
                    del plans[next(iter(plans))]
            plans[key] = plan
        return plan(tensors, args, kwargs)

    writes = bool(written_names(op))
    return kernel


def _describe(values: Iterable[Any], signature: list[Any], tensors: list[Tensor]) -> None:
    """Add all that a plan may depend on to the signature, and collect the device's tensors."""
    for x in values:
        kind = type(x)
        if kind in _PLAIN_TYPES:
            signature.append(x)
        elif kind in _TENSOR_TYPES or isinstance(x, Tensor):
            if x.is_cpu:
                signature += x.dtype, x.shape, x.dim() or repr(x.item())
            else:
                signature += x.device, x.dtype, x.shape, x.stride(), x.storage_offset()
                tensors.append(x)
        elif kind is list:
            signature += list, len(x)
            _describe(x, signature, tensors)
        else:
            # 1, 1.0 and True are equal, and so are 0.0 and -0.0. NaN equals nothing.
            signature += kind, x if kind is int or (x and x == x) else repr(x)


def _describe_storages(tensors: list[Tensor], signature: list[Any]) -> None:
    """A write also depends on which tensors share a storage, and on whether it fills one."""
    numbers: dict[int, int] = {}
    for x in tensors:
        storage = x.untyped_storage()
        signature += numbers.setdefault(id(storage), len(numbers)), storage.nbytes()


def device_of_call(op: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> torch.device:
    """The one device that a call's tensors are on. A 0-d host tensor counts as a number."""
    tensors = tensors_in(args, kwargs)
    device = next((x.device for x in tensors if on_device(x)), None)
    if device is None:
        return torch.device(DEVICE_TYPE, kwargs["device"].index or 0)
    written = written_tensors(op, args, kwargs)
    for x in tensors:
        is_number = x.is_cpu and not x.dim() and not any(x is each for each in written)
        if x.device != device and not is_number:
            raise RuntimeError(
                "Expected all tensors to be on the same device, but found at least two devices, "
                f"{device} and {x.device}! (in {name_of(op)})"
            )
    return device
