"""Chip limits: the shipped profiles, and users' own."""

import re

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.devices.programs import X, values
from tests.processes import run_python

GOOD = 'version = 1\n\n[ops.reduce_sum]\ndtypes = ["float32"]\nlimits.keepdims = [false]\n'
LINEAR = 'version = 1\n[ops.quantize_linear]\ndtypes = ["float32"]\n'


def test_sim_has_every_built_in_op_and_no_other():
    built_in = {name for name in ops.__all__ if name in oy.op_names()}
    reference = {(k.op, k.dtype) for k in oy.kernels(backend="numpy") if k.op in built_in}
    assert {(k.op, k.dtype) for k in oy.kernels(backend="sim")} == reference


def test_sim_primitives_has_only_the_primitives_and_takes_no_views():
    wanted = {(k.op, k.dtype) for k in oy.kernels(backend="numpy") if k.op in ops.PRIMITIVES}
    with oy.simulate("mine", profile="sim_primitives"), oy.use_device(fallback="error"):
        assert {(k.op, k.dtype) for k in oy.kernels(backend="mine")} == wanted
        with oy.trace() as log:
            assert values(ops.relu(oy.to_device(X.reshape(2, 2), "mine").transpose())) == [
                [1, 3],
                [0, 0],
            ]
    assert "strided_copy" in {call.op for call in log.calls}


def test_shipped_profiles_mean_the_built_in_ops_and_a_users_means_the_users(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        'version = 1\n[ops]\nmultiply.dtypes = ["float32"]\n"opyard::add".dtypes = ["int8"]'
    )
    run_python(f"""
        @oy.define_op
        def multiply(x, y):
            return x

        oy.register_kernel(multiply, "numpy", "float32", lambda x, y: x + y)
        oy.simulate("mine", {str(path)!r})
        oy.simulate("shipped", "sim_xpu")
        x = np.float32([3])
        with oy.use_device(fallback="error"):
            assert multiply(x, x, device="mine") == 6
            assert ops.add(np.int8(1), 2, device="mine") == 3
            for chip in ("shipped", "sim", "sim_primitives"):
                assert ops.multiply(x, x, device=chip) == 9
                assert not oy.kernels(multiply, chip)
    """)


@pytest.mark.parametrize("dtype", ["int32", "bool", "float4_e1m2"])
def test_sim_xpu_casts_only_to_the_dtypes_of_its_profile(dtype):
    assert oy.explain(ops.cast, X, dtype=dtype, device="sim_xpu").fallback
    assert not oy.explain(ops.cast, X, dtype="float8_e4m3fn", device="sim_xpu").fallback


def test_an_assumed_kernel_is_caught_and_the_chips_own_mode_is_not():
    with oy.use_device("sim_xpu", fallback="error"):
        with pytest.raises(oy.KernelNotFoundError, match="round_type=1"):
            ops.quantize_linear(X, 127.0, round_type=1)
        assert ops.quantize_linear(X, 127.0).tolist() == X.tolist()


def test_a_fallback_warns_once_and_says_why():
    with oy.simulate("warner", profile="sim_xpu"), oy.trace() as log:
        t = oy.to_device(X, "warner")
        with pytest.warns(oy.FallbackWarning, match="round_type=1") as caught:
            results = [ops.quantize_linear(t, 127.0, round_type=1) for _ in range(2)]
    assert [warning.filename for warning in caught] == [__file__]
    assert (results[1].device, values(results[1])) == ("warner:0", X.tolist())
    assert ["round_type=1" in call.fallback for call in log.calls] == [True, True]


@pytest.mark.parametrize("magnitude", [1, 2e19])
def test_bfloat16_gradients_are_clipped_without_leaving_sim_xpu(magnitude):
    gradients = [np.full(size, magnitude, "bfloat16") for size in (900, 1600)]
    resident = [oy.to_device(each, "sim_xpu") for each in gradients]
    with oy.use_device(fallback="error"), oy.trace() as log:
        clipped, norm = ops.clip_by_global_norm(resident, 25.0)
    parts = [call.op for call in log.calls[:4]]
    assert parts == ["squared_l2_norm", "cast", "multiply", "reduce_sum"]
    assert max(copy.nbytes for copy in log.copies) <= 4
    assert norm == pytest.approx(50 * float(gradients[0][0]))
    assert all((oy.to_host(each) == 0.5).all() for each in clipped)


CUBE, MATRIX = oy.Spec((2, 2, 2), "float32"), oy.Spec((4, 256), "bfloat16")


