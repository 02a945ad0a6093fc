import pytest


@pytest.fixture(params=["numpy", "cpu", "sim_primitives"])
def device(request):
    """The reference, the compiled kernels, and the decompositions."""
    return request.param
