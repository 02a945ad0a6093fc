"""Times one case on one device, with its tensors there beforehand."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from ..registry import (
    Array,
    Device,
    Kernel,
    Layout,
    as_strided,
    default_float_mode,
    synchronize,
    to_device,
    use_device,
    use_kernel,
)
from ..registry.call.arguments import read_arguments
from ..registry.call.planning import plan_on
from ..registry.core.strides import extent
from ..registry.device.scope import NEUTRAL, current, entered, settings
from ..testing import Case
from ..timing import Timing, time_calls
from .values import laid_out

# However slow a kernel is, it runs this often after its warm-up, so that it has a spread.
_LEAST_SAMPLES = 3


@default_float_mode()
@np.errstate(all="ignore")
def time_case(case: Case, device: Device, kernel: Kernel | None, seconds: float) -> Timing:
    """The time from a launch until the device has finished, by this kernel if one is given."""
    # The values are known to be valid, and checking them would copy them to the host.
    call = case.call._replace(checks={})
    with (
        entered(NEUTRAL),
        use_device(fallback="allow"),
        use_kernel(kernel) if kernel else nullcontext(),
    ):
        tensors = tuple(_placed(x, call.inputs[name], device) for name, x in case.tensors.items())
        arguments = read_arguments(call.schema, call.spread(tensors), dict(call.attrs))
        plan = plan_on(device, call, arguments, settings(current.get()))
        out = call.pack([tensors[k] for k in call.changed]) if call.changed else None

        def run_and_wait() -> None:
            plan(tensors, out)
            synchronize(device)

        run = run_and_wait if device.runtime else lambda: plan(tensors, out)
        return time_calls(run, seconds, least_samples=_LEAST_SAMPLES)


def _placed(values: Array, layout: Layout, device: Device) -> Any:
    if layout.contiguous:
        return to_device(values, device)
    flat, _ = laid_out(values, layout)
    return as_strided(to_device(flat, device), layout.shape, layout.strides, -extent(layout)[0])
