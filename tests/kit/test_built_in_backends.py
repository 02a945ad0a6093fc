import pytest

from opyard.testing import kernel_tests

test_sim_xpu = kernel_tests("sim_xpu")
test_sim_npu = kernel_tests("sim_npu")
# From an empty cache, these two compile some thousands of loops.
test_numba = pytest.mark.slow(kernel_tests("numba"))
test_sim = pytest.mark.slow(kernel_tests("sim:1"))
