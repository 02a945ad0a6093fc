from typing import NamedTuple

import numpy as np
import pytest

import opyard as oy
from opyard.registry.call import definition, fallbacks


class Halves(NamedTuple):
    low: oy.Tensor
    high: oy.Tensor


@pytest.fixture(autouse=True)
def scratch_registry(monkeypatch):
    """Withdraws the ops that a test defined, and the defaults that it set."""
    before = set(oy.op_names())
    monkeypatch.setattr(fallbacks, "_warned", set())
    yield
    oy.set_device()
    for name in set(oy.op_names()) - before:
        definition.remove_op(name.removeprefix("opyard::"))


@pytest.fixture
def x():
    return np.array([-2, -1, 0, 1], np.float32)


@pytest.fixture
def leaky():
    """An op with a NumPy kernel for float32 and float64."""

    @oy.define_op
    def leaky(x, *, slope: float = 0.5):
        """Leaky ReLU."""
        if x.ndim > 2:
            raise ValueError("x must have at most 2 dimensions")
        return oy.Spec(x.shape, x.dtype)

    @oy.register_kernel(leaky, "numpy", ["float32", "float64"])
    def leaky_numpy(x, *, slope):
        return np.where(x > 0, x, x * slope)

    return leaky


@pytest.fixture
def halves():
    """An op with two outputs and no kernel."""

    @oy.define_op
    def halves(x) -> Halves:
        half = oy.Spec((x.size // 2,), x.dtype)
        return Halves(half, half)

    return halves


@pytest.fixture
def chip():
    """A back end on host memory, with no kernels."""
    with oy.register_backend("chip"):
        yield "chip"
