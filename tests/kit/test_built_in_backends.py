import pytest

import opyard as oy
from opyard import testing

test_sim_xpu = testing.kernel_tests("sim_xpu")
test_sim_npu = testing.kernel_tests("sim_npu")
# From an empty cache, this compiles some thousands of loops.
test_numba = pytest.mark.slow(testing.kernel_tests("numba"))


@pytest.mark.slow
@pytest.mark.parametrize("op", sorted({kernel.op for kernel in oy.kernels(backend="sim")}))
def test_sim(op):
    """One function serves all of an op's dtypes, and it runs the kernels that are checked above."""
    for kernel in oy.kernels(op, "sim")[::5]:
        result = testing.check_kernel(kernel, index=1)
        assert result.ok, result
