"""What an ATen overload's schema says about a call."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from ..private import Overload, schema_of, takes_numbers_as_tensors, tree_leaves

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
    named = dict(zip([p.name for p in schema_of(op).arguments], args, strict=False)) | kwargs
    leaves = tree_leaves([named.get(name) for name in written_names(op)])
    return [x for x in leaves if x is not None]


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
    numbers = [
        k
        for k, (value, parameter) in enumerate(zip(args, schema_of(op).arguments, strict=False))
        if isinstance(value, int | float | complex) and str(parameter.type) == "Tensor"
    ]
    if not numbers or takes_numbers_as_tensors(op):
        return args
    tensor = [x for x in args if isinstance(x, torch.Tensor)][-1]
    return [
        number_as_tensor(x, torch.result_type(tensor, x)) if k in numbers else x
        for k, x in enumerate(args)
    ]


def number_as_tensor(number: complex, dtype: torch.dtype) -> torch.Tensor:
    """A number as a host tensor, converted as an operand of arithmetic is: without a check."""
    widest = {float: torch.float64, complex: torch.complex128}.get(type(number))
    return torch.tensor(number, dtype=widest, device="cpu").to(dtype)
