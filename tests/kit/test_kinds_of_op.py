"""Ops that work in place, take a list or take no tensor, and kernels that take views."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opyard as oy
from opyard import testing
from tests.kit.quick import check

pytestmark = pytest.mark.usefixtures("own_ops")


@pytest.fixture(params=["host", "chip"])
def backend(request):
    return request.getfixturevalue(request.param)


def failure_of(op, backend, right, wrong, dtype="int16", **options):
    """The wrong kernel's failure. Its reproducer must fail until the right kernel is back."""
    with oy.register_kernel(op, backend, dtype, wrong, **options):
        (failure,) = check(backend).failures
        with pytest.raises(AssertionError):
            exec(failure.reproducer, {})
    with oy.register_kernel(op, backend, dtype, right, **options):
        exec(failure.reproducer, {})
        report = check(backend)
        assert report.ok, report
    return failure


def accumulate(x, total):
    total += x


def skips_a_tail(x, total):
    total.reshape(-1)[:32] += x.reshape(-1)[:32]


def assigns(x, total):
    total[...] = x


def overruns(x, total):
    total += x
    as_strided(total, (total.size + 1,), (total.itemsize,))[-1] = 0


@pytest.mark.parametrize(
    ("wrong", "size", "report"),
    [(skips_a_tail, 33, "total: "), (assigns, 1, "total: 1 of 1"), (overruns, 1, "wrote")],
)
def test_an_op_in_place(backend, wrong, size, report):
    @oy.define_op(in_place=("total",))
    def add_to(x, total):
        if x != total:
            raise ValueError("the tensors must be alike")
        return total

    oy.register_kernel(add_to, "numpy", "int16", accumulate)
    failure = failure_of(add_to, backend, accumulate, wrong)
    assert size <= failure.case.size < 2 * size
    assert report in failure.message


def add_all(xs):
    return np.sum(xs, axis=0, dtype=xs[0].dtype)


def test_an_op_that_takes_a_list(backend):
    @oy.define_op(tensor_list="xs")
    def add_n(xs):
        if len(set(xs)) > 1:
            raise ValueError("the tensors must be alike")
        return xs[0]

    oy.register_kernel(add_n, "numpy", "int16", add_all)
    failure = failure_of(add_n, backend, add_all, lambda xs: add_all(xs[:4]))
    assert list(failure.case.tensors) == [f"xs[{index}]" for index in range(5)]
    assert failure.case.size == 1
    case = testing.Case("add_n", {"xs": list(failure.case.tensors.values())})
    assert repr(case) == repr(failure.case)


def count_up(*, shape, dtype, start):
    return (np.arange(np.prod(shape, dtype=int)) + start).astype(dtype).reshape(shape)


def wraps_early(*, shape, dtype, start):
    return count_up(shape=shape, dtype=dtype, start=start) % 1000


def test_an_op_with_no_tensor(backend):
    @oy.define_op
    def iota(*, shape, dtype="float32", start: int = 0):
        if start not in range(10):
            raise ValueError("start must be a digit")
        return oy.Spec(shape, dtype)

    oy.register_kernel(iota, "numpy", "int32", count_up)
    failure = failure_of(iota, backend, count_up, wraps_early, "int32")
    assert 1000 < failure.case.size < 1200


def test_a_sampler_may_return_a_list_and_attributes(host):
    @oy.define_op(tensor_list="xs")
    def join(xs, *, axis):
        return oy.Spec(np.concat([np.empty(x.shape) for x in xs], axis).shape, xs[0].dtype)

    @oy.register_samples(join, shapes=[(4, 9, 5), (6,)], large=[])
    def parts(dtype, rng, shape):
        return [[testing.sample_values(rng, dtype, shape)] * 2, {"axis": len(shape) - 1}]

    oy.register_kernel(join, "numpy", "int16", lambda xs, *, axis: np.concat(xs, axis))
    cases = list(testing.cases_for(*oy.kernels(join, "numpy")))
    assert {case.attrs["axis"] for case in cases} == {0, 2}
    assert {"xs[0]": "stepped", "xs[1]": "stepped"} in [case.layouts for case in cases]


def as_if_contiguous(array):
    return as_strided(array, array.shape, oy.Layout(array.shape, array.dtype).strides)


def logical_not(x, *, out):
    out[...] = x == 0


@pytest.mark.parametrize(
    ("wrong", "name"),
    [
        (lambda x, *, out: logical_not(as_if_contiguous(x), out=out), "x"),
        (lambda x, *, out: logical_not(x, out=as_if_contiguous(out)), "out"),
    ],
)
def test_a_kernel_that_takes_views_gets_strided_operands(chip, wrong, name):
    assert list(failure_of("logical_not", chip, logical_not, wrong, views=True).case.layouts) == [
        name
    ]
    oy.register_kernel("logical_not", chip, "int16", wrong)
    assert check(chip).ok
