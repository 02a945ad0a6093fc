import sys

import pytest

from tests.ops.compare import DEVICES
from tests.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's memory accounting")

CAPPED = """
    import resource
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))

    HUGE = 10**12
    x = np.float32([[7, -3.5], [14, 28]])

    def everywhere(*shape):
        return np.broadcast_to(np.float32(1), shape)

    def outcome(source):
        try:
            return str(eval(source))
        except (MemoryError, TypeError, ValueError, oy.OpyardError) as error:
            kind = "MemoryError" if isinstance(error, MemoryError) else "refused"
            return f"{kind}: {error}".replace("\\n", " ")
"""

BLOCKS = "row_block_size=HUGE, col_block_size=HUGE"
ABSURD_CALLS = {
    f"ops.dynamic_block_quant(x, dst_type='float8_e4m3fn', {BLOCKS}).scale.tolist()": "[[0.0625]]",
    "ops.dynamic_block_quant(x, dst_type=36, col_block_size=10**30).y[1, 1]": "448",
    f"ops.grouped_dynamic_block_quant(x, [1, 2], dst_type=36, {BLOCKS}).y[0, 0]": "448",
    f"ops.block_dequant(np.int8([[1, 2]]), [[4.0]], {BLOCKS}).tolist()": "[[4.0, 8.0]]",
    "ops.grouped_dynamic_block_quant(x, [HUGE])": "refused: grouped_dynamic_block_quant: ",
    "ops.dynamic_mx_quant(x, block_size=HUGE).scale.shape": "(2, 1)",
    "ops.dynamic_mx_quant(x, axis=0, block_size=10**30).scale.shape": "(1, 2)",
    "ops.dequantize_affine(np.int8([1, 2]), [3.0], axis=0, block_size=HUGE).tolist()": "[3.0, 6.0]",
    "ops.quantize_affine(x, [[7.0], [14]], axis=1, block_size=HUGE, dtype='int8')[1, 1]": "2",
    "ops.quantize_linear(x, 1.0, bit_length=HUGE)": "refused: quantize_linear: ",
    "ops.quantize_linear(x, 1.0, qmax=10**30)": "refused: quantize_linear: ",
    "ops.reduce_sum(x, axis=HUGE)": "refused: reduce_sum: ",
    "ops.logical_and(everywhere(10**6, 1), everywhere(1, 10**6))": "MemoryError",
    "ops.multiply(everywhere(10**6, 1), everywhere(1, 10**6))": "MemoryError",
    "ops.cast(everywhere(HUGE), dtype='float16')": "MemoryError",
    "ops.dynamic_block_quant(everywhere(10**6, 10**6))": "MemoryError",
    "ops.dynamic_mx_quant(everywhere(10**6, 10**6))": "MemoryError",
    "ops.nvfp4_quant(everywhere(10**6, 10**6))": "MemoryError",
    "ops.quantize_linear_train(everywhere(HUGE))": "MemoryError",
    "ops.logical_not(range(HUGE))": "MemoryError",
    "ops.cast(everywhere(HUGE, 0), dtype='float16').shape": "(1000000000000, 0)",
    # The reference lists the edges of the blocks, even when they are empty.
    "ops.dynamic_block_quant(everywhere(HUGE, 0)).scale.size": ("0", "MemoryError"),
    "ops.dynamic_mx_quant(everywhere(0, HUGE)).y.size": ("0", "MemoryError"),
    "ops.squared_l2_norm(everywhere(HUGE, 0)).tolist()": "[0.0]",
}
ABSURD_SETTINGS = {
    "oy.simulate('many', devices=HUGE)": "refused: devices",
    "oy.simulate('vast', memory=10**15) and oy.to_device(everywhere(HUGE), 'vast')": "MemoryError",
    "oy.as_device(f'sim:{HUGE}')": "refused: There is no device",
    "oy.to_device(everywhere(HUGE), 'sim:0')": "MemoryError",
    "oy.explain(ops.cast, oy.Spec((HUGE, HUGE), 'float32'), dtype='float16').backend": "numba",
    "oy.set_num_threads(HUGE) or ops.abs_max(np.ones(1 << 22, np.float32))": "1.0",
}


def assert_outcomes(expected, device):
    source = f"""{CAPPED}
    import signal
    for source in {list(expected)!r}:
        signal.alarm(120)  # ends a call that has set out to do the absurd
        print(outcome(source), flush=True)
    """
    lines = run_python(source, OPYARD_DEVICE=device).stdout.splitlines()
    pairs = zip(expected.items(), lines, strict=True)
    assert {call: line for (call, start), line in pairs if not line.startswith(start)} == {}


@pytest.mark.parametrize("device", DEVICES)
def test_absurd_arguments_get_the_right_answer_or_a_clear_error(device):
    assert_outcomes(ABSURD_CALLS, device)


def test_absurd_settings_get_the_right_answer_or_a_clear_error():
    assert_outcomes(ABSURD_SETTINGS, "cpu")


@pytest.mark.slow
def test_a_million_ever_changing_calls_leave_memory_flat():
    source = """
    import resource

    data = np.ones(1 << 12, np.float32)

    def call(n):
        x = data[: (n % 61 + 1) * (n % 67 + 1)].reshape(n % 61 + 1, n % 67 + 1)
        if n % 50 == 0:
            with oy.use_device("sim_xpu", fallback="allow"), oy.trace():
                ops.quantize_linear(x, 2.0, qmax=n % 30011 + 1)
        elif n % 5 == 0:
            ops.dynamic_block_quant(x, col_block_size=n, min_scale=1 / n)
        elif n % 5 == 1:
            ops.quantize_linear(x, float(n), qmax=n % 30011 + 1)
        elif n % 5 == 2:
            ops.squared_l2_norm(x)
        else:
            ops.logical_and(x, x[:1])

    for start, stop in [(1, 100_000), (100_000, 1_000_001)]:
        for n in range(start, stop):
            call(n)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    """
    early, late = map(int, run_python(source).stdout.split())
    # In KiB. A leak of ten bytes a call would be more.
    assert late - early < 8 * 1024
