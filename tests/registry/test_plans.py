"""A repeated call reuses its plan, and never one that was made for a different call."""

import numpy as np
import pytest

import opyard as oy
from opyard.registry.core.cache import MOST_PLANS, drop_plans


@pytest.fixture
def inferences():
    return []


@pytest.fixture
def describe(inferences):
    """An op that returns its attribute's repr as bytes."""

    @oy.define_op
    def describe(x, *, value=None):
        inferences.append(x.shape)
        return oy.Spec((len(repr(value)),), "uint8")

    @oy.register_kernel(describe, "numpy", "float32")
    def kernel(x, *, value):
        return np.frombuffer(repr(value).encode(), np.uint8)

    oy.kernels(backend="cpu")  # loading a back end drops all plans
    return describe


@pytest.mark.parametrize("value", [None, 1, 0.0, "a", (1, 2), np.float32, np.float32(2)])
def test_a_repeated_call_is_inferred_once(describe, inferences, x, value):
    for _ in range(4):
        describe(x.copy(), value=value)
    assert len(inferences) == 1


def test_equal_attributes_of_different_kinds_are_told_apart(describe, x):
    values = [1, 1.0, True, np.int8(1), 0, 0.0, -0.0, False, (1,), (True,), ((0.0,),), ((-0.0,),)]
    values += [np.float32(0), np.float32(-0.0), "float32", np.dtype("float32"), np.float32, 0j]
    for value in values * 3:
        assert describe(x, value=value).tobytes().decode() == repr(value)


def test_an_attribute_that_can_change_is_read_on_every_call(describe, x):
    value = []
    for number in range(3):
        value.append(number)
        assert describe(x, value=value).tobytes().decode() == repr(value)


def test_a_full_cache_evicts_one_old_plan_for_each_new_one(describe, inferences):
    arrays = [np.empty(size, np.float32) for size in range(MOST_PLANS + 1)]
    for array in arrays * 3:
        describe(array)
    assert len(arrays) < len(inferences) < len(arrays) + 30


def test_a_change_to_the_table_reaches_calls_that_have_a_plan(leaky, x):
    for _ in range(3):
        assert leaky(x)[0] == -1
    with oy.register_kernel(leaky, "numba", "float32", lambda x: np.full_like(x, 7)):
        assert leaky(x)[0] == 7
    assert leaky(x)[0] == -1


def test_a_plan_made_while_the_table_changes_is_not_kept(leaky, x):
    def accept_and_withdraw(*specs, **attrs):
        handle.undo()

    oy.kernels(backend="cpu")
    handle = oy.register_kernel(
        leaky, "numba", "float32", lambda x: np.full_like(x, 7), supports=accept_and_withdraw
    )
    assert [leaky(x)[0], leaky(x)[0]] == [7, -1]


def test_a_staged_kernel_is_prepared_once_for_each_layout(leaky, x):
    prepared = []

    @oy.register_kernel(leaky, "numba", "float32", staged=True)
    def prepare(x, *, slope):
        prepared.append((x.strides, slope))
        return lambda x, out: np.multiply(x, slope, out=out)

    for _ in range(3):
        assert leaky(x, slope=2.0).tolist() == [-4, -2, 0, 2]
        assert leaky(x[::-1], slope=2.0).tolist() == [2, 0, -2, -4]
    assert prepared == [((4,), 2.0), ((-4,), 2.0)]


def test_clipping_1025_shapes_again_plans_nothing(monkeypatch):
    gradients = [np.ones(size, np.float32) for size in range(1, 1026)]
    drop_plans()
    first = oy.ops.clip_by_global_norm(gradients, 1.0, device="numpy")
    monkeypatch.setattr("opyard.registry.call.planning.infer", None)
    assert oy.ops.clip_by_global_norm(gradients, 1.0, device="numpy").norm == first.norm
