"""The kit on devices with memory of their own."""

import numpy as np
import pytest

import opyard as oy
from tests.kit.planted.basics import logical_not
from tests.kit.planted.catalog import Planted
from tests.kit.quick import check


class PlainRuntime(oy.Runtime):
    """Zeroed memory, writable inputs and no checks: only the kit can notice a fault."""

    def device_count(self):
        return 1

    def allocate(self, device, nbytes):
        return np.zeros(nbytes, np.uint8)

    def memory_stats(self, device):
        return oy.MemoryStats(0, 0, 1 << 40)

    def copy_in(self, buffer, source):
        buffer[:] = source

    def copy_out(self, stream, buffer, target, wait):
        target[:] = buffer

    def copy(self, stream, source, target):
        target[:] = source

    def launch(self, stream, launch):
        operands = (*launch.inputs, *launch.outputs)
        launch.fill(*[x.buffer.view(x.spec.dtype).reshape(x.spec.shape) for x in operands])

    def _done(self, *_, **__):
        return True

    free = create_stream = record_event = wait_event = poll_event = synchronize = _done


@pytest.fixture(params=["simulated", "plain"])
def device(request):
    if request.param == "simulated":
        yield request.getfixturevalue("chip") + ":1"
    else:
        with oy.register_backend("plain", runtime=PlainRuntime()):
            yield "plain:0"


def register(device, fault):
    kernel = Planted("logical_not", "int8", logical_not, fault, {}).kernel()
    oy.register_kernel("logical_not", device.partition(":")[0], "int8", kernel)


def test_a_correct_kernel_passes_and_leaves_no_memory_in_use(device):
    register(device, None)
    assert check(device)
    assert oy.memory_stats(device).used == 0


@pytest.mark.parametrize(
    "fault", ["tail unwritten", "assumes zeros", "16-bit index", "crashes on empty"]
)
def test_a_fault_is_caught_on_the_device_that_was_named(device, fault):
    register(device, fault)
    (failure,) = check(device).failures
    assert oy.memory_stats(device).used == 0
    with pytest.raises(AssertionError, match=device):
        exec(failure.reproducer, {})


def test_a_changed_input_is_caught(device):
    def in_place(x):
        x[...] = x == 0
        return x.astype(bool)

    oy.register_kernel("logical_not", device.partition(":")[0], "int8", in_place)
    (failure,) = check(device).failures
    assert "changed its input x" in failure.message or "read-only" in failure.message


def test_cases_too_large_for_the_device_are_skipped_and_counted():
    with oy.simulate("small", memory=100_000):
        register("small", None)
        report = check("small")
    assert report.ok
    assert "has no room" in str(report)


def test_running_out_of_memory_is_otherwise_a_failure(chip):
    def greedy(x):
        raise oy.OutOfMemoryError("scratch")

    oy.register_kernel("logical_not", chip, "int8", greedy)
    assert "scratch" in check(chip).failures[0].message
