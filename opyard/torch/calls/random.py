"""Random numbers: PyTorch draws them on the host, so that a run can be compared with the CPU's."""

from typing import Any

import torch

from ..memory.places import place_at
from ..memory.transfers import upload_into
from ..private import Kernel, Overload, plain_dispatch
from .handler import device_of_call
from .host import run_on_host
from .recording import NeedsValues, is_recording
from .schemas import is_random, name_of, out_names, written_names

# These use random numbers on the way to something else.
_NOT_SAMPLERS = ("dropout", "attention", "sdp", "rrelu")


def is_sampler(op: Overload) -> bool:
    return is_random(op) and not any(word in name_of(op) for word in _NOT_SAMPLERS)


def make_sampler(op: Overload) -> Kernel:
    fills_self = bool(written_names(op)) and not out_names(op)

    def sampler(*args: Any, **kwargs: Any) -> Any:
        device = device_of_call(op, args, kwargs)
        if is_recording(device):
            raise NeedsValues
        if not fills_self or any(isinstance(x, torch.Tensor) for x in args[1:]):
            return run_on_host(op, place_at(device), args, kwargs)
        # The old values aren't needed. The strides are, since they set the order of the draws.
        target, *parameters = args
        with plain_dispatch():
            values = torch.empty_strided(target.shape, target.stride(), dtype=target.dtype)
            upload_into(target, op(values, *parameters, **kwargs))
        return target

    return sampler
