"""How the rows of the table that are not primitives are computed from those that are."""

from ...registry import Tensor, register_decomposition
from ..formats import BOOL, FLOAT_FORMATS, FLOATS, UINT8
from . import table as ops
from .conversion import cast, in_dtype, widened
from .selection import where


def in_reverse_order(x: Tensor) -> Tensor:
    """Values that sort the other way round. It never overflows, and twice gives `x` again."""
    return ops.negative(x) if x.dtype in FLOATS else ops.bitwise_not(x)


@register_decomposition(ops.remainder)
def _remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = ops.fmod(x, y)
    other_sign = ops.not_equal(ops.less_than(rest, 0), ops.less_than(y, 0))
    return where(ops.logical_and(other_sign, ops.not_equal(rest, 0)), ops.add(rest, y), rest)


@register_decomposition(ops.minimum)
def _minimum(x: Tensor, y: Tensor) -> Tensor:
    return in_reverse_order(ops.maximum(in_reverse_order(x), in_reverse_order(y)))


@register_decomposition(ops.negative)
def _negative(x: Tensor) -> Tensor:
    # 0 - 0 is not -0.0, and an unsigned integer cannot hold -1.
    return ops.multiply(x, -1) if x.dtype in FLOATS else ops.subtract(0, x)


@register_decomposition(ops.abs)
def _abs(x: Tensor) -> Tensor:
    return where(ops.less_than(0, x), x, ops.subtract(0, x))


@register_decomposition(ops.sign)
def _sign(x: Tensor) -> Tensor:
    positive, negative = ops.less_than(0, x), ops.less_than(x, 0)
    return ops.subtract(cast(positive, dtype=x.dtype), cast(negative, dtype=x.dtype))


@register_decomposition(ops.reciprocal)
def _reciprocal(x: Tensor) -> Tensor:
    return ops.divide(1, x)


@register_decomposition(ops.ceil)
def _ceil(x: Tensor) -> Tensor:
    return ops.negative(ops.floor(ops.negative(x)))


@register_decomposition(ops.trunc)
def _trunc(x: Tensor) -> Tensor:
    return where(ops.less_than(x, 0), ops.ceil(x), ops.floor(x))


@register_decomposition(ops.round)
def _round(x: Tensor) -> Tensor:
    # Numbers from this one on are whole, so adding it rounds away a smaller number's fraction.
    whole = 2.0 ** FLOAT_FORMATS[x.dtype].mantissa_bits
    magnitude = ops.abs(x)
    rounded = ops.multiply(ops.subtract(ops.add(magnitude, whole), whole), ops.sign(x))
    may_change = ops.logical_and(ops.less_than(0, magnitude), ops.less_than(magnitude, whole))
    return where(may_change, rounded, x)


@register_decomposition(ops.expm1)
def _expm1(x: Tensor) -> Tensor:
    wide = widened(x)
    product = ops.multiply(ops.tanh(ops.multiply(wide, 0.5)), ops.add(ops.exp(wide), 1))
    return in_dtype(product, x.dtype)


@register_decomposition(ops.log1p)
def _log1p(x: Tensor) -> Tensor:
    wide = widened(x)
    rounded = ops.add(wide, 1)
    # The quotient makes up for what the addition rounded away.
    quotient = where(ops.equal(rounded, wide), 1, ops.divide(wide, ops.subtract(rounded, 1)))
    corrected = ops.multiply(ops.log(rounded), quotient)
    return in_dtype(where(ops.equal(rounded, 1), wide, corrected), x.dtype)


@register_decomposition(ops.rsqrt)
def _rsqrt(x: Tensor) -> Tensor:
    return in_dtype(ops.divide(1, ops.sqrt(widened(x))), x.dtype)


@register_decomposition(ops.relu)
def _relu(x: Tensor) -> Tensor:
    return ops.maximum(x, 0)


def _over_one_plus_exp(numerator: Tensor, x: Tensor) -> Tensor:
    return ops.divide(numerator, ops.add(ops.exp(ops.negative(x)), 1))


@register_decomposition(ops.sigmoid)
def _sigmoid(x: Tensor) -> Tensor:
    return in_dtype(_over_one_plus_exp(1, widened(x)), x.dtype)


@register_decomposition(ops.silu)
def _silu(x: Tensor) -> Tensor:
    wide = widened(x)
    return in_dtype(_over_one_plus_exp(wide, wide), x.dtype)


@register_decomposition(ops.not_equal)
def _not_equal(x: Tensor, y: Tensor) -> Tensor:
    return ops.logical_not(ops.equal(x, y))


@register_decomposition(ops.less_equal)
def _less_equal(x: Tensor, y: Tensor) -> Tensor:
    return ops.logical_or(ops.less_than(x, y), ops.equal(x, y))


@register_decomposition(ops.greater_than)
def _greater_than(x: Tensor, y: Tensor) -> Tensor:
    return ops.less_than(y, x)


@register_decomposition(ops.greater_equal)
def _greater_equal(x: Tensor, y: Tensor) -> Tensor:
    return ops.less_equal(y, x)


@register_decomposition(ops.isnan)
def _isnan(x: Tensor) -> Tensor:
    return ops.not_equal(x, x)


@register_decomposition(ops.logical_xor)
def _logical_xor(x: Tensor, y: Tensor) -> Tensor:
    return ops.bitwise_xor(ops.logical_not(x), ops.logical_not(y))


@register_decomposition(ops.bitwise_or)
def _bitwise_or(x: Tensor, y: Tensor) -> Tensor:
    return ops.bitwise_xor(ops.bitwise_xor(x, y), ops.bitwise_and(x, y))


@register_decomposition(ops.bitwise_not)
def _bitwise_not(x: Tensor) -> Tensor:
    return ops.bitwise_xor(x, {BOOL: True, UINT8: 255}.get(x.dtype, -1))
