"""Under default settings no result is stale or shared, and no memory is lost or freed early."""

import collections
import dataclasses
import gc
import itertools
import sys
import threading
import tracemalloc
import weakref
from contextlib import suppress

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.processes import run_python
from tests.registry.runtimes import registered_toy

MIB = 2**20
DEVICES = ["numpy", "cpu", "sim:0"]


class Factor:
    """It is mutable, and hashes by identity, as a torch tensor does."""

    value = 2.0


@dataclasses.dataclass(frozen=True, eq=False)
class Frozen:
    inner: object


Named = collections.namedtuple("Named", "inner")


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda f: f, lambda f: f),
        (lambda f: (1, [f]), lambda f: f[1][0]),
        (lambda f: {"f": f}, lambda f: f["f"]),
        (Frozen, lambda f: f.inner),
        (Named, lambda f: f.inner),
    ],
)
def test_a_changed_attribute_is_used(x, wrap, unwrap, device, staged):
    @oy.define_op
    def scaled(x, *, f):
        return x

    def prepare(x, *, f):
        value = unwrap(f).value
        return lambda x, out: np.multiply(x, value, out=out)

    kernel = prepare if staged else lambda x, *, f: x * unwrap(f).value
    oy.register_kernel(
        scaled, device.removesuffix(":0").replace("cpu", "numpy"), "float32", kernel, staged=staged
    )
    factor, t, results = Factor(), oy.to_device(x, device), []
    attribute = wrap(factor)
    for _ in range(3):
        results.append(scaled(t, f=attribute, device=device))
        factor.value += 1
    assert [oy.to_host(result)[-1] for result in results] == [2, 3, 4]


@pytest.mark.parametrize("device", DEVICES)
def test_a_kernel_advances_the_callers_own_generator(x, device):
    @oy.define_op
    def noise(x, *, rng):
        return x

    for backend in ("numpy", "sim"):
        oy.register_kernel(noise, backend, "float32", lambda x, *, rng: rng.random(4, x.dtype))
    t, rng = oy.to_device(x, device), np.random.default_rng(0)
    results = [noise(t, rng=rng, device=device) for _ in range(2)]
    drawn = [*map(oy.to_host, results), rng.random(4, x.dtype)]
    np.testing.assert_array_equal(drawn, np.random.default_rng(0).random((3, 4), x.dtype))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("make", [object, lambda: Frozen(None)])
def test_an_attribute_that_compares_by_identity_keeps_its_identity(x, make, device):
    @oy.define_op
    def scaled(x, *, modes):
        return x

    factors = {make(): 2, make(): 3}
    for backend in ("numpy", "sim"):
        oy.register_kernel(scaled, backend, "float32", lambda x, *, modes: x * factors[modes[0]])
    results = [scaled(x, modes=[mode], device=device) for mode in factors]
    assert [result[-1] for result in results] == [2, 3]


def test_a_plan_does_not_share_a_list_with_its_first_caller(x):
    @oy.define_op
    def scaled(x, *, factors):
        return x

    oy.register_kernel(scaled, "numpy", "float32", lambda x, *, factors: x * factors[0])
    for _ in range(3):
        factors = [2]
        assert scaled(x, factors=factors)[-1] == 2
        factors[0] = 5


SCRATCH = np.zeros(1 << 15, np.float32)


def reusing_scratch(x):
    SCRATCH[: x.size] = x
    return SCRATCH if x.size == SCRATCH.size else SCRATCH[: x.size]


