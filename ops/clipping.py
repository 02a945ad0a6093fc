"""Gradient clipping: plain functions over the ops, which read back only scalars."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..registry import Spec, Tensor, default_float_mode, infer, to_host
from ..registry.core.float_mode import float_mode_is_default
from ..registry.tensor.allocation import SMALLEST_KEPT_BYTES, allocator
from .arguments import as_number
from .elementwise import cast, multiply
from .formats import FLOAT16, FLOAT32
from .reductions import abs_max
from .reductions.norms import squared_l2_norm

# Above this, the float32 squares that underflowed cannot add up to a visible share of the sum.
_LEAST_TRUSTED_SUM = 2.0**-80
# A factor within 2^±100 is a normal float32.
_LARGEST_SHIFT = 100


class Clipped(NamedTuple):
    """The clipped gradients, and their joint norm before clipping."""

    gradients: list[Tensor]
    norm: float


def clip_by_norm(x: Tensor, max_norm: float, *, device: Any = None) -> Tensor:
    """Scale `x` by `max_norm / max(norm, max_norm)`, where `norm` is its L2 norm.

    This is `clip_by_global_norm` for one tensor, and treats overflow, NaN and infinity alike.
    """
    if not float_mode_is_default():
        return default_float_mode()(clip_by_norm)(x, max_norm, device=device)
    limit = _as_limit("clip_by_norm: max_norm", max_norm)
    return _clip([x], "clip_by_norm: x", limit, device)[0][0]


@default_float_mode()
def clip_by_global_norm(xs: Iterable[Tensor], clip_norm: float, *, device: Any = None) -> Clipped:
    """Scale every tensor by `clip_norm / max(norm, clip_norm)`, where `norm` is their joint norm.

    Finite gradients are clipped correctly even where their squares overflow or underflow. A NaN
    or infinite one makes the norm NaN or infinite and every result NaN, so that it cannot pass
    unseen. Gradients stay on their device; only scalars cross.

    Args:
        xs: A list of float16, bfloat16, float32 and float64 tensors, in any mix.
        clip_norm: The limit, which must be positive.

    Returns:
        The new tensors, each in its own dtype, and the norm as a Python float.
    """
    limit = _as_limit("clip_by_global_norm: clip_norm", clip_norm)
    if hasattr(xs, "shape") or isinstance(xs, Mapping) or not isinstance(xs, Iterable):
        raise TypeError(
            f"clip_by_global_norm: xs must be a list of tensors, not {type(xs).__name__}"
        )
    return Clipped(*_clip(list(xs), "clip_by_global_norm: xs[{}]", limit, device))


def _as_limit(name: str, value: Any) -> float:
    if type(value) is float and value > 0:
        return value
    limit = as_number(name, value)
    if not limit > 0:
        raise ValueError(f"{name} must be positive, not {value}")
    return limit


def _clip(xs: list[Tensor], name: str, limit: float, device: Any) -> tuple[list[Tensor], float]:
    """Clip the gradients. `name`, formatted with an index, is what an error calls one of them."""
    # The norm is root * 2^exponent, since that of finite float64 gradients can overflow.
    root, exponent = _root(_squares(xs, name, device)), 0
    if not _LEAST_TRUSTED_SUM <= root * root < math.inf:
        root, exponent = _rescaled_norm(xs, device)
    try:
        norm = math.ldexp(root, exponent)
    except OverflowError:
        norm = math.inf

    if not math.isfinite(root):
        factor, shift = math.nan, 0
    elif norm <= limit:
        factor, shift = 1.0, 0
    else:
        limit_fraction, limit_exponent = math.frexp(limit)
        factor, shift = math.frexp(limit_fraction / root)
        shift += limit_exponent - exponent
    return _scale(xs, factor, shift, device), norm


def _squares(xs: list[Tensor], name: str, device: Any) -> list[Tensor]:
    squares = []
    for index, x in enumerate(xs):
        try:
            squares.append(squared_l2_norm(x, device=device))
        except (TypeError, ValueError) as error:
            if type(error) not in (TypeError, ValueError):
                raise
            raise type(error)(f"{name.format(index)}: {error}") from None
    return squares


def _read(scalars: list[Tensor]) -> list[float]:
    """Fetch results that were all launched first, so that a device is waited for only once."""
    return [to_host(scalar).item() for scalar in scalars]


def _root(squares: list[Tensor]) -> float:
    try:
        return math.sqrt(math.fsum(_read(squares)))
    except OverflowError:
        return math.inf


def _rescaled_norm(xs: list[Tensor], device: Any) -> tuple[float, int]:
    """The norm as (root, exponent), from gradients brought near 1 by a power of two."""
    peaks = _read([abs_max(x, device=device) for x in xs])
    peak = math.nan if any(map(math.isnan, peaks)) else max(peaks, default=0.0)
    if not 0 < peak < math.inf:
        return peak, 0
    exponent = math.frexp(peak)[1]
    near_one = (_scale([_with_range(x, device)], 1.0, -exponent, device)[0] for x in xs)
    return _root([squared_l2_norm(x, device=device) for x in near_one]), exponent


def _with_range(x: Tensor, device: Any) -> Tensor:
    """Widen float16, whose few exponents would round a rescaled gradient."""
    is_half = infer(abs_max, x).dtype == FLOAT16
    return cast(x, dtype=FLOAT32, device=device) if is_half else x


def _scale(xs: list[Tensor], factor: float, shift: int, device: Any) -> list[Tensor]:
    """Each `x * factor * 2^shift`, in several steps where float32 cannot hold that multiplier."""
    while abs(shift) > _LARGEST_SHIFT:
        step = _LARGEST_SHIFT if shift > 0 else -_LARGEST_SHIFT
        xs = _scale(xs, 1.0, step, device)
        shift -= step
    multiplier = math.ldexp(factor, shift)
    pairs = zip(xs, _reused_outputs(xs), strict=True)
    return [multiply(x, multiplier, device=device, out=out) for x, out in pairs]


def _reused_outputs(xs: list[Tensor]) -> Sequence[Tensor | None]:
    """For a model's worth of host gradients, reusing dead results spares most page faults."""
    on_host = len(xs) > 1 and all(type(x) is np.ndarray for x in xs)
    if on_host and sum(x.nbytes for x in xs) >= SMALLEST_KEPT_BYTES:
        return [allocator(Spec(x.shape, x.dtype), keep=True)() for x in xs]
    return [None] * len(xs)
