"""Deciding once, for a signature, how its calls run: replayed, op by op, or on the host."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch

import opyard as oy

from ..memory.errors import for_torch
from ..memory.places import DEVICE_TYPE, Place
from ..memory.tensors import new_tensor, on_device
from ..private import Overload, plain_dispatch
from .host import fall_back, raise_if_wrong
from .program import Arrays, compile_steps
from .recording import NeedsValues, Recording, Unsupported, WrongCall, recording, slot_of
from .routes import record, routes
from .schemas import map_arguments, written_names

Tensors: TypeAlias = Sequence[torch.Tensor]
# It takes the call's tensors on the device, in order, and then all of its arguments.
Plan: TypeAlias = Callable[[Tensors, Sequence[Any], dict[str, Any]], Any]


@oy.default_float_mode()
def make_plan(op: Overload, place: Place, args: Sequence[Any], kwargs: dict[str, Any]) -> Plan:
    """The plan for calls like this one. Raises PyTorch's error if the call is wrong."""
    try:
        with plain_dispatch(), recording() as here:
            inputs, (fake_args, fake_kwargs) = _stand_ins(op, here, args, kwargs)
            before = list(map(_metadata, inputs))
            results = record(op, fake_args, fake_kwargs)
            if list(map(_metadata, inputs)) != before:
                raise NeedsValues
            return _replaying(op, place, here, inputs, results)
    except NeedsValues:
        return partial(_run_directly, op, place)
    except Unsupported as error:
        reason, suspect = str(error), False
    except Exception as error:
        reason, suspect = _refusal(error), True
    if suspect:
        raise_if_wrong(op, args, kwargs)
    return lambda _, args, kwargs: fall_back(op, place, reason, args, kwargs)


def _refusal(error: Exception) -> str:
    return f"its lowering or decomposition refuses the call ({error})".partition("\n")[0]


def _stand_ins(
    op: Overload, here: Recording, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], Any]:
    """A stand-in for each tensor on the device, and the arguments with them put in.

    Only where the op writes does it matter which tensors share a storage.
    """
    inputs: list[torch.Tensor] = []
    by_storage: dict[int, torch.Tensor] = {}

    def replace(value: Any) -> Any:
        if isinstance(value, torch.device) and value.type == DEVICE_TYPE:
            return here.place.torch_device
        if not on_device(value):
            return value
        storage = id(value.untyped_storage())
        inputs.append(here.input_like(value, by_storage.get(storage)))
        if written_names(op):
            by_storage.setdefault(storage, inputs[-1])
        return inputs[-1]

    return inputs, map_arguments(replace, args, kwargs)


def _metadata(tensor: torch.Tensor) -> tuple[Any, ...]:
    return slot_of(tensor), tensor.shape, tensor.stride(), tensor.storage_offset()


def _replaying(op: Overload, place: Place, here: Recording, inputs: Tensors, results: Any) -> Plan:
    kept = set(here.inputs)

    def maker(result: Any) -> Callable[[Arrays, Tensors], Any]:
        """A function that makes the real result from the slots and the call's tensors."""
        if isinstance(result, tuple | list):
            kind, parts = type(result), list(map(maker, result))
            return lambda arrays, tensors: kind([part(arrays, tensors) for part in parts])
        if not isinstance(result, torch.Tensor):
            return lambda arrays, tensors: result
        slot = slot_of(result)
        if slot in here.inputs:
            position = next(k for k, x in enumerate(inputs) if x is result)
            return lambda arrays, tensors: tensors[position]
        here.allocate(result)
        kept.add(slot)
        nbytes, dtype = result.untyped_storage().nbytes(), result.dtype
        shape, strides = tuple(result.shape), result.stride()
        return lambda arrays, _: new_tensor(place, arrays[slot], nbytes, shape, strides, dtype)

    make_results = maker(results)
    actions, replaced = compile_steps(here.steps, place, kept, here.constants)
    replaced_inputs = tuple(replaced & here.inputs)
    spare_slots = [None] * (here.slot_count - len(inputs))

    def replay(tensors: Tensors, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arrays = [x.untyped_storage().array for x in tensors]
        arrays += spare_slots
        try:
            for action in actions:
                action(arrays)
        except WrongCall:
            pass
        except BaseException as error:
            arrays.clear()  # The traceback would keep the temporaries allocated.
            if isinstance(error, oy.OutOfMemoryError):
                raise for_torch(error) from None
            raise
        else:
            for slot in replaced_inputs:
                tensors[slot].untyped_storage().array = arrays[slot]
            return make_results(arrays, tensors)
        return _refused(op, place, "its lowering refuses these values", args, kwargs)

    return replay


def _run_directly(
    op: Overload, place: Place, _: Tensors, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Run a lowering or a decomposition on the real tensors, so that it can read their values."""
    reason = ""
    for route in routes(op):
        try:
            with plain_dispatch():
                return route(*args, **kwargs)
        except Unsupported as error:
            reason = str(error)
        except WrongCall as error:
            reason = _refusal(error)
            break
    return _refused(op, place, reason, args, kwargs)


def _refused(
    op: Overload, place: Place, reason: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    raise_if_wrong(op, args, kwargs)
    return fall_back(op, place, reason, args, kwargs)
