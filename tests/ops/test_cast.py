"""Casts against ml_dtypes and gfloat, and the format records against ml_dtypes."""

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.ops import formats
from opyard.ops.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT_FORMATS, FLOATS, HIFLOAT8
from tests.ops.compare import (
    as_float64,
    assert_holds,
    assert_same_bits,
    every_pattern,
    f32,
    name_of,
)

KNOWN = [dtype for dtype in FLOAT_FORMATS if dtype not in (HIFLOAT8, formats.E1M2)]
NARROW_SOURCES = [dtype for dtype in KNOWN if dtype.itemsize == 1]
NARROW_TARGETS = [dtype for dtype in NARROW_SOURCES if dtype != formats.E8M0]
GFLOAT = {
    FLOAT16: gfloat.formats.format_info_binary16,
    BFLOAT16: gfloat.formats.format_info_bfloat16,
    formats.E4M3FN: gfloat.formats.format_info_ocp_e4m3,
    formats.E5M2: gfloat.formats.format_info_ocp_e5m2,
    formats.E2M3: gfloat.formats.format_info_ocp_e2m3,
    formats.E3M2: gfloat.formats.format_info_ocp_e3m2,
    formats.E2M1: gfloat.formats.format_info_ocp_e2m1,
}


def ml_dtypes_cast(x, dtype, saturate=True):
    """ml_dtypes' cast from float32, which rounds once, with saturation and our rule for NaN."""
    info = ml_dtypes.finfo(dtype)
    with np.errstate(all="ignore"):
        wide = x.astype(np.float32)
        if info.bits < 8:
            wide[np.isnan(wide)] = 0
        if info.bits <= 8 and saturate:
            wide = np.clip(wide, -float(info.max), float(info.max))
        return wide.astype(dtype)


def around_ties(dtype, source):
    """Each midpoint of two neighbouring values of `dtype`, and its own neighbours in `source`."""
    values = as_float64(every_pattern(dtype))
    values = np.unique(values[np.isfinite(values)])
    ties = ((values[:-1] + values[1:]) / 2).astype(source)
    return np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])


@pytest.mark.parametrize("dtype", KNOWN, ids=name_of)
def test_the_record_agrees_with_ml_dtypes(dtype):
    spec, info = FLOAT_FORMATS[dtype], ml_dtypes.finfo(dtype)
    assert (spec.bits, spec.exponent_bits, spec.mantissa_bits) == (info.bits, info.nexp, info.nmant)
    assert (spec.max, spec.smallest) == (float(info.max), float(info.smallest_subnormal))
    assert spec.emax == np.frexp(spec.max)[1] - 1


@pytest.mark.parametrize("source", [*NARROW_SOURCES, FLOAT16, BFLOAT16], ids=name_of)
def test_every_pattern_widens_exactly(source, device):
    x = every_pattern(source)
    assert_same_bits(ops.cast(x, dtype="float32", device=device), ml_dtypes_cast(x, FLOAT32))


@pytest.mark.parametrize("target", [*NARROW_TARGETS, FLOAT16, BFLOAT16], ids=name_of)
@pytest.mark.parametrize("source", [FLOAT16, BFLOAT16], ids=name_of)
def test_every_16_bit_pattern_narrows(source, target, device):
    x = every_pattern(source)
    assert_same_bits(ops.cast(x, dtype=target, device=device), ml_dtypes_cast(x, target))


@pytest.mark.parametrize("target", formats.FLOAT8S, ids=name_of)
def test_without_saturation_overflow_is_infinity_or_nan(target, device):
    x = np.concatenate([ml_dtypes_cast(every_pattern(half), FLOAT32) for half in FLOATS[:2]])
    x = np.concatenate([x, around_ties(target, np.float32)])
    y = ops.cast(x, dtype=target, saturate=False, device=device)
    assert_same_bits(y, ml_dtypes_cast(x, target, saturate=False))


@pytest.mark.parametrize("source", NARROW_SOURCES, ids=name_of)
def test_the_reference_casts_every_narrow_pattern_to_every_format(source):
    x = every_pattern(source)
    for target in [*FLOATS, *NARROW_TARGETS]:
        assert_same_bits(ops.cast(x, dtype=target, device="numpy"), ml_dtypes_cast(x, target))


@pytest.mark.parametrize("target", GFLOAT, ids=name_of)
def test_float64_is_rounded_once(target, device):
    x = around_ties(target, np.float64)
    expected = gfloat.round_ndarray(GFLOAT[target], x, gfloat.RoundMode.TiesToEven, sat=True)
    assert_holds(ops.cast(x, dtype=target, device=device), expected, target)


@pytest.mark.parametrize(
    ("mode", "direction"),
    [("round", gfloat.RoundMode.TiesToAway), ("floor", gfloat.RoundMode.TowardNegative)],
)
@pytest.mark.parametrize("element", [formats.E4M3FN, formats.E3M2, formats.E2M1], ids=name_of)
def test_the_other_rounding_modes_of_mx(element, mode, direction, device):
    # With the largest value in its one block, the scale is 1 and only the rounding is left.
    x = np.append(around_ties(element, np.float32), f32(FLOAT_FORMATS[element].max))
    y, scale = ops.dynamic_mx_quant(
        x, dst_type=element, block_size=x.size, round_mode=mode, device=device
    )
    assert_holds(scale, [1], formats.E8M0)
    expected = gfloat.round_ndarray(GFLOAT[element], as_float64(x), direction, sat=True)
    assert_holds(y, expected, element)


def test_hifloat8_from_float64_goes_to_the_nearer_value_and_ties_away(device):
    x = around_ties(HIFLOAT8, np.float64)
    values = as_float64(every_pattern(HIFLOAT8))
    values = np.unique(values[np.isfinite(values)])
    lower, upper = values[:-1], values[1:]
    expected = np.concatenate([lower, np.where(upper > 0, upper, lower), upper])
    assert np.array_equal(as_float64(ops.cast(x, dtype=HIFLOAT8, device=device)), expected)


def test_hifloat8_specials(device):
    x = f32([40959, 40960, -np.inf, np.nan, -0.0, -(2.0**-24), 2.0**-23])

    def codes(**attrs):
        return ops.cast(x, dtype="hifloat8", device=device, **attrs).view(np.uint8).tolist()

    assert codes() == [0x6E, 0x6E, 0xEE, 0x80, 0, 0, 1]
    assert codes(saturate=False) == [0x6E, 0x6F, 0xEF, 0x80, 0, 0, 1]


def test_hybrid_rounding_sees_its_input_as_float32(device):
    x = np.array([16, 16 + 2.0**-30, 32768, 1])
    y = ops.cast(x, dtype="hifloat8", round_mode="hybrid", device=device)
    assert as_float64(y).tolist() == [20, 20, 32768, 1]


def test_wide_targets_do_not_saturate(device):
    y = ops.cast(f32([65519, 65520, -1e30]), dtype="float16", device=device)
    assert_holds(y, [65504, np.inf, -np.inf], np.float16)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x + x,
        lambda x: x * 2.0,
        np.sum,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.uint8),
    ],
    ids=["add", "multiply", "sum", "to float32", "to uint8"],
)
@pytest.mark.parametrize("dtype", [oy.hifloat8, oy.float4_e1m2], ids=name_of)
def test_numpy_never_takes_an_opaque_code_for_a_number(dtype, use):
    assert dtype.itemsize == 1
    assert dtype != np.uint8
    for code in every_pattern(dtype).reshape(-1, 1):
        with pytest.raises((TypeError, ValueError)):
            use(code)
