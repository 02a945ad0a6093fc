"""`probe`: runs a model on a device, and reports what it needs and what is wrong."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

import opyard as oy
from opyard.registry import WatchedCall, watching

from .. import devices
from .steps import Step, default_loss

if TYPE_CHECKING:
    from opyard.porting import ProbeReport


def probe(
    model: torch.nn.Module,
    inputs: Any,
    device: str | oy.Device,
    *,
    verify: bool = False,
    train: bool = False,
    forward: Callable[..., Any] | None = None,
    loss: Callable[[Any], torch.Tensor] = default_loss,
    imports: Sequence[str] = (),
    progress: Callable[[str], object] | None = None,
) -> "ProbeReport":
    """Run a copy of a model on an opyard device, and list the kernels that it needs.

    Args:
        inputs: A tensor, a tuple of arguments, or a dict of keyword arguments.
        verify: Check each call of the device's kernels against the reference, and compare the
            outputs with those of PyTorch's CPU.
        train: Run in training mode, and add the backward pass and a step of AdamW.
        forward: What to run in place of the model's call. It takes the model and the inputs.
        loss: Gives a loss from the outputs. The default is the model's own, or a stand-in.
        imports: The modules or files that a reproducer must load to have the device.
        progress: It is called often, with a few words on how far the run is.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"probe takes a torch.nn.Module, not {type(model).__name__}")
    kwargs = inputs if isinstance(inputs, Mapping) else {}
    args = inputs if isinstance(inputs, tuple) else () if inputs is kwargs else (inputs,)
    step = Step(model, args, kwargs, train, forward or _call, loss)
    options = step, oy.as_device(device), imports, progress or (lambda _: None)
    try:
        return _probe(*options, verify=verify)
    except Exception as error:
        if verify or isinstance(error, MemoryError):
            raise
        # A device may report an error long after the call. Verifying shows whose it is.
        report = _probe(*options, verify=True)
        if report.ok:
            raise
        return report


def _call(model: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    return model(*args, **kwargs)


def _probe(
    step: Step,
    device: oy.Device,
    imports: Sequence[str],
    progress: Callable[[str], object],
    *,
    verify: bool,
) -> "ProbeReport":
    from opyard import porting  # It brings in the conformance kit, which is slow to import.

    expected = {}
    if verify:
        # This comes first, so that an error in the model or its inputs is not blamed on a kernel.
        progress("running on PyTorch's CPU")
        on_cpu = step.to(torch.device("cpu"))
        expected = on_cpu.results(on_cpu.run())
        del on_cpu
    finder, actual, complete = porting.FaultFinder(device), {}, True

    def watch(watched: WatchedCall) -> Any:
        record = watched.record
        progress(f"call {len(log.calls):,}: {record.op} {record.module or record.phase or ''}")
        return finder(watched) if verify else watched.plan(watched.tensors, watched.out)

    progress(f"copying the model to {device}")
    with oy.use_device(fallback="allow", verify=False):
        step = step.to(devices.device(device))
        try:
            with oy.trace() as log, watching(watch):
                outputs = step.run()
            oy.synchronize(device)
            actual = step.results(outputs) if verify else {}
        except Exception:
            if not finder.has_found:
                raise
            complete = False
    if finder.has_found:
        progress("making a reproducer")
    return porting.ProbeReport(
        str(device),
        *porting.porting_rows(log, device),
        trace=log,
        verified_calls=finder.verified_calls if verify else None,
        fault=finder.fault(imports),
        outputs=porting.compare_outputs(actual, expected),
        complete=complete,
    )
