import pytest

import opyard as oy
from opyard import testing

test_a_few_kernels = testing.kernel_tests("sim_xpu", ops="logical_not", stretch=False)
test_sim_xpu = pytest.mark.slow(
    testing.kernel_tests("sim_xpu", dtypes=["float32", "bool"], stretch=False)
)
test_sim_npu = pytest.mark.slow(
    testing.kernel_tests("sim_npu", dtypes=["bfloat16", "int8"], stretch=False)
)
# From an empty cache, this compiles some thousands of loops.
test_numba = pytest.mark.slow(testing.kernel_tests("numba"))


@pytest.mark.slow
@pytest.mark.parametrize("op", sorted({kernel.op for kernel in oy.kernels(backend="sim")}))
def test_sim(op):
    """One function serves all of an op's dtypes, and it runs the kernels that are checked above."""
    kernels = oy.kernels(op, "sim")
    for kernel in dict.fromkeys([kernels[0], kernels[-1]]):
        result = testing.check_kernel(kernel, stretch=False)
        assert result.ok, result


@pytest.mark.parametrize("device", ["sim:0", "sim:1", "sim_primitives"])
def test_the_simulators_runtime(device):
    assert {result.status for result in testing.check_runtime(device)} == {"passed"}
