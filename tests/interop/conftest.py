import warnings

import pytest

import opyard as oy
from opyard import ops

# Imported here first, because the suite makes errors of the warnings that it gives on import.
with warnings.catch_warnings(action="ignore"):
    import paddle  # noqa: F401


@pytest.fixture
def as_a_kernel_sees():
    """A function from any tensor to the ndarray that reaches a kernel, on a repeated call too."""
    seen = []
    dtypes = [kernel.dtype for kernel in oy.kernels(ops.logical_not, "numpy")]

    def look(tensor):
        for _ in range(3):
            ops.logical_not(tensor, device="spy")
        assert len({(array.dtype, array.shape, array.tobytes()) for array in seen[-3:]}) == 1
        return seen[-1]

    with oy.register_backend("spy"):
        oy.register_kernel(ops.logical_not, "spy", dtypes, lambda x, out: seen.append(x))
        yield look
