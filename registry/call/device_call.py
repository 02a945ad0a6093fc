"""Plans for calls on a device with memory of its own."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ..core.acceleration import Plan
from ..core.errors import DeviceError, OutOfMemoryError, is_own_frame
from ..core.spec import Array, Spec
from ..device.arrays import DeviceArray, allocate
from ..device.contexts import Context
from ..device.streams import stream_handle
from ..kernel.kernel import Kernel
from ..kernel.runtime import Launch, Operand
from ..op.inference import Call, name_the_op
from ..tensor.transfers import copy_on_device, download, upload
from .arguments import Arguments
from .host_call import as_result, decomposed, filler, host_plan
from .outputs import checked_results, read_out
from .selection import Selection

_MUTABLE = (list, dict, set, bytearray, np.ndarray)

# From the inputs to one DeviceArray per output. It may fill the targets, if it is given any.
Step: TypeAlias = Callable[[Sequence[Any], Sequence[DeviceArray]], Sequence[DeviceArray]]


def device_plan(call: Call, selection: Selection, context: Context, arguments: Arguments) -> Plan:
    """The plan for a call on this device. Results go where the inputs are."""
    if selection.fallback:
        plan = host_plan(call, selection)
        if not arguments.resident:
            return plan
        step = _falling_back(call, context, plan)
    else:
        on_host = arguments.literals if arguments.resident else call.inputs.keys()
        step = _running(call, selection.kernel, context, on_host)
    place = _staying if arguments.resident else _downloading
    return _freeing_on_error(call, place(call, context, step))


def _staying(call: Call, context: Context, step: Step) -> Plan:
    def plan(tensors: tuple[Any, ...], out: Any) -> Any:
        targets = () if out is None else read_out(call, out, DeviceArray)
        _require_on(context, call, call.inputs, tensors)
        _require_on(context, call, ["out"] * len(targets), targets)
        if out is None:
            return call.pack(step(tensors, ()))
        results = step(tensors, () if _overlap(tensors, targets) else targets)
        for result, target in zip(results, targets, strict=True):
            if result is not target:
                copy_on_device(result, target)
        return as_result(call, out)

    return plan


def _downloading(call: Call, context: Context, step: Step) -> Plan:
    def plan(tensors: tuple[Array, ...], out: Any) -> Any:
        targets = () if out is None else read_out(call, out)
        results = list(map(download, step(tensors, ())))
        if out is None:
            return call.pack(results)
        for result, target in zip(results, targets, strict=True):
            np.copyto(target, result)
        return as_result(call, out)

    return plan


def _falling_back(call: Call, context: Context, plan: Plan) -> Step:
    def step(tensors: Sequence[Any], _targets: Sequence[DeviceArray]) -> list[DeviceArray]:
        values = tuple(download(x) if isinstance(x, DeviceArray) else x for x in tensors)
        return [upload(result, context) for result in call.unpack(plan(values, None))]

    return step


def _running(call: Call, kernel: Kernel | None, context: Context, on_host: Collection[str]) -> Step:
    """Check values, upload the tensors that are on the host, and run the kernel or the parts."""
    names = list(call.inputs)
    late = [name for name in call.checks if name not in on_host and context.runtime.checks_values]
    early = [name for name in call.checks if name not in late]

    def check_late(*values: Array) -> None:
        for name in late:
            call.check_values(name, values[names.index(name)])

    check = check_late if late else None
    run = _launching(call, kernel, context, check) if kernel else _in_parts(call, context, check)

    def step(tensors: Sequence[Any], targets: Sequence[DeviceArray]) -> Sequence[DeviceArray]:
        for name in early:
            x = tensors[names.index(name)]
            call.check_values(name, x if name in on_host else download(x))
        return run([x if type(x) is DeviceArray else upload(x, context) for x in tensors], targets)

    return step


def _launching(
    call: Call, kernel: Kernel, context: Context, check: Callable[..., None] | None
) -> Step:
    fill, inputs = filler(_with_own_attributes(call), kernel), call.inputs
    outputs = dict(zip(call.output_names, call.outputs, strict=True))

    def step(arrays: Sequence[DeviceArray], targets: Sequence[DeviceArray]) -> Sequence[Any]:
        results = targets or [allocate(context, spec) for spec in call.outputs]
        operands = _operands(inputs, arrays), _operands(outputs, results)
        launch = Launch(call.schema.name, fill, *operands, check)
        context.runtime.launch(stream_handle(context), launch)
        return results

    return step


def _with_own_attributes(call: Call) -> Call:
    """The launch may run after the caller has changed a list that it passed."""
    mutable = {name: value for name, value in call.attrs.items() if isinstance(value, _MUTABLE)}
    return replace(call, attrs={**call.attrs, **deepcopy(mutable)})


def _in_parts(call: Call, context: Context, check: Callable[..., None] | None) -> Step:
    decomposition = decomposed(call, context.device)

    def step(arrays: Sequence[DeviceArray], _targets: Sequence[DeviceArray]) -> list[DeviceArray]:
        if check:
            only_check = Launch(call.schema.name, check, _operands(call.inputs, arrays), ())
            context.runtime.launch(stream_handle(context), only_check)
        results: list[DeviceArray] = []
        kinds = DeviceArray, np.ndarray
        for result in checked_results(call, decomposition(*arrays), "the decomposition", kinds):
            results.append(_unshared(result, context, [*arrays, *results]))
        return results

    return step


def _unshared(result: Any, context: Context, others: Sequence[DeviceArray]) -> DeviceArray:
    """A decomposition's result in a buffer of its own. It may be a reshaped input or a constant."""
    if not isinstance(result, DeviceArray):
        return upload(result, context)
    if not _overlap(others, [result]):
        return result
    copy = allocate(context, Spec(result.shape, result.dtype))
    copy_on_device(result, copy)
    return copy


def _operands(specs: dict[str, Any], arrays: Sequence[DeviceArray]) -> tuple[Operand, ...]:
    return tuple(map(Operand, specs, [x.allocation.buffer for x in arrays], specs.values()))


def _overlap(tensors: Sequence[Any], targets: Sequence[DeviceArray]) -> bool:
    read = {x.allocation for x in tensors if isinstance(x, DeviceArray)}
    return len({target.allocation for target in targets} - read) < len(targets)


def _require_on(
    context: Context, call: Call, names: Collection[str], arrays: Sequence[Any]
) -> None:
    for name, x in zip(names, arrays, strict=True):
        if isinstance(x, DeviceArray) and x.allocation.context is not context:
            where = f"an earlier {x.device}" if x.device == context.device else x.device
            raise DeviceError(
                f"{call.schema.name}: {name} is on {where}, but the call runs on "
                f"{context.device}. Move it with oy.to_device."
            )


def _freeing_on_error(call: Call, plan: Plan) -> Plan:
    """A traceback keeps every local alive, so a handler would find the temporaries still there."""

    def run(tensors: tuple[Any, ...], out: Any) -> Any:
        try:
            return plan(tensors, out)
        except BaseException as error:
            if isinstance(error, OutOfMemoryError):
                name_the_op(error, call.schema.name)
            _clear_own_frames(error)
            raise

    return run


def _clear_own_frames(error: BaseException) -> None:
    entry = error.__traceback__
    while entry is not None:
        if is_own_frame(entry.tb_frame):
            with suppress(RuntimeError):  # it is still running
                entry.tb_frame.clear()
        entry = entry.tb_next
