"""Whether a kernel takes a call, and if not, why."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.dtypes import dtype_name
from ..core.errors import RegistrationError
from ..op.inference import Call, infer
from ..op.schema import REQUIRED, Attrs
from .kernel import Kernel
from .signature import bind, read_supports


@dataclass(frozen=True)
class Refusal:
    """A candidate that was passed over: a kernel's label or "decomposition", and the reason."""

    candidate: str
    reason: str


def reason_to_decline(kernel: Kernel, call: Call) -> str | None:
    """Why the kernel can't run this call; None if it can."""
    reason = _ignored_tensor(kernel, call) or _ignored_attribute(kernel, call)
    for name, allowed in kernel.limits.items():
        reason = reason or _outside_limit(call, name, allowed)
    if reason or kernel.supports is None:
        return reason
    supports = bind(read_supports(call.schema, kernel.supports), kernel.supports, call)
    answer = supports(*call.inputs.values())
    if answer is not None and not isinstance(answer, str):
        raise TypeError(
            f"{kernel.op}: supports= of the kernel at {kernel.source} must return None to accept "
            f"or a reason to decline, not {answer!r}"
        )
    return answer or None


def show(value: Any) -> str:
    """An attribute's value as a user would write it."""
    return dtype_name(value) if isinstance(value, np.dtype) else repr(value)


def _ignored_tensor(kernel: Kernel, call: Call) -> str | None:
    optional = call.schema.tensors[call.schema.required_tensors :]
    taken = kernel.signature.tensors
    ignored = [name for name in optional if name in call.inputs and name not in taken]
    return f"the kernel takes no {' or '.join(ignored)}" if ignored else None


def _ignored_attribute(kernel: Kernel, call: Call) -> str | None:
    named = kernel.signature.attrs
    if len(named) == len(call.attrs):
        return None
    defaults = {name: value for name, value in call.schema.attrs.items() if name not in named}
    if _means_the_same(call, defaults):
        return None
    # Attributes may imply one another, so blame those that matter alone before blaming them all.
    changed = [name for name in defaults if not _equal(call.attrs[name], defaults[name])]
    culprits = [name for name in changed if not _means_the_same(call, {name: defaults[name]})]
    settings = ", ".join(f"{name}={show(call.attrs[name])}" for name in culprits or changed)
    return f"the kernel does not implement {settings}"


def _outside_limit(call: Call, name: str, allowed: Collection[Any]) -> str | None:
    if name in call.attrs:
        value = call.attrs[name]
        if isinstance(allowed, range):
            inside = isinstance(value, int) and value in allowed
            return None if inside else f"{name}={show(value)} is outside the kernel's {allowed}"
        if any(_means_the_same(call, {name: choice}) for choice in allowed):
            return None
        choices = ", ".join(sorted(map(show, allowed)))
        return f"{name}={show(value)} is outside the kernel's limits ({choices})"
    outputs = dict(zip(call.output_names, call.outputs, strict=True))
    specs = {"out": call.outputs[0], **outputs, **call.inputs}
    if name not in specs and name not in call.schema.tensors:
        raise RegistrationError(f"{call.schema.name}: a kernel's limits name an unknown {name!r}")
    for tensor, spec in specs.items():
        # The limit on a list holds for each of its entries.
        if tensor.partition("[")[0] == name and spec.dtype not in allowed:
            choices = ", ".join(map(show, allowed))
            return f"{tensor} is {show(spec.dtype)}, outside the kernel's limits ({choices})"
    return None


def _means_the_same(call: Call, changes: Attrs) -> bool:
    """Whether the call with some attributes changed canonicalises to the same call."""
    if all(_equal(call.attrs[name], value) for name, value in changes.items()):
        return True
    if any(value is REQUIRED for value in changes.values()):
        return False
    try:
        other = infer(call.schema, call.tensors, {**call.attrs, **changes})
    except (TypeError, ValueError):
        return False
    return all(_equal(value, other.attrs[name]) for name, value in call.attrs.items())


def _equal(first: Any, second: Any) -> bool:
    # A dtype equals its name, and float64 even equals None.
    if isinstance(first, np.dtype) != isinstance(second, np.dtype):
        return False
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return first is second
    return first is second or bool(first == second)