@pytest.mark.parametrize("size", [4, SCRATCH.size])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: x,
        lambda x: x[:],
        lambda x: np.frombuffer(memoryview(x), x.dtype),
        lambda x: np.broadcast_to(x[0].item(), x.shape).astype(x.dtype)[::-1],
        lambda x: np.broadcast_to(x[:1].copy(), x.shape),
        reusing_scratch,
    ],
)
def test_a_result_is_contiguous_and_shares_no_memory(leaky, kernel, device, size):
    oy.register_kernel(leaky, "numpy", "float32", kernel, replace=True)
    x = np.ones(size, np.float32)
    with oy.use_device(device, fallback="allow"):
        first, second = leaky(x), leaky(x)
    assert first.flags.c_contiguous
    first *= 0
    assert (x.min(), second.min()) == (1, 1)


@pytest.mark.parametrize("home", ["sim:0", "sim:1"])
@pytest.mark.parametrize("wrap", [lambda table: table, lambda table: table.reshape(-1)])
def test_a_decomposition_does_not_hand_out_its_constant(x, wrap, home):
    @oy.define_op
    def lookup(x):
        return x

    table = oy.to_device(x, home)
    oy.register_decomposition(lookup)(lambda x: wrap(table))
    result = lookup(oy.to_device(x, "sim:0"))
    ops.multiply(result, 0.0, out=result)
    assert result.device == "sim:0"
    np.testing.assert_array_equal(oy.to_host(table), x)


def test_a_decomposition_s_new_result_is_not_copied():
    @oy.define_op
    def doubled(x):
        return x

    oy.register_decomposition(doubled)(lambda x: ops.add(x, x).reshape(-1))
    with oy.simulate("roomy"):
        oy.register_kernel(ops.add, "roomy", "float32", lambda x, y: x + y)
        doubled(oy.to_device(np.zeros(MIB, np.float32), "roomy"))
        assert oy.memory_stats("roomy").peak == 8 * MIB


def test_two_results_share_no_memory(halves, x):
    oy.register_kernel(halves, "numpy", "float32", lambda x: (x[:2].copy(),) * 2)
    assert not np.shares_memory(*halves(x))


@pytest.mark.parametrize("size", [1 << 13, 1 << 15, 1 << 23])
@pytest.mark.parametrize("make", [np.negative, lambda x: (-x)[:], lambda x: oy.empty(x.size, "f4")])
def test_a_large_new_result_is_not_copied(leaky, make, size):
    addresses = []

    def kernel(x):
        result = make(x)
        addresses.append(result.ctypes.data)
        return result

    oy.register_kernel(leaky, "numpy", "float32", kernel, replace=True)
    assert [leaky(np.zeros(size, np.float32)).ctypes.data] == addresses


@pytest.mark.parametrize("size", [4, 1 << 13])
def test_a_result_does_not_keep_a_larger_array_alive(leaky, size):
    oy.register_kernel(leaky, "numpy", "float32", lambda x: np.tile(x, 9)[:size], replace=True)
    assert leaky(np.ones(size, np.float32)).base is None


@pytest.mark.parametrize("backend", ["numpy", "mine", "toy"])
def test_verifying_reports_a_kernel_that_changes_its_input(leaky, x, backend):
    def kernel(x, *, slope):
        x[x < 0] *= slope
        return x.copy()

    with oy.register_backend("mine"), registered_toy("toy"), oy.use_device(backend, verify=True):
        oy.register_kernel(leaky, backend, "float32", kernel, replace=True)
        t = oy.to_device(x)
        with pytest.raises(oy.VerificationError, match=r"^leaky: .* changed its input x"):
            leaky(t)
        assert oy.to_host(t).tolist() == x.tolist()