@pytest.mark.parametrize(
    ("device", "op", "tensors", "attrs", "runs"),
    [
        *(
            ("sim_xpu", "quantize_linear", (CUBE, [1, 2]), {"quant_axis": axis}, axis < 2)
            for axis in range(3)
        ),
        ("sim_xpu", "quantize_linear", (CUBE, 1), {"only_observer": True}, False),
        ("sim_xpu", "dequantize_linear", (oy.Spec((2,), "int8"), 1), {}, True),
        ("sim_xpu", "quantize_linear_train", (CUBE,), {}, False),
        ("sim_xpu", "logical_and", (True, True), {}, True),
        ("sim_xpu", "logical_and", (True, CUBE), {}, False),
        ("sim_npu", "logical_or", (CUBE, 1), {}, True),
        ("sim_npu", "logical_not", (MATRIX,), {}, False),
        *(
            ("sim_npu", "grouped_dynamic_block_quant", (MATRIX, [4]), attrs, runs)
            for attrs, runs in [
                ({"dst_type": 36, "row_block_size": 512, "col_block_size": 192}, True),
                ({"dst_type": 34, "round_mode": "hybrid", "min_scale": 0.5}, True),
                ({"dst_type": "int8"}, False),
                ({"col_block_size": 32}, False),
                ({"row_block_size": 2}, False),
                ({"group_list_type": 1}, False),
            ]
        ),
    ],
)
def test_the_shipped_limits(device, op, tensors, attrs, runs):
    assert (oy.explain(op, *tensors, **attrs, device=device).fallback is None) == runs


@pytest.mark.parametrize("text", [GOOD, "\ufeff" + GOOD.replace("\n", "\r\n")])
def test_a_users_profile(tmp_path, text):
    path = tmp_path / "mine.toml"
    path.write_bytes(text.encode())
    with oy.simulate("mine", str(path)), oy.use_device("mine", fallback="error"):
        assert ops.reduce_sum(X) == -2
        assert oy.explain(ops.reduce_sum, X, keepdims=True).backend is None


@pytest.mark.parametrize(
    ("text", "report"),
    [
        ("", "version: is missing"),
        ("version = 3", "version: is 3"),
        ("version = 1\n[numerics]", "numerics: the keys here are version and ops"),
        ('version = 2\nextends = "sim_tpu"', "extends: the shipped profiles are sim, "),
        ('version = 2\nextends = "sim"\nnumerics.ulp = 1', "numerics.ulp: .*'ulps'"),
        ('version = 2\nextends = "sim"\nnumerics.ulps = -1', "numerics: ulps must be"),
        ("version = true", "version: is True"),
        ("version = 1", "ops: is missing"),
        ("version = 1\nop = 1", "op: .*Did you mean 'ops'"),
        ("version = = 1", ".*line 1"),
        ("version = " + "[" * 5000, "it is nested too deeply"),
        ("#" * (2 << 20), "a profile may have at most"),
        (GOOD.encode("utf-16"), "a profile must be saved as UTF-8"),
        (GOOD.replace("reduce_sum", "reduce_some"), "ops.reduce_some: .*'reduce_sum'"),
        (GOOD.replace("dtypes", "dtype"), "ops.reduce_sum.dtype: .*'dtypes'"),
        (GOOD.replace("float32", "Float32"), "ops.reduce_sum.dtypes: .*'float32'"),
        (GOOD.replace('["float32"]', '"float32"'), "ops.reduce_sum.dtypes: must be a list"),
        (GOOD.replace("float32", "int4"), "ops.reduce_sum.dtypes: numpy has no kernel for int4"),
        (GOOD.replace("keepdims", "keepdim"), "ops.reduce_sum.limits.keepdim: .*'keepdims'"),
        (GOOD.replace("false", '"no"'), "ops.reduce_sum.limits.keepdims: 'no' is not of type bool"),
        (LINEAR + "limits.round_type = [0.5]", "ops.quantize_linear.limits.round_type: 0.5"),
        (LINEAR + "limits.round_type = [true]", "ops.quantize_linear.limits.round_type: True"),
        (LINEAR + "limits = 3", "ops.quantize_linear.limits: must be a table"),
        (LINEAR + 'limits.quant_axis = ["0"]', "ops.quantize_linear.limits.quant_axis: '0'"),
        (LINEAR + 'limits.dtype = ["in8"]', "ops.quantize_linear.limits.dtype: 'in8'"),
        (LINEAR + "limits.scale = [3]", "ops.quantize_linear.limits.scale: 3"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_mistake_is_reported_by_file_and_key(tmp_path, text, report):
    path = tmp_path / "mine.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(oy.ProfileError, match=f"^{re.escape(str(path))}: {report}"):
        oy.simulate("mine", path)
    with pytest.raises(oy.DeviceError):
        oy.as_device("mine")


def test_a_missing_profile_lists_those_that_are_shipped():
    with pytest.raises(oy.ProfileError, match="sim_npu and sim_xpu"):
        oy.simulate("mine", "sim_tpu")


@pytest.mark.parametrize(
    "arguments", [{"devices": 0}, {"devices": 10**12}, {"devices": 1.0}, {"memory": -1}]
)
def test_absurd_chips_are_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(arguments))} must be"):
        oy.simulate("mine", **arguments)


@pytest.mark.parametrize("name", ["sim", "cpu", "numpy"])
def test_a_chip_cannot_take_a_name_in_use(name):
    with pytest.raises(oy.RegistrationError):
        oy.simulate(name)


def test_an_heir_of_a_chip_shares_its_runtime():
    with oy.register_backend("heir", inherits="sim_xpu", exclude=["cast"]):
        assert values(ops.abs_max(oy.to_device(X, "heir"))) == 4
        assert oy.explain(ops.cast, X, dtype="float16", device="heir").fallback
