"""Division by a corrected product is exact, for every pair of float32 mantissas.

Let x and d be 24-bit integers, and measure in units of the quotient's last place. The estimate is
within 2 of x / d. Rounding its residual and the reciprocal each cost a share of 2^-24 of that, so
before the last rounding the error is at most 2^-22. That can only change the result where x / d
lies as near to a tie: where `x * 2^k - tie * d`, for an odd `tie` of 25 bits, is at most 8 in size.
Those few x follow from d by modular arithmetic, and all are tried here.
"""

from dataclasses import dataclass

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.backends.compiled.formats.decode import decode
from opyard.backends.compiled.formats.division import corrected_product
from opyard.backends.compiled.loops import Recipe, elementwise
from tests.ops.compare import assert_same_bits

BITS = 24
NEAREST = 8
AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Divide(Recipe):
    def result(self, elements):
        x, divisor = map(decode, elements.sources)
        return corrected_product(x, divisor, 1 / divisor).bits


def divided(x, divisor):
    layout, result = oy.Layout(x.shape, x.dtype), np.empty_like(x)
    elementwise(Divide(), [layout, layout], layout)(x, divisor, result)
    return result


def near_ties(divisors):
    """Every (x, d) whose quotient is near enough to a tie to be at risk."""
    for twos in range(NEAREST.bit_length()):
        # The power of two in d also divides the distance, so larger ones leave no case.
        chosen = divisors[divisors % (2 << twos) == 1 << twos]
        odd, x = chosen >> twos, np.ones_like(chosen)
        for shift in range(twos + 1, BITS + 2):
            x = (x + x % 2 * odd) >> 1  # halves x, modulo the odd part of d
            if shift < BITS:
                continue
            for distance in range(-NEAREST >> twos, (NEAREST >> twos) + 1):
                first = x * distance % odd
                for multiple in range(2 << twos):
                    numerators = first + multiple * odd
                    inside = (numerators >> (BITS - 1)) == 1
                    yield numerators[inside], chosen[inside]


@pytest.mark.slow
def test_the_hard_cases_of_every_divisor():
    tried = plain_product_fails = 0
    for start in range(1 << (BITS - 1), 1 << BITS, AT_ONCE):
        pairs = zip(*near_ties(np.arange(start, start + AT_ONCE)), strict=True)
        x, divisor = (np.concatenate(parts).astype(np.float32) for parts in pairs)
        assert_same_bits(divided(x, divisor), x / divisor)
        tried += x.size
        plain_product_fails += np.count_nonzero(x * (1 / divisor) != x / divisor)
    assert plain_product_fails > tried // 10


def test_the_search_misses_no_hard_case():
    divisors = np.array([2**23 + 1, 9999998, 12345676, 15000008, 2**24 - 1, 2**24 - 16])
    found = {pair for x, d in near_ties(divisors) for pair in zip(x, d, strict=True)}
    x = np.arange(1 << (BITS - 1), 1 << BITS)
    for d in divisors:
        past_a_tie = (x << np.where(x >= d, BITS, BITS + 1)) % (2 * d) - d
        assert {(each, d) for each in x[abs(past_a_tie) <= NEAREST]} <= found


@pytest.mark.parametrize("qmax", [3, 127, 255, 448, 1000, 32767, 57344, 65535, 65536, 2**24 - 1])
@pytest.mark.parametrize("exponent", [-66, 0])
def test_dequantizing_divides_every_mantissa_exactly(qmax, exponent):
    scales = np.ldexp(np.arange(1 << (BITS - 1), 1 << BITS, dtype=np.float32), exponent + 1 - BITS)
    codes = np.full(scales.size, 2.0**-16, "float8_e5m2")
    result = ops.dequantize_linear(codes, scales, quant_axis=0, qmax=qmax, device="numba")
    assert_same_bits(result, np.ldexp(scales, -16) / np.float32(qmax))


@pytest.mark.parametrize("qmax", [3, 127, 255, 1000, 32767, 65535, 2**24 - 1])
def test_float_codes_divide_exactly_down_to_the_least_subnormal(qmax):
    rng = np.random.default_rng(qmax)
    tiny = np.arange(1 << 18, dtype=np.uint32)
    anywhere = rng.integers(0xFF << 23, size=1 << 18, dtype=np.uint32)
    # Twice, so that each value meets both halves of a vector.
    x = np.concatenate([tiny, tiny * 997, anywhere]).view(np.float32)
    x = np.concatenate([x, -x, np.roll(x, 16), -np.roll(x, 16)])
    assert_same_bits(ops.dequantize_linear(x, 1.0, qmax=qmax, device="numba"), x / np.float32(qmax))