@pytest.mark.parametrize("device", DEVICES)
def test_out_may_not_overlap_itself_or_another_output(x, device):
    memory = np.zeros(4, np.float32)
    with pytest.raises(ValueError, match=r"^multiply: out overlaps itself"):
        ops.multiply(x, 2.0, out=oy.as_strided(memory, (4,), (0,)), device=device)
    for place in (memory, oy.to_device(memory, device)):
        out = oy.as_strided(place, (1, 4), (4, 1), 3, "int8"), oy.as_strided(place, (1, 1), (4, 4))
        matrix = x[None] if place is memory else oy.to_device(x[None], device)
        with pytest.raises(ValueError, match="out's scale overlaps another"):
            ops.dynamic_block_quant(matrix, dst_type="int8", out=out, device=device)
    assert not memory.any()


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_a_clipped_gradient_keeps_no_other_alive(device):
    gradients = [np.ones(4 * MIB, np.float32)] * 2 + [np.ones(4, np.float32)]
    ops.clip_by_global_norm(gradients, 1.0, device=device)
    oy.release_memory()
    tracemalloc.start()
    try:
        kept = [ops.clip_by_global_norm(gradients, 1.0, device=device)[0][-1] for _ in range(3)]
        oy.release_memory()
        assert tracemalloc.get_traced_memory()[0] < MIB
    finally:
        tracemalloc.stop()
    assert len(kept) == 3


def test_the_target_of_a_dropped_download_lives_until_the_copy_ends(x):
    with registered_toy("toy"):
        t = oy.to_device(x, "toy")
        target = weakref.ref(oy.to_host(t, non_blocking=True).base)
        gc.collect()
        assert target() is not None
        oy.synchronize("toy")
        assert target() is None


def test_a_wait_takes_no_longer_for_the_streams_that_were_used_before(x):
    def calls_in_a_wait(count):
        streams, calls = [oy.Stream("toy") for _ in range(count)], []
        for stream in streams:
            with oy.use_stream(stream):
                oy.to_host(t, non_blocking=True)
            stream.record_event().synchronize()
        event = stream.record_event()
        try:
            sys.setprofile(lambda frame, *_: calls.append(frame.f_code.co_name))
            event.synchronize()
        finally:
            sys.setprofile(None)
        oy.synchronize("toy")
        return len(calls)

    with registered_toy("toy"):
        t = oy.to_device(x, "toy")
        assert calls_in_a_wait(200) < 2 * calls_in_a_wait(2)


def test_a_masked_array_inside_a_list_is_refused(x):
    with pytest.raises(TypeError, match=r"^add: y is a masked array"):
        ops.add(x, [[np.ma.array(x, mask=x > 0)]])


@pytest.mark.parametrize(
    ("ending", "is_reported"), [("", True), ("with suppress(Exception): oy.to_host(y)", False)]
)
def test_a_failure_that_nothing_waited_for_fails_the_program_on_any_runtime(ending, is_reported):
    program = f"""
        from contextlib import suppress
        from tests.registry.runtimes import registered_toy

        registered_toy("toy")
        oy.register_kernel(ops.logical_not, "toy", "float64", lambda x: 1 / 0)
        y = ops.logical_not(oy.to_device([1.0], "toy"))
        {ending}
    """
    done = run_python(program, status=120 if is_reported else 0)
    assert ("ZeroDivisionError" in done.stderr) == is_reported


def interrupt_at(nth, step):
    """Run the step with Ctrl-C at its nth call or return, and give the error if it came."""
    events = itertools.count(1)

    def interrupt(frame, event, _):
        is_finaliser = frame.f_code.co_name in ("__del__", "<genexpr>", "remove", "_remove")
        if event != "c_call" and not is_finaliser and next(events) == nth:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        step()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    return None


def test_ctrl_c_anywhere_in_planning_or_registering_leaves_no_lock_held(leaky):
    sizes = itertools.count(1)

    def step():
        leaky(np.ones(next(sizes), np.float32), device="numpy")
        with suppress(oy.DuplicateKernelError):
            oy.register_kernel(leaky, "numpy", "int8", lambda x: x).undo()

    step()
    for nth in itertools.count(1):
        # The error stays alive, as in a notebook, and so do the frames in its traceback.
        error = interrupt_at(nth, step)
        other = threading.Thread(target=step, daemon=True)
        other.start()
        other.join(60)
        assert not other.is_alive()
        if error is None:
            break
    assert nth > 100
