"""Plans for calls on a device with memory of its own: where the tensors come from and go to."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.cache import Plan
from ..core.errors import DeviceError, OutOfMemoryError, is_own_frame
from ..device.arrays import DeviceArray, copy_on_device
from ..device.contexts import Context
from ..op.inference import Call, name_the_op
from ..tensor.transfers import download, upload
from .arguments import Arguments
from .device_steps import Step, decomposing, falling_back, launching
from .host_plan import host_plan
from .outputs import as_result, device_of_out, store, target_reader
from .selection import Selection


def device_plan(call: Call, selection: Selection, context: Context, arguments: Arguments) -> Plan:
    """The plan for a call on this device. Results go where the inputs are, if there are any."""
    resident = arguments.resident or not call.inputs
    _require_on(context, call, call.inputs, [x for x in arguments.values if x is not None])
    if selection.fallback and not resident:
        return host_plan(call, selection)
    if selection.fallback:
        step = falling_back(call, context, host_plan(call.made_contiguous(), selection))
    elif resident:
        step = _checking_and_uploading(call, selection, context, arguments.literals)
    else:
        step = _checking_and_uploading(call.made_contiguous(), selection, context, call.inputs)
    place = (_staying if resident else _downloading) if call.inputs else _following_out
    return _freeing_on_error(call, place(call, context, step))


def _staying(call: Call, context: Context, step: Step) -> Plan:
    read_targets = target_reader(call, DeviceArray)

    def plan(tensors: tuple[Any, ...], out: Any) -> Any:
        if out is None:
            return call.pack(step(tensors, ()))
        targets = read_targets(out)
        _require_on(context, call, ["out"] * len(targets), targets)
        for result, target in zip(step(tensors, targets), targets, strict=True):
            if result is not target:
                copy_on_device(result, target)
        return as_result(call, out)

    return plan


def _downloading(call: Call, _context: Context, step: Step) -> Plan:
    read_targets = target_reader(call, np.ndarray)

    def plan(tensors: tuple[Any, ...], out: Any) -> Any:
        targets = () if out is None else read_targets(out)
        results = list(map(download, step(tensors, ())))
        if out is None:
            return call.pack(results)
        store(results, targets)
        return as_result(call, out)

    return plan


def _following_out(call: Call, context: Context, step: Step) -> Plan:
    """The results of an op with no tensor stay on the device, unless `out` is on the host."""
    staying, downloading = _staying(call, context, step), _downloading(call, context, step)
    return lambda tensors, out: (staying if out is None or device_of_out(out) else downloading)(
        tensors, out
    )


def _checking_and_uploading(
    call: Call, selection: Selection, context: Context, on_host: Collection[str]
) -> Step:
    """Check values, upload the tensors that are on the host, and run the kernel or the parts."""
    names, changed = list(call.inputs), call.schema.in_place
    # The parts of an in-place op would write to its tensor even after a late check had failed.
    can_check = context.runtime.checks_values and bool(selection.kernel or not changed)
    late = [name for name in call.checks if can_check and name not in (*on_host, *changed)]
    early = [(names.index(name), name) for name in call.checks if name not in late]
    if selection.kernel:
        run = launching(call, selection.kernel, context, late)
    else:
        run = decomposing(call, context, late)
    if not (early or on_host):
        return run

    def step(tensors: Sequence[Any], targets: Sequence[DeviceArray]) -> Sequence[DeviceArray]:
        for position, name in early:
            x = tensors[position]
            call.check_values(name, x if name in on_host else download(x))
        return run([x if type(x) is DeviceArray else upload(x, context) for x in tensors], targets)

    return step


def _require_on(
    context: Context, call: Call, names: Collection[str], arrays: Sequence[Any]
) -> None:
    for name, x in zip(names, arrays, strict=True):
        if type(x) is DeviceArray and x.allocation.context is not context:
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
            with suppress(RuntimeError):  # The frame is still running.
                entry.tb_frame.clear()
        entry = entry.tb_next
