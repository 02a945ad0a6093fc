"""Which of an op's arguments a kernel's function takes, and how to hand them over."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..core.errors import RegistrationError, nearest
from ..op.inference import Call
from ..op.schema import OpSchema


@dataclass(frozen=True)
class KernelSignature:
    """`tensors` are the op's names for the tensors taken; the first `positional` go by position."""

    tensors: tuple[str, ...]
    positional: int
    attrs: tuple[str, ...]
    fills_out: bool


def read_signature(schema: OpSchema, function: Callable[..., Any]) -> KernelSignature:
    """Match a function's parameters to the op's. Leading tensors may have any names."""
    parameters = inspect.signature(function).parameters
    kinds = {p.kind for p in parameters.values()}
    slots = _tensor_slots(schema, parameters)
    takes_any = inspect.Parameter.VAR_POSITIONAL in kinds
    positional = len(schema.tensors) if takes_any else len(slots)
    if positional < schema.required_tensors:
        names = ", ".join(schema.tensors[: schema.required_tensors])
        raise RegistrationError(f"{schema.name}: the kernel must begin with the tensors ({names})")
    leading = list(schema.tensors[: len(slots)])
    if slots != leading and set(slots) == set(leading):
        raise RegistrationError(
            f"{schema.name}: the kernel must take its tensors in the order ({', '.join(leading)})"
        )
    if schema.in_place and "out" in parameters:
        raise RegistrationError(f"{schema.name}: the op works in place, so its kernel has no out")
    by_keyword = [name for name in schema.tensors[positional:] if name in parameters]
    supplied = {*slots, *by_keyword, *schema.attrs, "out"}
    for name, p in parameters.items():
        variadic = p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        if name not in supplied and p.default is p.empty and not variadic:
            hint = nearest(name, [*schema.attrs, *schema.tensors, "out"])
            raise RegistrationError(f"{schema.name}: the op has no argument {name!r}.{hint}")
        if p.kind is p.POSITIONAL_ONLY and name in supplied and name not in slots:
            raise RegistrationError(f"{schema.name}: the kernel must take {name!r} by keyword")
    all_attrs = inspect.Parameter.VAR_KEYWORD in kinds
    return KernelSignature(
        tensors=(*schema.tensors[:positional], *by_keyword),
        positional=positional,
        attrs=tuple(name for name in schema.attrs if all_attrs or name in parameters),
        fills_out="out" in parameters,
    )


def _tensor_slots(schema: OpSchema, parameters: Mapping[str, inspect.Parameter]) -> list[str]:
    """The leading parameters that take tensors by position."""
    slots: list[str] = []
    for tensor, p in zip(schema.tensors, parameters.values(), strict=False):
        by_position = p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        if not by_position or p.name in schema.attrs or p.name == "out":
            break
        optional = len(slots) >= schema.required_tensors
        # `def kernel(x, scale, cache={})` does not claim to honour an optional tensor.
        if optional and p.name != tensor and (p.name in schema.tensors or p.default is not p.empty):
            break
        slots.append(p.name)
    return slots


def read_supports(schema: OpSchema, function: Any) -> KernelSignature:
    """Match the parameters of a `supports` function, which takes only what it wants to see."""
    if not callable(function):
        raise TypeError(f"{schema.name}: supports must be a function, not {function!r}")
    signature = inspect.signature(function)
    kinds = {name: p.kind for name, p in signature.parameters.items()}
    leading: list[str] = []
    for tensor, (name, kind) in zip(schema.tensors, kinds.items(), strict=False):
        is_another = name != tensor and name in (*schema.tensors, *schema.attrs)
        if is_another or kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            break
        leading.append(tensor)
    if inspect.Parameter.VAR_POSITIONAL in kinds.values():
        leading = list(schema.tensors)
    by_keyword = [name for name in schema.tensors[len(leading) :] if name in kinds]
    all_attrs = inspect.Parameter.VAR_KEYWORD in kinds.values()
    attrs = tuple(name for name in schema.attrs if all_attrs or name in kinds)
    try:
        signature.bind(*leading, **dict.fromkeys([*by_keyword, *attrs]))
    except TypeError as error:
        raise RegistrationError(
            f"{schema.name}: supports must take the Specs of ({', '.join(schema.tensors)}), and "
            f"then attributes by name ({error})"
        ) from None
    return KernelSignature((*leading, *by_keyword), len(leading), attrs, fills_out=False)


def bind(signature: KernelSignature, function: Any, call: Call) -> Callable[..., Any]:
    """The function with its attributes filled in, taking the tensors that are present."""
    attrs = {name: call.attrs[name] for name in signature.attrs}
    bound: Callable[..., Any] = partial(function, **attrs) if attrs else function
    count, names = signature.positional, call.schema.tensors
    if tuple(call.inputs) == signature.tensors[:count] == signature.tensors:
        return bound

    def with_absent_tensors(*tensors: Any, **out: Any) -> Any:
        values = call.spread(tensors)
        keywords = {name: values[names.index(name)] for name in signature.tensors[count:]}
        return bound(*values[:count], **keywords, **out)

    return with_absent_tensors
