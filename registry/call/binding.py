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
    return f"the {kernel.backend} kernel at {kernel.source}" if kernel else "its decomposition"


def returns_results(call: Call, kernel: Kernel) -> bool:
    return not (kernel.staged or kernel.signature.fills_out or call.schema.in_place)


def filler(call: Call, kernel: Kernel) -> Fill:
    """Any kind of kernel as a function that fills contiguous outputs."""
    function, count = bind(kernel.signature, kernel.function, call), len(call.inputs)
    if kernel.staged:
        specs = {"out": call.pack(call.outputs)} if kernel.signature.fills_out else {}
        function = function(*call.inputs.values(), **specs)
    if call.schema.in_place:
        return _checking_first_run(call, kernel, _changing_outputs(call, function))
    if kernel.staged:
        return function

    def pass_out(*arrays: Any) -> Any:
        return function(*arrays[:count], out=call.pack(arrays[count:]))

    def copy_results(*arrays: Array) -> None:
        store(checked_results(call, function(*arrays[:count]), author), arrays[count:])

    author = author_of(kernel)
    fills_out = kernel.signature.fills_out
    return _checking_first_run(call, kernel, pass_out) if fills_out else copy_results


def _changing_outputs(call: Call, function: Callable[..., Any]) -> Fill:
    """Hand an in-place kernel its tensors in the op's order."""
    positions = range(len(call.inputs))
    given = [k for k in positions if k not in call.changed] + call.changed
    order = [given.index(k) for k in positions]
    return lambda *arrays: function(*[arrays[k] for k in order])


def _checking_first_run(call: Call, kernel: Kernel, fill: Fill) -> Fill:
    """Later runs are not checked, so that they cost no more."""
    is_checked = False

    def run(*arrays: Any) -> None:
        nonlocal is_checked
        result = fill(*arrays)
        if not is_checked:
            require_filled(call, result, arrays[-len(call.outputs) :], author_of(kernel))
            is_checked = True

    return run


def decomposed(call: Call, device: Device) -> Callable[..., Any]:
    """The op's decomposition, taking the tensors that are present and keeping to one device."""
    decomposition = partial(decompositions[call.schema.full_name], **call.attrs)
    scope = interned_scope(device)
    return lambda *tensors: run_in(scope, decomposition, *call.spread(tensors))
