"""The conformance kit's cases for the calls of a workload."""

from collections.abc import Callable, Iterator

import numpy as np

from ..registry import Array, Device, Kernel, as_device
from ..registry.kernel.acceptance import reason_to_decline
from ..registry.op.inference import Call
from ..testing import Case
from .costs import built_in_name, elements, sums_products
from .values import values_for
from .workload import Workload

# Large values show an overflow, and small ones a wrong epsilon.
_SCALES = (1, 16, 1 / 256)
_MOST_ELEMENTS_AT_EVERY_SCALE = 1 << 22


class WorkloadCases:
    """The `cases=` of `check_backend` that tests a device's kernels at a workload's shapes.

    `progress` is told of each call as its cases begin.
    """

    def __init__(
        self,
        workload: Workload,
        device: str | Device,
        seed: int = 0,
        progress: Callable[[str], object] = lambda news: None,
    ) -> None:
        calls = [entry.call for entry in workload.on(as_device(device))]
        self._calls, self._seed = sorted(calls, key=elements), seed
        self._progress, self._begun = progress, set[int]()

    def covers(self, kernel: Kernel) -> bool:
        """Whether the kernel takes any of the calls."""
        return any(as_taken_by(kernel, call) for call in self._calls)

    def __call__(self, kernel: Kernel) -> Iterator[Case]:
        """The cases for each call that the kernel takes, the smallest first."""
        for number, call in enumerate(self._calls):
            if taken := as_taken_by(kernel, call):
                self._begun.add(number)
                self._progress(f"call {len(self._begun)} of {len(self._calls)}: {kernel.op}")
                yield from cases_of(taken, self._seed)


def as_taken_by(kernel: Kernel, call: Call) -> Call | None:
    """The call with the strides that the kernel would see; None if the kernel would not run it."""
    if (call.schema.full_name, call.dtype) != (kernel.full_op_name, kernel.dtype):
        return None
    runtime = Device(kernel.backend).runtime
    if runtime is not None and not (kernel.views and runtime.takes_views):
        call = call.made_contiguous()
    return None if reason_to_decline(kernel, call) else call


def cases_of(call: Call, seed: int = 0) -> Iterator[Case]:
    """The call with ordinary values and, if it is small and their size matters, with others."""
    rng = np.random.default_rng(seed)
    is_linear = sums_products(call) and built_in_name(call) != "attention"
    once = is_linear or not call.inputs or elements(call) > _MOST_ELEMENTS_AT_EVERY_SCALE
    for scale in _SCALES[:1] if once else _SCALES:
        yield case_with(call, values_for(call, rng, scale))


def case_with(call: Call, tensors: dict[str, Array]) -> Case:
    """The case that has these values, and the call's strides and attributes."""
    layouts = {name: x.strides for name, x in call.inputs.items() if not x.contiguous}
    return Case(call.schema.full_name, tensors, call.attrs, layouts)
