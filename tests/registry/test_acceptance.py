"""No attribute is ever silently ignored: a kernel declines what it doesn't implement."""

import numpy as np
import pytest

import opyard as oy
from opyard import ops


def refusal(op, *tensors, **attrs):
    """Why the chip won't run the call; None if it will."""
    return oy.explain(op, *tensors, device="chip", **attrs).fallback


def test_an_unnamed_attribute_is_supported_only_at_its_default(leaky, chip, x):
    oy.register_kernel(leaky, chip, "float32", lambda x: np.full_like(x, 7))
    with oy.use_device(chip, fallback="allow"):
        assert [leaky(x)[0], leaky(x, slope=0.5)[0], leaky(x, slope=2)[0]] == [7, 7, -4]
    assert refusal(leaky, x, slope=2) == "the kernel does not implement slope=2"


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({}, None),
        ({"qmax": 127}, None),
        ({"bit_length": 8, "qmin": -128, "quant_axis": -1, "dtype": "float32"}, None),
        ({"qmin": -127}, "qmin=-127"),
        ({"bit_length": 4}, "bit_length=4"),
        ({"round_type": 1}, "round_type=1"),
        ({"dtype": "int8"}, "dtype=int8"),
        ({"zero_point": 3}, "takes no zero_point"),
    ],
)
def test_defaults_are_recognised_in_any_spelling(chip, x, keywords, reason):
    oy.register_kernel(ops.quantize_linear, chip, "float32", lambda x, scale: x)
    found = refusal(ops.quantize_linear, x, 2.0, **keywords)
    assert found is None if reason is None else reason in found


def test_kernels_get_canonical_values(chip):
    seen = []

    @oy.register_kernel(ops.dynamic_block_quant, chip, "float32")
    def kernel(x, *, dst_type, out):
        seen.append(dst_type)

    for spelling in (35, "float8_e5m2", np.dtype("float8_e5m2").type):
        ops.dynamic_block_quant(np.ones((1, 2), np.float32), dst_type=spelling, device=chip)
    assert {(isinstance(each, np.dtype), each.name) for each in seen} == {(True, "float8_e5m2")}


@pytest.mark.parametrize(
    ("limits", "inside", "outside", "reason"),
    [
        ({"round_type": {0}}, {}, {"round_type": 1}, "round_type=1"),
        ({"dtype": ["int8"]}, {"dtype": np.int8}, {}, "dtype=float32"),
        ({"out": {"int8"}}, {"dtype": "int8"}, {}, "out is float32"),
        ({"scale": "float32"}, {}, {"scale": np.float16(1)}, "scale is float16"),
        ({"zero_point": {np.int8}}, {}, {"zero_point": np.int16(1)}, "zero_point is int16"),
        ({"qmax": range(100, 128)}, {}, {"qmax": 7}, "qmax=7"),
    ],
)
def test_limits_narrow_attributes_and_dtypes(chip, x, limits, inside, outside, reason):
    @oy.register_kernel(ops.quantize_linear, chip, "float32", limits=limits)
    def kernel(x, scale, zero_point, *, round_type, dtype, qmin, qmax, bit_length): ...

    assert refusal(ops.quantize_linear, x, **{"scale": 2.0, **inside}) is None
    assert reason in refusal(ops.quantize_linear, x, **{"scale": 2.0, **outside})


def test_limits_may_name_one_of_several_outputs(chip):
    op, x = ops.dynamic_block_quant, oy.Spec((2, 2), "float32")
    oy.register_kernel(op, chip, "float32", lambda x, *, dst_type: 0, limits={"y": {"int8"}})
    assert refusal(op, x, dst_type=2) is None
    assert "y is float8_e5m2" in refusal(op, x)


def test_supports_sees_specs_and_attributes(leaky, chip, x):
    def supports(x, *, slope):
        return None if x.size % 4 == 0 and slope < 1 else "it needs whole vectors"

    oy.register_kernel(leaky, chip, "float32", lambda x, *, slope: x, supports=supports)
    assert refusal(leaky, x) is None
    assert refusal(leaky, x[:3]) == refusal(leaky, x, slope=2) == "it needs whole vectors"


@pytest.mark.parametrize("answer", [True, False])
def test_supports_must_not_answer_yes_or_no(leaky, chip, x, answer):
    oy.register_kernel(leaky, chip, "float32", lambda x: x, supports=lambda *_, **__: answer)
    with pytest.raises(TypeError, match="None to accept or a reason to decline"):
        leaky(x, device=chip)


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x, gain, bias: x * (1 if gain is None else gain) + (0 if bias is None else bias),
        lambda x, *, bias, gain: x * (1 if gain is None else gain) + (0 if bias is None else bias),
    ],
)
def test_absent_tensors_reach_the_kernel_as_none(kernel):
    @oy.define_op
    def affine(x, gain=None, bias=None):
        return oy.Spec(x.shape, x.dtype)

    oy.register_kernel(affine, "numpy", "float64", kernel)
    for _ in range(3):
        results = [affine(2.0), affine(2.0, 3.0), affine(2.0, None, 5.0), affine(2.0, bias=5.0)]
        assert results == [2, 6, 7, 7]


def test_a_parameter_of_the_kernel_s_own_does_not_claim_an_optional_tensor(chip, x):
    oy.register_kernel(ops.quantize_linear, chip, "float32", lambda x, scale, table=(): x)
    assert refusal(ops.quantize_linear, x, 2.0, 1) == "the kernel takes no zero_point"


@pytest.mark.parametrize(
    "supports",
    [
        lambda x: "too long" if x.size > 2 else None,
        lambda x, round_type: "too long" if x.size > 2 + round_type else None,
        lambda x, scale, **attrs: "too long" if x.size > 1 + scale.size else None,
        lambda x, zero_point: "too long" if x.size > 2 and zero_point is None else None,
        lambda x, s, zp=0: "too long" if x.size > 2 and zp is None else None,
    ],
)
def test_supports_takes_only_what_it_names(chip, x, supports):
    oy.register_kernel("quantize_linear", chip, "float32", lambda x, s: x, supports=supports)
    assert oy.explain("quantize_linear", x[:2], 1.0, device=chip).fallback is None
    assert oy.explain("quantize_linear", x, 1.0, device=chip).fallback == "too long"
