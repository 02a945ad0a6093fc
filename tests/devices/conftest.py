import gc

import pytest

import opyard as oy


@pytest.fixture
def chip():
    """A fresh chip of 1 MiB with the kernels of sim_xpu, so that tests share no queue."""
    with oy.simulate("chip", profile="sim_xpu", devices=2, memory=1 << 20):
        yield "chip:0"


@pytest.fixture
def bare():
    """A fresh chip with no kernels."""
    with oy.simulate("bare"):
        yield "bare"


@pytest.fixture
def no_collector():
    """Memory must come back by reference counts alone."""
    gc.disable()
    yield
    gc.enable()
