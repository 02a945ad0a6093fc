"""The rows of the elementwise table, each with a formula, and the ops that are much like them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from .... import ops
from ....ops.dtype_groups import MODEL_DTYPES
from ....ops.elementwise import ROWS, Row
from ....ops.formats import BOOL, FLOATS
from ....registry import DType, Layout, Spec
from .. import maths
from ..codegen.launch import Run
from ..codegen.values import Value, alike, intrinsic, is_nan, where
from ..declaration import kernel
from ..formats.stored import working_kind
from ..loops import Elements, Recipe
from ..nests import (
    LONG_RECIPE,
    as_bits,
    elementwise,
    from_number,
    greater_or_nan,
    lesser_or_nan,
    to_number,
)
from .logical import logical


class Formula(NamedTuple):
    """An op's arithmetic on decoded values, and its work beside that of copying an element."""

    function: Callable[..., Value]
    cost: int = 1


def _sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, alike(x, 0)[1]))


FORMULAS = {
    "add": Formula(operator.add),
    "subtract": Formula(operator.sub),
    "multiply": Formula(operator.mul),
    "divide": Formula(operator.truediv),
    "floor_divide": Formula(maths.floor_divide, LONG_RECIPE),
    "fmod": Formula(maths.fmod, LONG_RECIPE),
    "remainder": Formula(maths.remainder, LONG_RECIPE),
    "pow": Formula(maths.power, LONG_RECIPE),
    "maximum": Formula(greater_or_nan),
    "minimum": Formula(lesser_or_nan),
    "negative": Formula(operator.neg),
    "abs": Formula(abs),
    "sign": Formula(_sign),
    "reciprocal": Formula(lambda x: 1 / x),
    "floor": Formula(partial(intrinsic, "floor")),
    "ceil": Formula(partial(intrinsic, "ceil")),
    "trunc": Formula(partial(intrinsic, "trunc")),
    "round": Formula(partial(intrinsic, "rint")),
    "exp": Formula(maths.exp, 2),
    "expm1": Formula(maths.expm1, LONG_RECIPE),
    "log": Formula(maths.log, 4),
    "log1p": Formula(maths.log1p, LONG_RECIPE),
    "sqrt": Formula(partial(intrinsic, "sqrt")),
    "rsqrt": Formula(lambda x: 1 / intrinsic("sqrt", x), 2),
    "sin": Formula(maths.sin, LONG_RECIPE),
    "cos": Formula(maths.cos, LONG_RECIPE),
    "atan2": Formula(partial(maths.by_lane, "atan2"), LONG_RECIPE),
    "tanh": Formula(maths.tanh, 4),
    "erf": Formula(maths.erf, 4),
    "relu": Formula(lambda x: where(x < 0, 0, x)),
    "sigmoid": Formula(maths.sigmoid, 4),
    "silu": Formula(maths.silu, 4),
    "equal": Formula(Value.equals),
    "not_equal": Formula(Value.differs),
    "less_than": Formula(operator.lt),
    "less_equal": Formula(operator.le),
    "greater_than": Formula(operator.gt),
    "greater_equal": Formula(operator.ge),
    "isnan": Formula(is_nan),
    "logical_and": Formula(operator.and_),
    "logical_or": Formula(operator.or_),
    "logical_xor": Formula(operator.xor),
    "logical_not": Formula(operator.invert),
    "bitwise_and": Formula(operator.and_),
    "bitwise_or": Formula(operator.or_),
    "bitwise_xor": Formula(operator.xor),
    "bitwise_not": Formula(operator.invert),
    # These are no rows of the table.
    "gelu": Formula(maths.gelu, 4),
    "gelu_by_tanh": Formula(maths.gelu_by_tanh, 4),
    "square": Formula(lambda x, _: x * x),
    "cube": Formula(lambda x, _: x * x * x),
    "doubled_product": Formula(lambda x, y: x * y * 2),
}
_QUICK_POWERS = {2: "square", 3: "cube"}


@dataclass(frozen=True)
class Arithmetic(Recipe):
    """A formula on the sources, whose result has this dtype."""

    formula: str
    dtype: DType

    def result(self, elements: Elements) -> Value:
        kind = working_kind(*(x.dtype for x in elements.sources))
        numbers = alike(*(to_number(x, kind) for x in elements.sources))
        return from_number(FORMULAS[self.formula].function(*numbers), self.dtype)


def arithmetic(formula: str, *inputs: Layout, out: Spec) -> Run:
    if formula == "add" and out.dtype == BOOL:
        formula = "bitwise_or"
    return elementwise(Arithmetic(formula, out.dtype), inputs, out, FORMULAS[formula].cost)


def _power_of_one_exponent(x: Layout, y: Layout, out: Spec) -> Run:
    """Models square and cube far more often than they raise to any other power."""

    @cache
    def stage(formula: str) -> Run:
        return arithmetic(formula, x, y, out=out)

    return lambda x, y, out: stage(_QUICK_POWERS.get(y.item(), "pow"))(x, y, out)


def _kernel_of(row: Row) -> Callable[..., Run]:
    def stage(*inputs: Layout, out: Spec) -> Run:
        if row.truth:
            return logical(FORMULAS[row.name].function, inputs, out)
        if row.name == "pow" and inputs[1].size == 1:
            return _power_of_one_exponent(inputs[0], inputs[1], out)
        return arithmetic(row.name, *inputs, out=out)

    return stage


for _row in ROWS.values():
    if _row.name in FORMULAS:
        kernel(getattr(ops, _row.name), _row.dtypes)(_kernel_of(_row))


@kernel(ops.gelu, FLOATS)
def gelu(x: Layout, *, approximate: bool, out: Spec) -> Run:
    return arithmetic("gelu_by_tanh" if approximate else "gelu", x, out=out)


@kernel(ops.squared_l2_norm_grad, FLOATS)
def squared_l2_norm_grad(x: Layout, out_grad: Layout, *, out: Spec) -> Run:
    return arithmetic("doubled_product", x, Layout((), out_grad.dtype), out=out)


@dataclass(frozen=True)
class Choose(Recipe):
    def result(self, elements: Elements) -> Value:
        condition, x, y = (source.bits for source in elements.sources)
        return where(condition.differs(0), x, y)


@kernel(ops.where, MODEL_DTYPES)
def choose(condition: Layout, x: Layout, y: Layout, *, out: Spec) -> Run:
    return elementwise(Choose(), [condition, as_bits(x), as_bits(y)], as_bits(out))
