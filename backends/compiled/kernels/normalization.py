"""The norms. They are accurate even where squares of the elements overflow float32 or underflow."""

from dataclasses import dataclass

from .... import ops
from ....ops.formats import FLOAT64, FLOATS
from ....registry import Layout, Spec
from ..codegen.control import WIDE, Variable, if_then
from ..codegen.launch import Run, float_words
from ..codegen.values import F32, F64, Kind, Value, alike, all_lanes, intrinsic, is_finite, where
from ..declaration import kernel
from ..formats.stored import working_kind
from ..maths import multiply_add
from ..nests import Accumulator, Lines, Place, along_axis, along_rows, axes_of, with_inner_axes
from ..nests.spans import Spacing
from .statistics import mean_and_variance

_X, _OUT = 0, -1
_COST = 2
# Below this mean, squares that underflow in float32 could matter.
_LEAST_QUICK_SQUARE = 2.0**-100
# If the squared mean is more of the mean square than this, their difference is too inaccurate.
_MOST_CANCELLED = 0.9


@dataclass(frozen=True)
class RowNorm:
    """`layer_norm` if it `centres`, else `rms_norm`. The weight and the bias follow x."""

    centres: bool
    has_weight: bool
    has_bias: bool

    def emit(self, lines: Lines) -> None:
        kind = working_kind(lines.dtypes[_X])
        mean, variance = self._statistics(lines)
        centre, scale = mean.to(kind), _inverse_root(variance + lines.constant(0)).to(kind)

        def normalize(place: Place) -> None:
            x = place.read(_X)
            values = (x - centre if self.centres else x) * scale
            if self.has_weight:
                values *= place.read(1)
            place.write(_OUT, values + place.read(_OUT - 1) if self.has_bias else values)

        lines.each(normalize)

    def _statistics(self, lines: Lines) -> tuple[Value, Value]:
        """The mean, which is 0 unless this centres, and the mean squared distance from it."""
        if lines.dtypes[_X] == FLOAT64:
            return mean_and_variance(lines) if self.centres else self._raw_moments(lines, F64, WIDE)
        mean, square = self._raw_moments(lines, F32, WIDE)
        results = Variable(mean), Variable(square - mean * mean)
        is_accurate = (square > _LEAST_QUICK_SQUARE) & is_finite(square)
        is_accurate &= mean * mean < _MOST_CANCELLED * square
        with if_then(~all_lanes(is_accurate), likely=False):
            careful = (
                mean_and_variance(lines, 0) if self.centres else self._raw_moments(lines, F64, 0)
            )
            for result, value in zip(results, careful, strict=True):
                result.set(where(is_accurate, result.get(), value))
        return results[0].get(), results[1].get()

    def _raw_moments(self, lines: Lines, kind: Kind, lanes: int) -> tuple[Value, Value]:
        total, squares = Accumulator(lines), Accumulator(lines)

        def include(place: Place) -> None:
            x = place.read(_X, kind)
            squares.include_squares(place, x)
            if self.centres:
                total.include(place, x)

        lines.each(include, lanes)
        share = 1 / lines.length.to(F64)
        square = squares.result() * share
        return total.result() * share if self.centres else alike(square, 0)[1], square


def _inverse_root(x: Value) -> Value:
    return 1 / intrinsic("sqrt", x)


def _row_norm(
    x: Layout, weight: Layout | None, bias: Layout | None, epsilon: float, centres: bool
) -> Run:
    recipe = RowNorm(centres, weight is not None, bias is not None)
    given = [each for each in (weight, bias) if each is not None]
    layouts = [x, *given, Layout(x.shape, x.dtype)]
    return along_axis(recipe, layouts, -1, float_words(epsilon), cost=_COST)


@kernel(ops.rms_norm, FLOATS)
def rms_norm(x: Layout, weight: Layout | None, *, epsilon: float) -> Run:
    return _row_norm(x, weight, None, epsilon, centres=False)


@kernel(ops.layer_norm, FLOATS)
def layer_norm(x: Layout, weight: Layout | None, bias: Layout | None, *, epsilon: float) -> Run:
    return _row_norm(x, weight, bias, epsilon, centres=True)


@dataclass(frozen=True)
class BatchNorm:
    """The mean, the variance, the weight and the bias follow x."""

    has_weight: bool
    has_bias: bool

    def emit(self, lines: Lines) -> None:
        def factors(place: Place) -> tuple[Value, Value, Value | float]:
            variance = place.read(2)
            scale = _inverse_root(variance + lines.constant(0).to(variance.kind))
            bias = place.read(_OUT - 1) if self.has_bias else -0.0
            return place.read(1), scale * place.read(3) if self.has_weight else scale, bias

        is_one_channel = all(x.spacing is Spacing.REPEATED for x in lines.cursors[1:_OUT])
        shared = factors(lines.start) if is_one_channel else None

        def normalize(place: Place) -> None:
            mean, scale, bias = shared or factors(place)
            place.write(_OUT, multiply_add(place.read(_X) - mean, scale, bias))

        lines.each(normalize)


@kernel(ops.batch_norm, FLOATS)
def batch_norm(
    x: Layout,
    mean: Layout,
    variance: Layout,
    weight: Layout | None,
    bias: Layout | None,
    *,
    epsilon: float,
    out: Spec,
) -> Run:
    given = (mean, variance, weight, bias)
    by_channel = [with_inner_axes(each, x.ndim - 2) for each in given if each is not None]
    recipe = BatchNorm(weight is not None, bias is not None)
    layouts = [x, *by_channel, Layout(out.shape, out.dtype)]
    return along_rows(recipe, layouts, axes_of(layouts, out.shape), float_words(epsilon))
