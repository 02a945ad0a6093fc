"""The check that stands between a peer's result and its time."""

import ml_dtypes
import numpy as np
import pytest

from benchmarks.agreement import DisagreementError, compare
from benchmarks.calls import Call

CAST = Call("cast", ())
CODES = np.full(1000, 0x38, np.uint8)
OURS = CODES.view(ml_dtypes.float8_e4m3fn)


def changed(array, count, value):
    copy = array.copy()
    copy[:count] = value
    return copy


def test_equal_bits_need_no_note():
    assert compare(CAST, [OURS], [CODES]) == ""


def test_rare_neighbouring_codes_are_flagged():
    assert compare(CAST, [OURS], [changed(CODES, 3, 0x39)]) == "a few codes are one step off"


@pytest.mark.parametrize(
    "theirs",
    [
        [changed(CODES, 100, 0x39)],
        [changed(CODES, 1, 0x3A)],
        [changed(CODES, 1, 0xB8)],
        [changed(CODES, 1, 0x7F)],
        [CODES[1:]],
        [CODES.reshape(10, 100)],
        [OURS.astype(np.float32)],
        [CODES, CODES],
    ],
)
def test_anything_else_is_refused(theirs):
    with pytest.raises(DisagreementError):
        compare(CAST, [OURS], theirs)


def test_packed_codes_are_compared_by_nibble():
    call, ours = Call("nvfp4_quant", (), {"packed": True}), np.full(1000, 0x22, np.uint8)
    assert compare(call, [ours], [changed(ours, 1, 0x32)]) == "a few codes are one step off"
    with pytest.raises(DisagreementError):
        compare(call, [ours], [changed(ours, 1, 0x42)])


@pytest.mark.parametrize(
    ("op", "near", "note"),
    [
        ("multiply", 1 + 2**-23, "values differ in the last place"),
        ("reduce_sum", 1.0001, "sums in another order"),
    ],
)
@pytest.mark.parametrize("far", [1.01, np.nan])
def test_floats_may_differ_only_by_rounding(op, near, note, far):
    call, ours = Call(op, ()), np.ones(1000, np.float32)
    assert compare(call, [ours], [changed(ours, 1, near)]) == note
    with pytest.raises(DisagreementError):
        compare(call, [ours], [changed(ours, 1, far)])
