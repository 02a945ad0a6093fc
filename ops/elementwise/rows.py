"""How one row of the table becomes an op: its signature, its checks and its error bound."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Unpack

import numpy as np

from ...registry import (
    Array,
    DType,
    Placement,
    Spec,
    Tensor,
    define_op,
    dtype_name,
    register_error_bound,
)
from ..arguments import broadcast_shape, inferred, require_dtype, require_same_dtype
from ..error_bounds import as_float64, least_normal, ulp
from ..formats import BOOL, FLOAT64, FLOATS, working_dtype


@dataclass(frozen=True)
class Row:
    """Everything that is known of one elementwise op.

    Attributes:
        function: The reference. It gets integers and bool as they are. It gets floats in float64
            if the op is inexact, and else in float32 or float64. Its result is rounded once.
        ulps: How far a float32 or float64 result may be from the reference, in units in the last
            place. A 16-bit result may be off by one. With 0 only the sign of a zero may differ,
            and with None the op is exact, bit for bit.
        underflow: A result may also be off by this many times the least normal number, since the
            usual formula underflows that much too early.
        error_16_bit: The error allowed in a 16-bit result instead, as a function of its ULP.
        to_bool: The result is bool. Otherwise it has x's dtype.
        truth: The op reads only whether elements are zero, so `x` and `y` may differ in dtype.
        factor: Beside a float `x`, a one-element `y` may have any float dtype.
        divides: An integer `y` must hold no zero.
    """

    name: str
    arity: int
    dtypes: tuple[DType, ...]
    function: Callable[..., Any]
    ulps: int | None = None
    underflow: int = 0
    error_16_bit: Callable[[Array], Array] | None = None
    to_bool: bool = False
    truth: bool = False
    factor: bool = False
    divides: bool = False


class UnaryOp(Protocol):
    """The type of an elementwise op of one tensor."""

    def __call__(self, x: Tensor, **_: Unpack[Placement]) -> Tensor: ...


class BinaryOp(Protocol):
    """The type of an elementwise op of two tensors."""

    def __call__(self, x: Tensor, y: Tensor, **_: Unpack[Placement]) -> Tensor: ...


ROWS: dict[str, Row] = {}


def unary(
    name: str, dtypes: tuple[DType, ...], function: Callable[..., Any], doc: str, **options: Any
) -> UnaryOp:
    """Define an op of one tensor. The options are the other fields of `Row`."""
    row = Row(name, 1, dtypes, function, **options)

    def body(x: Tensor, **_: Unpack[Placement]) -> Tensor:
        require_dtype("x", x, dtypes)
        return Spec(x.shape, BOOL if row.to_bool else x.dtype)

    op: UnaryOp = _define(row, body, doc)
    return op


def binary(
    name: str, dtypes: tuple[DType, ...], function: Callable[..., Any], doc: str, **options: Any
) -> BinaryOp:
    """Define an op of two tensors, which broadcast. The options are the other fields of `Row`."""
    row = Row(name, 2, dtypes, function, **options)

    def body(x: Tensor, y: Tensor, **_: Unpack[Placement]) -> Tensor:
        require_dtype("x", x, dtypes)
        if row.truth:
            require_dtype("y", y, dtypes)
        elif y.dtype != x.dtype:
            _require_factor(row, x, y)
        result = Spec(broadcast_shape(x=x, y=y), BOOL if row.to_bool else x.dtype)
        if row.divides and x.dtype not in FLOATS and result.size:
            return inferred(result, {"y": _check_divisor})
        return result

    op: BinaryOp = _define(row, body, doc)
    return op


def _define(row: Row, body: Callable[..., Any], doc: str) -> Any:
    # With these names the op pickles, and `help` shows it, as if it were written out in the table.
    body.__name__ = body.__qualname__ = row.name
    body.__module__ = f"{__package__}.table"
    body.__doc__ = f"{doc}\n\n{_details(row)}"
    has_rule = row.arity == 2 and not row.truth
    op = define_op(literals=partial(_literal_dtype, row) if has_rule else None)(body)
    if row.ulps is not None or row.error_16_bit:
        register_error_bound(op)(partial(_error_bound, row))
    ROWS[row.name] = row
    return op


def _details(row: Row) -> str:
    """The part of an op's docstring that follows from its row."""
    lines = [f"x may be {', '.join(dtype.name for dtype in row.dtypes)}."]
    if row.arity == 2:
        lines.append(
            f"y broadcasts with x, and has {'any of these' if row.truth else 'its'} dtype."
        )
    if row.factor:
        lines.append(
            "Beside a float x, a one-element y may be any float, and is not rounded first."
        )
    if row.divides:
        lines.append("An integer y must hold no zero.")
    if row.ulps:
        lines.append(f"The error in float32 and float64 is at most {row.ulps} ULPs.")
    return "\n".join(lines)


def _require_factor(row: Row, x: Spec, y: Spec) -> None:
    """Refuse a `y` whose dtype is not x's, unless it is a factor that the row allows."""
    if not (row.factor and x.dtype in FLOATS):
        require_same_dtype("y", y, "x", x)
    require_dtype("y", y)
    if y.size != 1:
        raise TypeError(
            f"y must be {dtype_name(x.dtype)} like x, or have one element, "
            f"not {dtype_name(y.dtype)} of shape {y.shape}"
        )


def _literal_dtype(
    row: Row, name: str, known: Mapping[str, Spec], attrs: Mapping[str, Any]
) -> DType | None:
    """A Python number or list takes the dtype of the other side, but a factor stays wide."""
    other = known.get("x" if name == "y" else "y")
    if other is None or other.dtype not in row.dtypes:
        return None
    if row.factor and other.dtype in FLOATS:
        if name == "y":
            return working_dtype(other.dtype)
        if row.name == "multiply" and other.size == 1:
            return FLOAT64  # y is the factor, and the numbers that it scales keep their precision.
    return other.dtype


def _check_divisor(y: Array) -> None:
    if np.count_nonzero(y) < y.size:
        raise ValueError("y holds a zero, and integers cannot be divided by zero")


@np.errstate(all="ignore")
def _error_bound(row: Row, *tensors: Array) -> Any:
    dtype = tensors[0].dtype
    if dtype not in FLOATS:
        return None
    own_rule = row.error_16_bit if dtype.itemsize == 2 else None
    if not row.ulps and not own_rule:
        return row.ulps
    gap = ulp(row.function(*map(as_float64, tensors)), dtype)
    if own_rule:
        return own_rule(gap)
    return gap * (1 if dtype.itemsize == 2 else row.ulps) + row.underflow * least_normal(dtype)
