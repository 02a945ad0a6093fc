"""Results don't depend on the state of the thread that asks for them."""

import platform

import pytest

from tests.processes import run_python


def test_strided_input_on_a_small_stack():
    source = """
    import threading

    x = np.arange(1 << 20, dtype=np.float32).reshape(1024, 1024).T
    results = []
    threading.stack_size(256 << 10)
    thread = threading.Thread(target=lambda: results.append(ops.multiply(x, x, device="numba")))
    thread.start()
    thread.join()
    print(np.array_equal(results[0], x * x))
    """
    assert run_python(source).stdout == "True\n"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="uses glibc's fenv_t")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets MXCSR")
def test_subnormals_survive_a_caller_that_flushes_them():
    source = """
    import ctypes

    x = np.full(1 << 20, 1e-40, np.float32)
    ones = np.ones_like(x)
    libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(environment)
    environment[7] |= 0x8040
    libm.fesetenv(environment)
    kept = [ops.multiply(x, ones, device="numba").tobytes() == x.tobytes() for _ in range(8)]
    print(all(kept), "still flushing:", not (x * ones).view(np.uint32).any())
    """
    assert run_python(source).stdout == "True still flushing: True\n"
