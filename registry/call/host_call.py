"""Plans for calls whose tensors are in host memory, with the common cases kept short."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core import acceleration
from ..core.acceleration import Fill, Plan
from ..core.spec import Array, Spec
from ..device.devices import Device
from ..device.scope import Scope, run_in
from ..kernel.kernel import Kernel
from ..kernel.signature import bind
from ..op.hooks import decompositions
from ..op.inference import Call, name_the_op
from ..tensor.allocation import allocator
from .outputs import checked_results, read_out, require_filled
from .selection import Selection


def host_plan(call: Call, selection: Selection) -> Plan:
    """The plan that checks a call's values and runs what was selected."""
    kernel = selection.kernel
    if kernel is None:
        plan = _decomposing_plan(call, decomposed(call, selection.device))
    elif kernel.staged or kernel.signature.fills_out:
        plan = _filling_plan(call, filler(call, kernel))
    else:
        function = bind(kernel.signature, kernel.function, call)
        plan = _returning_plan(call, function, _author(kernel))
    return _checking_values(call, plan) if call.checks else plan


def filler(call: Call, kernel: Kernel) -> Fill:
    """Any kind of kernel as a function that fills contiguous outputs."""
    function = bind(kernel.signature, kernel.function, call)
    count = len(call.inputs)
    if kernel.staged:
        specs = {"out": call.pack(call.outputs)} if kernel.signature.fills_out else {}
        prepared: Fill = function(*call.inputs.values(), **specs)
        return prepared
    if kernel.signature.fills_out:
        return _passing_out(call, function, _author(kernel))

    def copy_results(*arrays: Array) -> None:
        _copy(checked_results(call, function(*arrays[:count]), _author(kernel)), arrays[count:])

    return copy_results


def _passing_out(call: Call, kernel: Callable[..., Any], author: str) -> Fill:
    """The first run is checked, and then steps aside so that the later ones cost no more."""
    count = len(call.inputs)
    function: Callable[..., Any]

    def first_run(*tensors: Any, out: Any) -> None:
        nonlocal function
        require_filled(call, kernel(*tensors, out=out), call.unpack(out), author)
        function = kernel

    function = first_run
    return lambda *arrays: function(*arrays[:count], out=call.pack(arrays[count:]))


def decomposed(call: Call, device: Device) -> Callable[..., Any]:
    """The op's decomposition, taking the tensors that are present and keeping to one device."""
    decomposition, scope = partial(decompositions[call.schema.name], **call.attrs), Scope(device)

    def run(*tensors: Any) -> Any:
        return run_in(scope, decomposition, *call.spread(tensors))

    return run


def _author(kernel: Kernel) -> str:
    return f"the {kernel.backend} kernel at {kernel.source}"


def _decomposing_plan(call: Call, decomposition: Callable[..., Any]) -> Plan:
    """A decomposition may return a view of an input, or one array twice, and those are copied.

    It can't see values, so if it does neither on the first run, it never will.
    """
    author, may_share = "the decomposition", True

    def unshared(*tensors: Array) -> Any:
        nonlocal may_share
        if not may_share:
            return decomposition(*tensors)
        results = checked_results(call, decomposition(*tensors), author)
        shared = _overlaps(tensors, results)
        may_share = any(shared)
        return call.pack([x.copy() if copy else x for x, copy in zip(results, shared, strict=True)])

    return _returning_plan(call, unshared, author)


def _filling_plan(call: Call, fill: Fill) -> Plan:
    allocators = [allocator(spec) for spec in call.outputs]
    allocate, result_type = allocators[0], call.result_type

    def into(tensors: tuple[Array, ...], out: Any) -> Any:
        targets = read_out(call, out)
        if _can_fill_in_place(tensors, targets):
            fill(*tensors, *map(np.asarray, targets))
        else:
            results = [make() for make in allocators]
            fill(*tensors, *results)
            _copy(results, targets)
        return as_result(call, out)

    def one_output(tensors: tuple[Array, ...], out: Any) -> Any:
        if out is None:
            out = allocate()
        elif not _is_ready(out, call.outputs[0], tensors):
            return into(tensors, out)
        fill(*tensors, out)
        return out

    def several_outputs(tensors: tuple[Array, ...], out: Any) -> Any:
        if out is not None:
            return into(tensors, out)
        results = [make() for make in allocators]
        fill(*tensors, *results)
        return tuple.__new__(result_type, results)

    if result_type:
        return several_outputs
    accelerator = acceleration.offered
    return accelerator.fuse(fill, allocate, one_output) if accelerator else one_output


def _returning_plan(call: Call, function: Callable[..., Any], author: str) -> Plan:
    ndarray, dtype = np.ndarray, call.outputs[0].dtype
    shape = None if call.result_type else call.outputs[0].shape

    def plan(tensors: tuple[Array, ...], out: Any) -> Any:
        if out is None:
            result = function(*tensors)
            if type(result) is ndarray and result.shape == shape and result.dtype is dtype:
                return result
            return call.pack(checked_results(call, result, author))
        targets = read_out(call, out)
        results = checked_results(call, function(*tensors), author)
        # A result may be a view of an input, which an earlier target could overwrite.
        _copy([each.copy() for each in results] if len(results) > 1 else results, targets)
        return as_result(call, out)

    return plan


def _checking_values(call: Call, plan: Plan) -> Plan:
    positions = list(call.inputs)
    checks = [(positions.index(name), check) for name, check in call.checks.items()]

    def checked(tensors: tuple[Array, ...], out: Any) -> Any:
        try:
            for position, check in checks:
                check(tensors[position])
        except (TypeError, ValueError) as error:
            name_the_op(error, call.schema.name)
            raise
        return plan(tensors, out)

    return checked


def _is_ready(out: Any, spec: Spec, tensors: Sequence[Array]) -> bool:
    """Whether this is the usual `out`, which needs neither converting nor a copy."""
    if type(out) is not np.ndarray or out.dtype is not spec.dtype or out.shape != spec.shape:
        return False
    for tensor in tensors:
        if np.may_share_memory(out, tensor):
            return False
    return out.flags.carray


def _can_fill_in_place(tensors: Sequence[Array], targets: Sequence[Array]) -> bool:
    is_plain = all(target.flags.c_contiguous and target.flags.aligned for target in targets)
    return is_plain and not any(_overlaps(tensors, targets))


def _overlaps(tensors: Sequence[Array], outputs: Sequence[Array]) -> list[bool]:
    """For each output, whether it may share memory with an input or an earlier output."""
    return [
        any(np.may_share_memory(output, other) for other in (*tensors, *outputs[:index]))
        for index, output in enumerate(outputs)
    ]


def _copy(results: Sequence[Array], targets: Sequence[Array]) -> None:
    for result, target in zip(results, targets, strict=True):
        np.copyto(target, result)


def as_result(call: Call, out: Any) -> Any:
    return out if isinstance(out, call.result_type or object) else call.pack(out)
