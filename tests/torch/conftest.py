import pytest

import opyard as oy
import opyard.torch


@pytest.fixture(params=["cpu", "sim:1"])
def device(request):
    """A device on host memory, and one with memory of its own. Neither may fall back."""
    with oy.use_device(fallback="error"):
        yield opyard.torch.device(request.param)


@pytest.fixture
def sim():
    with oy.use_device(fallback="error"):
        yield opyard.torch.device("sim:0")
