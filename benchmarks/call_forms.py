"""The cost of a call on eight elements, however it is spelled, and of planning a new shape."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import opyard as oy
from opyard import ops
from opyard.timing import time_calls

_ROUNDS = 5
_TURN_SECONDS = 0.01
_NEW_SHAPES = 120


class Form(NamedTuple):
    """A way to spell a call, and the plain spelling of the same call."""

    name: str
    spelled: Callable[[], Any]
    plain: Callable[[], Any]
    torch_tensors: int = 0


def _forms() -> list[Form]:
    import torch

    x, scale = np.ones((2, 4), np.float32), np.ones(1, np.float32)
    tensor = torch.ones(2, 4)
    one: Any = np.int64(1)

    def row_sums() -> Any:
        return ops.reduce_sum(x, axis=1)

    def quantize() -> Any:
        return ops.quantize_linear(x, scale)

    return [
        Form("a tensor by keyword", lambda: ops.quantize_linear(x, scale=scale), quantize),
        Form("a number as a tensor", lambda: ops.quantize_linear(x, 1.0), quantize),
        Form("a tuple", lambda: ops.reduce_sum(x, axis=(1,)), row_sums),
        Form("a list", lambda: ops.reduce_sum(x, axis=[1]), row_sums),
        Form("a NumPy scalar", lambda: ops.reduce_sum(x, axis=one), row_sums),
        Form(
            "a zero",
            lambda: ops.dynamic_block_quant(x, min_scale=0.0),
            lambda: ops.dynamic_block_quant(x),
        ),
        Form("a torch tensor", lambda: ops.reduce_sum(tensor, axis=1), row_sums, torch_tensors=1),
    ]


def _least_times(*functions: Callable[[], Any]) -> list[float]:
    rounds = [
        [time_calls(each, _TURN_SECONDS).median for each in functions] for _ in range(_ROUNDS)
    ]
    return [min(times) for times in zip(*rounds, strict=True)]


def time_forms() -> list[tuple[str, int, float, float]]:
    """Each form's name, its number of torch tensors, its time and that of the plain call."""
    results = []
    for form in _forms():
        spelled, plain = _least_times(form.spelled, form.plain)
        results.append((form.name, form.torch_tensors, spelled, plain))
    return results


def time_device_array() -> float:
    """A call on the simulated device, which includes the simulator's own checks and the wait."""
    x = oy.to_device(np.ones((2, 4), np.float32), "sim")

    def call_and_wait() -> None:
        ops.reduce_sum(x, axis=1)
        oy.synchronize("sim")

    return _least_times(call_and_wait)[0]


def time_planning() -> dict[str, float]:
    """For some ops, how much longer the first call on a shape takes than the second."""
    rows = np.ones((_NEW_SHAPES, 256), np.float32)
    calls: dict[str, Callable[[Any], Any]] = {
        "multiply": lambda x: ops.multiply(x, x),
        "softmax": ops.softmax,
        "dynamic_block_quant": ops.dynamic_block_quant,
    }
    return {
        name: statistics.median(_first_call_extra(call, rows[:n]) for n in range(2, _NEW_SHAPES))
        for name, call in calls.items()
    }


def _first_call_extra(call: Callable[[Any], Any], x: Any) -> float:
    start = time.perf_counter()
    call(x)
    middle = time.perf_counter()
    call(x)
    return (middle - start) - (time.perf_counter() - middle)
