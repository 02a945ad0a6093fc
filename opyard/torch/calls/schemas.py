"""What an ATen overload's schema says about a call."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from ..private import Overload, schema_of, takes_numbers_as_tensors

# These ops update their running statistics although their schemas don't say so.
_UNDECLARED_WRITES = {"aten::native_batch_norm", "aten::batch_norm_update_stats"}


def name_of(op: Overload) -> str:
    """The op's name without that of its overload, such as "aten::add"."""
    return str(schema_of(op).name)


@cache
def written_names(op: Overload) -> tuple[str, ...]:
    """The parameters whose tensors the op may change."""
    if name_of(op) in _UNDECLARED_WRITES and not out_names(op):
        return "running_mean", "running_var"
    return tuple(p.name for p in schema_of(op).arguments if p.alias_info and p.alias_info.is_write)


@cache
def out_names(op: Overload) -> tuple[str, ...]:
    return tuple(p.name for p in schema_of(op).arguments if p.is_out)


def written_tensors(op: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    if not written_names(op):
        return []
    named = dict(zip(_parameter_names(op), args, strict=False)) | kwargs
    return tensors_in([named.get(name) for name in written_names(op)], {})


@cache
def _parameter_names(op: Overload) -> list[str]:
    return [p.name for p in schema_of(op).arguments]


def tensors_in(args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """The tensors among a call's arguments and in its lists, in order."""
    groups = [x if isinstance(x, list | tuple) else (x,) for x in (*args, *kwargs.values())]
    return [x for group in groups for x in group if isinstance(x, torch.Tensor)]


def map_arguments(
    function: Callable[[Any], Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments with a function applied to each, or to each item of one that is a list."""

    def apply(value: Any) -> Any:
        return list(map(function, value)) if isinstance(value, list) else function(value)

    return list(map(apply, args)), {name: apply(value) for name, value in kwargs.items()}


def is_random(op: Overload) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags


@cache
def functional_twin(op: Overload) -> Overload | None:
    """The overload that returns what an in-place or `out=` overload writes."""
    if not schema_of(op).is_mutable or op.namespace != "aten":
        return None
    name = op.overloadpacket.__name__
    name = "__" + name[3:] if name.startswith("__i") else name.removesuffix("_")
    packet = getattr(torch.ops.aten, name, None)
    twins = [getattr(packet, each) for each in packet.overloads()] if packet else []
    matches = (
        twin
        for twin in twins
        if not schema_of(twin).is_mutable
        and _inputs(twin) == _inputs(op)
        and len(schema_of(twin).returns) == len(written_names(op))
    )
    return next(matches, None)


def _inputs(op: Overload) -> list[tuple[str, str]]:
    return [(p.name, str(p.type)) for p in schema_of(op).arguments if not p.is_out]


def with_numbers_wrapped(op: Overload, args: Sequence[Any]) -> Sequence[Any]:
    """The arguments in a form that the op takes back.

    A Python kernel is given a number where its caller passed one for a tensor, but few ops accept
    that from Python.
    """
    numbers = [k for k in _tensor_positions(op) if isinstance(args[k], int | float | complex)]
    if not numbers or takes_numbers_as_tensors(op):
        return args
    tensor = [x for x in args if isinstance(x, torch.Tensor)][-1]
    return [
        number_as_tensor(x, torch.result_type(tensor, x)) if k in numbers else x
        for k, x in enumerate(args)
    ]


@cache
def _tensor_positions(op: Overload) -> list[int]:
    parameters = enumerate(schema_of(op).arguments)
    return [k for k, p in parameters if str(p.type) == "Tensor" and not p.kwarg_only]


def number_as_tensor(number: complex, dtype: torch.dtype) -> torch.Tensor:
    """A number as a host tensor, converted as an operand of arithmetic is: without a check."""
    widest = {float: torch.float64, complex: torch.complex128}.get(type(number))
    return torch.tensor(number, dtype=widest, device="cpu").to(dtype)
