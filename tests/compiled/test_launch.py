"""The built-in function that launches a loop."""

import gc
import sys

import numpy as np
import pytest

from opyard import ops
from opyard.backends.compiled.codegen import launch


def test_repeated_calls_leak_no_references():
    x, out = np.ones(8, np.float32), np.empty(8, np.float32)

    def counts():
        for _ in range(1000):
            ops.multiply(x, x, device="numba")
            ops.multiply(x, x, device="numba", out=out)
            ops.multiply(x, 2, device="numba")
        gc.collect()
        return [sys.getrefcount(each) for each in (x, out, x.dtype, None)]

    counts()
    assert counts() == pytest.approx(counts(), abs=100)
    assert sys.getrefcount(ops.multiply(x, x, device="numba")) == sys.getrefcount(x.copy())


def test_a_long_job_that_is_launched_in_turns_covers_every_element(monkeypatch):
    monkeypatch.setattr(launch, "_LONGEST_LAUNCH", 1 << 16)
    x = np.arange(1_000_003, dtype=np.float32)
    assert np.array_equal(ops.multiply(x, x, device="numba"), x * x)
