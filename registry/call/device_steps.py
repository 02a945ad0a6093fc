"""The three ways to compute a call's results on a device: a launch, parts, or a fallback."""

from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import Any, TypeAlias

import numpy as np

from ..core.cache import Plan
from ..core.spec import Layout
from ..device.arrays import DeviceArray, allocate, copy_on_device, operand_of, whole_copy
from ..device.contexts import Context
from ..device.streams import stream_for_work
from ..kernel.kernel import Kernel
from ..kernel.runtime import Launch
from ..op.inference import Call
from ..tensor.transfers import download, upload
from .binding import Fill, decomposed, filler
from .outputs import UNSHARED, checked_results

# From the inputs to one DeviceArray per output. It may fill the targets, if it is given any.
# Without targets, an in-place op changes copies of its tensors.
Step: TypeAlias = Callable[[Sequence[Any], Sequence[DeviceArray]], Sequence[DeviceArray]]


def launching(call: Call, kernel: Kernel, context: Context, checked: Sequence[str]) -> Step:
    """The step that queues a kernel. Views that it can't take are copied, in and out.

    The runtime is asked to check the values of the tensors in `checked`.
    """
    runtime, op, changed = context.runtime, call.schema.name, call.changed
    takes_views = kernel.views and runtime.takes_views
    usual_fill = filler(call if takes_views else call.made_contiguous(), kernel)
    restaged_fills: dict[tuple[str, ...], Fill] = {}
    names = [name for name in call.inputs if name not in call.schema.in_place]
    output_names = call.output_names
    layouts = [Layout(spec.shape, spec.dtype) for spec in call.outputs]
    check = _value_check(call, checked, names) if checked else None
    details = check, bool(changed), kernel, call.attrs

    def choose_outputs(inputs: Sequence[DeviceArray], targets: Sequence[DeviceArray]) -> list[Any]:
        """The targets that the kernel can write to, and new arrays in place of the rest."""
        taken, outputs = [x.allocation for x in inputs], []
        for target, layout in zip(targets, layouts, strict=True):
            is_usable = (takes_views or target.whole) and target.allocation not in taken
            outputs.append(target if is_usable else allocate(context, layout))
            taken.append(target.allocation)
        return outputs

    def fill_for(arrays: Sequence[DeviceArray]) -> Fill:
        """The kernel for an in-place call's inputs and outputs, of which some may be copies."""
        named = zip((*names, *output_names), arrays, strict=True)
        copied = tuple(name for name, x in named if x.whole and not call.inputs[name].contiguous)
        if copied and copied not in restaged_fills:
            restaged_fills[copied] = filler(call.made_contiguous(copied), kernel)
        return restaged_fills.get(copied, usual_fill)

    def step(arrays: Sequence[DeviceArray], targets: Sequence[DeviceArray]) -> list[DeviceArray]:
        inputs = [x for k, x in enumerate(arrays) if k not in changed] if changed else arrays
        if not takes_views:
            inputs = [x if x.whole else whole_copy(x) for x in inputs]
        if changed and targets:
            # Copying an input is cheaper than copying the tensor that it lies in, twice.
            buffers = [target.allocation for target in targets]
            inputs = [whole_copy(x) if x.allocation in buffers else x for x in inputs]
        if targets:
            outputs = choose_outputs(inputs, targets)
        else:
            outputs = [allocate(context, layout) for layout in layouts]
        for position, output in zip(changed, outputs, strict=False):
            if output is not arrays[position]:
                copy_on_device(arrays[position], output)
        fill = fill_for([*inputs, *outputs]) if changed and takes_views else usual_fill
        read, written = map(operand_of, names, inputs), map(operand_of, output_names, outputs)
        launch = tuple.__new__(Launch, (op, fill, (*read,), (*written,), *details))
        runtime.launch(stream_for_work(context), launch)
        return outputs

    return step


def decomposing(call: Call, context: Context, checked: Sequence[str]) -> Step:
    """The step that runs the op's decomposition on the device."""
    decomposition, changed = decomposed(call, context.device), call.changed

    check = _value_check(call, checked, checked)

    def launch_check(arrays: Sequence[DeviceArray]) -> None:
        named = dict(zip(call.inputs, arrays, strict=True))
        whole = [x if x.whole else whole_copy(x) for x in map(named.__getitem__, checked)]
        operands = tuple(map(operand_of, checked, whole))
        launch = Launch(call.schema.name, check, operands, (), attrs=call.attrs)
        context.runtime.launch(stream_for_work(context), launch)

    def step(arrays: Sequence[DeviceArray], targets: Sequence[DeviceArray]) -> list[DeviceArray]:
        if checked:
            launch_check(arrays)
        if not targets:
            arrays = [whole_copy(x) if k in changed else x for k, x in enumerate(arrays)]
        kinds = DeviceArray, np.ndarray
        results = checked_results(call, decomposition(*arrays), "the decomposition", kinds)
        kept = [results[index] is arrays[k] for index, k in enumerate(changed)]
        kept += [False] * (len(results) - len(kept))
        return [results.pop(0) if keep else _take_unshared(results, context) for keep in kept]

    return step


def _value_check(call: Call, checked: Sequence[str], names: Sequence[str]) -> Callable[..., None]:
    """A function that takes the values of the tensors in `names`, and checks some of them."""

    def check(*values: Any) -> None:
        for name in checked:
            call.check_values(name, values[names.index(name)])

    return check


def _take_unshared(results: list[Any], context: Context) -> DeviceArray:
    """Take the first result off the list, and copy it if it is a view, an input or a constant."""
    result = results.pop(0)
    if not isinstance(result, DeviceArray):
        return upload(result, context)
    allocation = result.allocation
    if allocation.context is not context:
        return upload(download(result), context)
    is_unshared = getrefcount(result) == UNSHARED and getrefcount(allocation) == UNSHARED + 1
    return result if result.whole and is_unshared else whole_copy(result)


def falling_back(call: Call, context: Context, plan: Plan) -> Step:
    """The step that downloads the inputs, runs a plan on the host and uploads its results."""

    def step(tensors: Sequence[Any], _targets: Sequence[DeviceArray]) -> list[DeviceArray]:
        values = [download(x) if isinstance(x, DeviceArray) else x for x in tensors]
        return [upload(result, context) for result in call.unpack(plan(tuple(values), None))]

    return step
