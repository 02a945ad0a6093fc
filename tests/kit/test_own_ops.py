"""Ops that users define, with cases of their own or generic ones."""

import enum
from typing import Literal

import numpy as np
import pytest

import opyard as oy
from opyard import testing
from tests.kit.quick import check

pytestmark = pytest.mark.usefixtures("own_ops")

HOSTILE = "'\"\n''' \\ {x}); raise SystemExit #"


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


def shifted(x, bias, *, slope, flip, mode, side, level):
    y = np.where(x > 0, x, x * x.dtype.type(slope))
    y = y if bias is None else y + bias
    return y * (1 + flip) * (1 + (mode == "double")) * side.value * level


@pytest.fixture
def leaky():
    @oy.define_op
    def leaky(
        x,
        bias=None,
        *,
        slope=0.1,
        flip=False,
        mode="plain",
        side=Side.LEFT,
        level: Literal[1, 17] = 1,
    ):
        if mode not in ("plain", "double"):
            raise ValueError("unknown mode")
        if bias is not None and (bias.shape, bias.dtype) != (x.shape[-1:], x.dtype):
            raise ValueError("bias must be a row")
        return oy.Spec(x.shape, x.dtype)

    oy.register_kernel(leaky, "numpy", "float32", shifted)
    return leaky


def test_generic_cases_pass_a_correct_kernel(leaky, host):
    oy.register_kernel(leaky, host, "float32", shifted)
    report = check(host)
    assert report.ok, report
    assert not report.results[0].skipped


@pytest.mark.parametrize("ignored", ["bias", "slope", "flip", "mode", "side", "level"])
def test_generic_cases_catch_an_ignored_argument(leaky, host, ignored):
    def ignoring(x, bias, **attrs):
        arguments = {"bias": bias, **attrs, ignored: leaky.schema.attrs.get(ignored)}
        return shifted(x, **arguments)

    oy.register_kernel(leaky, host, "float32", ignoring)
    (failure,) = check(host).failures
    assert {*failure.case.tensors, *failure.case.attrs} == {"x", ignored}
    with pytest.raises(AssertionError, match="elements are wrong"):
        exec(failure.reproducer, {})


def test_guesses_that_only_the_reference_refuses_cost_no_coverage(host):
    @oy.define_op
    def unchecked(x, y, *, power=1):
        return oy.Spec(x.shape, x.dtype)

    def reference(x, y, *, power):
        return np.add(*np.stack([x, y], casting="no")) * power

    oy.register_kernel(unchecked, "numpy", "float32", reference)
    oy.register_kernel(unchecked, host, "float32", lambda x, y, *, power: (x + y) * min(power, 3))
    (result,) = check(host).results
    assert (result.failure.case.attrs, result.skipped) == ({"power": 8}, ())


def test_an_op_without_a_reference_is_not_checked(host):
    @oy.define_op
    def lonely(x):
        return oy.Spec(x.shape, x.dtype)

    oy.register_kernel(lonely, host, "float32", lambda x: x.copy())
    report = check(host)
    assert not report.ok
    assert "the reference can't run" in str(report)


def test_declared_cases_are_used_and_their_text_stays_text(host):
    @oy.define_op
    def take(table, index, *, label=""):
        return oy.Spec(index.shape, table.dtype)

    @oy.register_samples(take, settings={"label": ["", HOSTILE]}, shapes=[(9,), (0,)], large=[])
    def tables(dtype, rng, shape):
        return testing.sample_values(rng, dtype, (300,)), rng.integers(300, size=shape)

    oy.register_kernel(take, "numpy", "int16", lambda table, index, *, label: table[index])
    oy.register_kernel(
        take, host, "int16", lambda table, index, *, label: table[index] + (label == HOSTILE)
    )
    (failure,) = check(host).failures
    namespace = {}
    with pytest.raises(AssertionError, match="elements are wrong"):
        exec(failure.reproducer, namespace)
    assert namespace["case"].attrs == {"label": HOSTILE}


def test_values_in_a_kernels_limits_are_tried(leaky, host):
    seen = set()

    def recording(x, *, slope):
        seen.add(slope)
        return leaky(x, slope=slope, device="numpy")

    oy.register_kernel(leaky, host, "float32", recording, limits={"slope": {0.123, 77.0}})
    assert check(host)
    assert seen == {0.123, 77.0}


def test_a_misspelt_choice_is_refused(leaky):
    with pytest.raises(oy.RegistrationError, match="Did you mean 'slope'"):
        oy.register_samples(leaky, settings={"slop": [1.0]})(lambda dtype, rng, shape: None)
    with pytest.raises(oy.RegistrationError, match="list of options"):
        oy.register_samples(leaky, settings={"mode": "double"})(lambda dtype, rng, shape: None)
