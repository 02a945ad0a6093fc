"""The compiled key and plan take the place of the registry's own, and change nothing."""

import gc
import sys

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.registry.core import acceleration


@pytest.fixture(autouse=True)
def fingerprint():
    ops.logical_not(np.ones(1, np.float32), device="numba")
    return acceleration.offered.fingerprint


def test_calls_that_differ_in_anything_have_different_fingerprints(fingerprint):
    x, scope = np.ones((2, 2), np.float32), object()
    tensors = [(), (x,), (x.T,), (x.view("i4"),), (x.view(">f4"),), (x.ravel(),), (x[:1],)]
    tensors += [(x, x), (x, None), (None, x), (x, 1.0), (x[0, 0, ...],)]
    attrs = [{}, {"a": 1}, {"a": 1.0}, {"a": True}, {"b": 1}, {"a": 1, "b": 1}]
    calls = [(t, a, d, s) for t in tensors for a in attrs for d in (None, "a") for s in (scope, 0)]
    assert len({fingerprint(*call) for call in calls} - {None}) == len(calls)
    assert fingerprint((x, 1.0), {}, None, scope) == fingerprint((x + 1, 2.0), {}, None, scope)


@pytest.mark.parametrize(
    "tensors",
    [(1,), ([1.0],), (np.ma.ones(2),), (np.float32(1),), (np.ones((1,) * 64),), (None,) * 999],
    ids=["int", "list", "subclass", "scalar", "64 axes", "many"],
)
def test_what_it_cannot_describe_is_left_to_the_registry(fingerprint, tensors):
    assert fingerprint(tensors, {}, None, None) is None


def test_an_address_that_is_used_again_is_not_taken_for_the_dead_object():
    x = np.arange(8, dtype=np.float32) * 100
    for qmax in range(300, 340):
        for _ in range(2):
            # Each is a new object, which can land where the last one was.
            fresh = int(str(qmax))
            assert ops.quantize_linear(x, 700.0, qmax=fresh, device="numba")[-1] == qmax
            del fresh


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


def test_errors_pass_through_the_compiled_plan():
    x = np.ones(8, np.float32)
    ops.multiply(x, x, device="numba")
    with pytest.raises(ValueError, match="its shape is"):
        ops.multiply(x, x, device="numba", out=x[:4])
    column = np.broadcast_to(np.float32(1), (1 << 24, 1))
    with pytest.raises(MemoryError):
        ops.multiply(column, column.T, device="numba")


def test_a_new_kernel_displaces_a_compiled_plan():
    x = np.ones(8, np.float32)
    for _ in range(3):
        assert not ops.logical_not(x, device="numba").any()
    with oy.register_kernel(ops.logical_not, "numba", "float32", lambda x: x > 0, replace=True):
        assert ops.logical_not(x, device="numba").all()
    assert not ops.logical_not(x, device="numba").any()
