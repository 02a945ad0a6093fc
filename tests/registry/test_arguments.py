import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import opyard as oy


@pytest.fixture
def echo():
    """An op that copies its tensor, which is of dtype `to` when given as a number or a list."""

    @oy.define_op(literals=lambda name, known, attrs: attrs["to"] and oy.as_dtype(attrs["to"]))
    def echo(x, *, to=None):
        return oy.Spec(x.shape, x.dtype)

    dtypes = "bool int4 int8 int64 uint64 bfloat16 float16 float32 float64 complex128"
    oy.register_kernel(echo, "numpy", dtypes.split(), lambda x, *, to: x.copy())
    return echo


@pytest.mark.parametrize(
    "value", [True, 3, 2**63, 1.5, 2j, [1, 2], (1.0, 2), [[1], [2]], [], range(3), np.float16(2)]
)
def test_literals_are_what_numpy_makes_of_them(echo, value):
    for _ in range(3):
        np.testing.assert_array_equal(echo(value), np.asarray(value), strict=True)


def test_a_plan_for_one_integer_does_not_fix_the_dtype_of_the_next(echo):
    dtypes = [echo(value).dtype.name for value in (1, 1, 2**63, 2**63, 1, True, 1.0)]
    assert dtypes == ["int64", "int64", "uint64", "uint64", "int64", "bool", "float64"]


@pytest.mark.parametrize(
    ("fits", "wrong", "dtype"),
    [
        (127, 128, "int8"),
        (-8, -9, "int4"),
        (2.0, 2.5, "int8"),
        (2.0, float("nan"), "int8"),
        (0, -1, "uint64"),
        (65504.0, 65520.0, "float16"),
        (3.4028235e38, 3.5e38, "float32"),
        ([1, 2], [1, 300], "int8"),
    ],
)
def test_a_literal_must_fit_its_dtype_on_repeated_calls_too(echo, fits, wrong, dtype):
    for _ in range(3):
        np.testing.assert_array_equal(echo(fits, to=dtype), np.array(fits, dtype), strict=True)
        with pytest.raises(ValueError, match=rf"^echo: x holds .*, not a {dtype}"):
            echo(wrong, to=dtype)


@pytest.mark.parametrize(
    ("value", "message"),
    [([[1], [2, 3]], "ragged"), (["a"], "must hold numbers"), (10**30, "64 bits"), (1j, "real")],
)
def test_bad_literals_are_refused(echo, value, message):
    with pytest.raises((TypeError, ValueError), match=f"^echo: x .*{message}"):
        echo(value, to="float32")


def test_a_numpy_scalar_keeps_its_dtype(echo):
    for _ in range(3):
        assert echo(np.float64(2), to="float32").dtype == np.float64
        assert echo(2.0, to="float32").dtype == np.float32


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_either_byte_order_reaches_the_same_kernel(echo, dtype):
    native = np.array([1.5, -3], dtype)
    swapped = native.byteswap().view(native.dtype.newbyteorder())
    assert oy.as_dtype(swapped.dtype) == native.dtype
    for value in (native, swapped) * 3:
        np.testing.assert_array_equal(echo(value), native, strict=True)


def test_subclasses_reach_kernels_as_plain_arrays(echo, tmp_path):
    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=(6,))
    mapped[:] = range(6)
    for view in (mapped, mapped, mapped[::2], mapped.view(np.int8), mapped):
        result = echo(view)
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, np.asarray(view), strict=True)


def test_plans_keep_no_argument_alive(echo):
    array, out = np.ones(3), np.ones(3)
    for _ in range(3):
        echo(array, out=out)
        echo(x=array)
    alive = [weakref.ref(array), weakref.ref(out)]
    del array, out
    gc.collect()
    assert [each() for each in alive] == [None, None]


@pytest.mark.parametrize("spelling", ["float32", "f4", ">f4", np.float32, np.dtype("float32")])
def test_dtypes_have_one_canonical_form(spelling):
    assert {oy.as_dtype(spelling): "found"}[np.dtype("float32")] == "found"
    assert oy.Spec([2], spelling) == oy.Spec((2,), "float32")


@pytest.mark.parametrize("wrong", [None, 3, "flaot32", "float32,float16", str, object, "M8[s]"])
def test_what_is_no_dtype_is_refused(wrong):
    with pytest.raises(TypeError, match="is not a dtype"):
        oy.as_dtype(wrong)


def test_hifloat8_is_its_own_dtype():
    assert oy.as_dtype("hifloat8") is oy.hifloat8
    assert oy.dtype_name(oy.hifloat8) == "hifloat8"
    assert oy.hifloat8 != np.uint8
    assert oy.hifloat8.itemsize == 1


def test_a_spec_knows_its_size():
    spec = oy.Spec((2, np.int64(3)), "bfloat16")
    assert (spec.ndim, spec.size, spec.nbytes, str(spec)) == (2, 6, 12, "bfloat16[2, 3]")
    with pytest.raises(ValueError, match="negative size"):
        oy.Spec((-1,), "bool")


@pytest.mark.parametrize("index", [np.s_[:], np.s_[::2], np.s_[:1], np.s_[:, :1], np.s_[:0, ::2]])
def test_a_layout_is_contiguous_when_numpy_says_so(index):
    array = np.zeros((4, 6))[index]
    assert oy.Layout(array.shape, array.dtype, array.strides).contiguous == array.flags.c_contiguous


def test_a_device_array_in_a_list_is_not_called_ragged(echo, x):
    with pytest.raises(oy.HostAccessError, match=r"^echo: .*oy\.to_host"):
        echo([oy.to_device(x, "sim")])
