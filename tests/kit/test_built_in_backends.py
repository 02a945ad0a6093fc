from opyard.testing import kernel_tests

test_numba = kernel_tests("numba")
test_sim = kernel_tests("sim:1")
test_sim_xpu = kernel_tests("sim_xpu")
test_sim_npu = kernel_tests("sim_npu")
