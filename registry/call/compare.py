"""The one comparison of a result with the reference's, for `verify`, the kit and tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

from ..core.float_mode import default_float_mode
from ..core.spec import Array
from ..kernel.kernel import Kernel, Tolerance
from ..kernel.numerics import Numerics
from ..kernel.plugins import get_backend
from ..op.hooks import error_bounds, summations
from ..op.inference import Call
from .habits import flushed, is_ieee_float, results_when_flushing, summing_error, ulp
from .mismatches import Mismatch, mismatch_at, same_bits, wrong_places

EXACT = Numerics()
_LEADING_BITS = 5
_ULPS_TRIED = (1, 2, 4, 8, 16, 64, 256)


def numerics_of(kernel: Kernel) -> Numerics:
    """What a kernel is held to. A whole back end's `ulps` don't loosen the ops that are exact."""
    numerics = kernel.numerics or EXACT
    if numerics is get_backend(kernel.backend).numerics and kernel.full_op_name not in error_bounds:
        return replace(numerics, ulps=None)
    return numerics


@default_float_mode()
def compare(
    actual: Any,
    expected: Any,
    *,
    bound: Any = None,
    tolerance: Tolerance | None = None,
    output: str = "out",
) -> Mismatch | None:
    """None if two host arrays have the same shape, dtype and bits; any NaN equals any NaN.

    Finite elements may also differ by `bound`, an absolute error that broadcasts to them, or by
    `tolerance`.
    """
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return mismatch_at(None, actual, expected, output)
    places = wrong_places(actual, expected, bound, tolerance)
    return mismatch_at(places, actual, expected, output) if places.size else None


class Judge:
    """One call and the reference's results. A bound is worked out only if the bits differ."""

    def __init__(
        self,
        call: Call,
        inputs: Sequence[Array],
        expected: Sequence[Array],
        tolerance: Tolerance | None = None,
    ) -> None:
        self._call, self._inputs, self._tolerance = call, inputs, tolerance
        self.expected = [np.asarray(each) for each in expected]

    @np.errstate(all="ignore")
    def mismatch(self, actual: Sequence[Array], numerics: Numerics) -> Mismatch | None:
        """How the first wrong output is wrong; None if a kernel with these habits may give them."""
        for index, (name, got) in enumerate(zip(self._call.output_names, actual, strict=True)):
            got, wanted = np.asarray(got), self.expected[index]
            if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
                return mismatch_at(None, got, wanted, name)
            if not same_bits(got, wanted) and (places := self._wrong(index, got, numerics)).size:
                return mismatch_at(places, got, wanted, name)
        return None

    def explanation(self, actual: Sequence[Array], declared: Numerics) -> Numerics | None:
        """The mildest further declaration under which these results are right, if there is one."""
        return next((n for n in self._guesses(declared) if not self.mismatch(actual, n)), None)

    def _guesses(self, declared: Numerics) -> Iterator[Numerics]:
        changes: list[dict[str, Any]] = []
        if self._sums:
            narrow = [self._call.dtype] if is_ieee_float(self._call.dtype) else []
            changes += [{"accumulator": dtype} for dtype in ("float32", *narrow)]
        elif is_ieee_float(dtype := self.expected[0].dtype):
            # An approximation keeps at least the leading bits of its result.
            most = 2 ** (ml_dtypes.finfo(dtype).nmant - _LEADING_BITS)
            changes += [{"ulps": n} for n in _ULPS_TRIED if (declared.ulps or 0) < n <= most]
        flushing = replace(declared, flushes_subnormals=True)
        yield flushing
        for start in dict.fromkeys([declared, flushing]):
            yield from (replace(start, **change) for change in changes)

    def _wrong(self, index: int, got: Array, numerics: Numerics) -> Array:
        """The flat places of the elements that match none of the results that are allowed."""
        places = self._wrong_beside(self.expected[index], index, got, numerics)
        if numerics.flushes_subnormals and places.size:
            if self._flushed_results is None:
                return places[:0]  # The op has no answer for what such a kernel sees.
            for results in self._flushed_results:
                others = self._wrong_beside(results[index], index, got, numerics)
                places = np.intersect1d(places, others, assume_unique=True)
        return places

    def _wrong_beside(self, wanted: Array, index: int, got: Array, numerics: Numerics) -> Array:
        bound = self._bounds[index]
        if is_ieee_float(wanted.dtype) and numerics != EXACT:
            bound = self._widened(bound, wanted, index, got, numerics)
        places = wrong_places(got, wanted, bound, self._tolerance)
        if places.size and (is_ieee_float(wanted.dtype) or wanted.dtype.kind == "c"):
            excused = self._may_overflow(index, numerics) & ~np.isfinite(got)
            if numerics.flushes_subnormals:
                excused = excused | (got == flushed(wanted, also_float16=True))
            places = places[~np.broadcast_to(excused, got.shape).reshape(-1)[places]]
        return places

    def _widened(
        self, bound: Any, wanted: Array, index: int, got: Array, numerics: Numerics
    ) -> Any:
        """The op's bound, with room for the declared habits."""
        if self._sums:
            count, magnitudes = self._sums[0], self._sums[1][index]
            bound = 0.0 if bound is None else bound
            if numerics.accumulator is not None:
                bound = bound + summing_error(count, magnitudes, numerics.accumulator)
            if numerics.flushes_subnormals:
                bound = bound + count * float(np.finfo(_working(wanted)).smallest_normal)
        if numerics.ulps is None:
            return bound
        sizes = np.fmax(*(np.abs(each.astype(np.float64)) for each in (wanted, got)))
        gaps = numerics.ulps * ulp(sizes, wanted.dtype)
        return gaps if bound is None else bound + gaps if self._sums else np.fmax(bound, gaps)

    def _may_overflow(self, index: int, numerics: Numerics) -> Any:
        """Where finite terms may overflow the accumulator in one order, and not in another."""
        if not self._sums:
            return np.False_
        declared, magnitudes = numerics.accumulator, self._sums[1][index]
        accumulator = _working(self.expected[index]) if declared is None else declared
        is_large = magnitudes > float(ml_dtypes.finfo(accumulator).max)
        return is_large & np.isfinite(magnitudes)

    @cached_property
    def _bounds(self) -> Sequence[Any]:
        call = self._call
        if bound := error_bounds.get(call.schema.full_name):
            return call.unpack(bound(*call.spread(self._inputs), **call.attrs))
        return [None] * len(call.outputs)

    @cached_property
    def _sums(self) -> tuple[int, Sequence[Array]] | None:
        call, summation = self._call, summations.get(self._call.schema.full_name)
        if summation is None or not is_ieee_float(call.outputs[0].dtype):
            return None
        count, magnitudes = summation(*call.spread(self._inputs), **call.attrs)
        return count, [np.asarray(each, np.float64) for each in call.unpack(magnitudes)]

    @cached_property
    def _flushed_results(self) -> list[Sequence[Array]] | None:
        try:
            return list(results_when_flushing(self._call, self._inputs))
        except ValueError:
            return None


def _working(result: Array) -> Any:
    return np.float64 if result.dtype == np.float64 else np.float32


def hint(numerics: Numerics) -> str:
    return f"That fits hardware that {numerics}. If it does, declare numerics=oy.{numerics!r}."
