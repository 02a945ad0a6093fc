"""A kernel or a decomposition as a function of a call's arrays, with its attributes bound."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from ..core.spec import Array
from ..device.devices import Device
from ..device.scope import interned_scope, run_in
from ..kernel.kernel import Kernel
from ..kernel.signature import bind
from ..op.hooks import decompositions
from ..op.inference import Call
from .outputs import checked_results, require_filled, store

# It takes the inputs and then the outputs, all by position. A tensor that the op changes in place
# is only among the outputs.
Fill: TypeAlias = Callable[..., object]


def author_of(kernel: Kernel | None) -> str:
    """Whom an error names."""
    return f"the {kernel.label} kernel at {kernel.source}" if kernel else "its decomposition"


def returns_results(call: Call, kernel: Kernel) -> bool:
    return not (kernel.staged or kernel.signature.fills_out or call.schema.in_place)


def filler(call: Call, kernel: Kernel) -> Fill:
    """Any kind of kernel as a function that fills contiguous outputs."""
    function, count = bind(kernel.signature, kernel.function, call), len(call.inputs)
    if kernel.staged:
        specs = {"out": call.pack(call.outputs)} if kernel.signature.fills_out else {}
        function = function(*call.inputs.values(), **specs)
    if call.schema.in_place:
        return _changing_outputs(call, kernel, function)
    if kernel.staged:
        return function
    if kernel.signature.fills_out:
        return _passing_out(call, kernel, function)
    author = author_of(kernel)

    def copy_results(*arrays: Array) -> None:
        store(checked_results(call, function(*arrays[:count]), author), arrays[count:])

    return copy_results


def _passing_out(call: Call, kernel: Kernel, function: Callable[..., Any]) -> Fill:
    """Only the first run is checked, so that a kernel which also returns `out` costs no more."""
    count, several, is_checked = len(call.inputs), call.result_type is not None, False

    def fill(*arrays: Any) -> None:
        nonlocal is_checked
        result = function(*arrays[:count], out=call.pack(arrays[count:]) if several else arrays[-1])
        if not is_checked:
            require_filled(call, result, arrays[count:], author_of(kernel))
            is_checked = True

    return fill


def _changing_outputs(call: Call, kernel: Kernel, function: Callable[..., Any]) -> Fill:
    """Hand an in-place kernel its tensors in the op's order."""
    positions, changed = range(len(call.inputs)), call.changed
    given = [k for k in positions if k not in changed] + changed
    order = [given.index(k) for k in positions]

    def fill(*arrays: Any) -> None:
        if (result := function(*[arrays[k] for k in order])) is not None:
            require_filled(call, result, arrays[-len(changed) :], author_of(kernel))

    return fill


def decomposed(call: Call, device: Device) -> Callable[..., Any]:
    """The op's decomposition, taking the tensors that are present and keeping to one device."""
    decomposition = partial(decompositions[call.schema.full_name], **call.attrs)
    scope = interned_scope(device)
    return lambda *tensors: run_in(scope, decomposition, *call.spread(tensors))
