"""Scalars and vectors in registers. Python numbers and scalars stretch to fit a vector."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import EllipsisType
from typing import Any, TypeAlias

from llvmlite import ir

from .cpu import CPU
from .function import builder

Kind: TypeAlias = Any  # the LLVM type of one lane
I1, I8, I16, I32, I64 = map(ir.IntType, (1, 8, 16, 32, 64))
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()
VOID = ir.VoidType()

# Where registers are narrower than 32 bytes, LLVM uses two for each of ours.
REGISTER_BYTES = max(CPU.register_bytes, 32)
FLOAT32_LANES = REGISTER_BYTES // 4

_FLOAT_WIDTHS = {ir.HalfType: 16, ir.FloatType: 32, ir.DoubleType: 64}

Order: TypeAlias = tuple[int, ...] | None
Operator: TypeAlias = Callable[["Value", "Value | float"], "Value"]


def _arithmetic(on_integers: str, on_floats: str = "", *, reflected: bool = False) -> Operator:
    def operate(self: "Value", other: "Value | float") -> "Value":
        left, right = alike(other, self) if reflected else alike(self, other)
        instruction = getattr(builder(), on_floats if self.is_float else on_integers)
        return Value(instruction(left.code, right.code), left.order)

    return operate


def _comparison(symbol: str) -> Operator:
    def compare(self: "Value", other: "Value | float") -> "Value":
        left, right = alike(self, other)
        on_floats = builder().fcmp_unordered if symbol == "!=" else builder().fcmp_ordered
        instruction = on_floats if self.is_float else builder().icmp_signed
        return Value(instruction(symbol, left.code, right.code), left.order)

    return compare


@dataclass(frozen=True, eq=False)
class Value:
    """Integers compare as signed; `>>`, `//` and `%` take them as unsigned. Floats are IEEE.

    If the lanes are shuffled, `order` gives the number of the lane at each place of `code`. That
    affects only speed, because lanes are matched, picked and stored by their numbers. The one
    exception is `call`, which passes them in their shuffled order.
    """

    code: Any
    order: Order = None

    @property
    def lanes(self) -> int:
        return getattr(self.code.type, "count", 1)

    @property
    def kind(self) -> Kind:
        return getattr(self.code.type, "element", self.code.type)

    @property
    def is_float(self) -> bool:
        return _is_float(self.kind)

    @property
    def bits(self) -> "Value":
        return self.view(integer(width(self.kind)))

    @property
    def unordered(self) -> "Value":
        """The lanes in their shuffled order, for work in which their numbers don't matter."""
        return Value(self.code)

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __rsub__ = _arithmetic("sub", "fsub", reflected=True)
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __truediv__ = _arithmetic("", "fdiv")
    __rtruediv__ = _arithmetic("", "fdiv", reflected=True)
    __floordiv__ = _arithmetic("udiv")
    __mod__ = _arithmetic("urem")
    __and__ = __rand__ = _arithmetic("and_")
    __or__ = __ror__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rlshift__ = _arithmetic("shl", reflected=True)
    __rshift__ = _arithmetic("lshr")
    shift_signed = _arithmetic("ashr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")
    differs = _comparison("!=")

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        return Value(builder().fneg(self.code), self.order) if self.is_float else 0 - self

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self) if self.is_float else maximum(self, -self)

    def __bool__(self) -> bool:
        raise TypeError("This value is not known until the code runs: use `if_then` or `where`")

    def view(self, kind: Kind) -> "Value":
        """The same bits, as however many lanes of `kind` they make."""
        lanes = self.lanes * width(self.kind) // width(kind)
        source = self if lanes == self.lanes else self.arranged(None)
        return Value(builder().bitcast(source.code, vector(kind, lanes)), source.order)

    def to(self, kind: Kind, *, signed: bool = False) -> "Value":
        """Convert each lane. Integers are cut or extended; `signed` says how they are read."""
        widens = width(kind) > width(self.kind)
        if _is_float(kind) and self.is_float:
            instruction = "fpext" if widens else "fptrunc"
        elif _is_float(kind):
            instruction = "sitofp" if signed else "uitofp"
        elif self.is_float:
            instruction = "fptosi"
        else:
            instruction = ("sext" if signed else "zext") if widens else "trunc"
        return Value(
            getattr(builder(), instruction)(self.code, vector(kind, self.lanes)), self.order
        )

    def pick(self, lanes: Iterable[int], other: "Value | None" = None) -> "Value":
        """The lanes with these numbers. Those of `other` are numbered after the last of our own."""
        second = self if other is None else other
        indices = tuple(lanes)
        if self.order or second.order:
            places = [*self._places(), *(self.lanes + place for place in second._places())]
            indices = tuple(places[lane] for lane in indices)
        if indices == tuple(range(self.lanes)):
            return Value(self.code)
        mask = _shuffle_mask(indices)
        picked = builder().shuffle_vector(_as_vector(self), _as_vector(second), mask)
        return Value(picked if len(indices) > 1 else builder().extract_element(picked, I32(0)))

    def _places(self) -> Sequence[int]:
        """Where each lane lies in `code`."""
        numbers = range(self.lanes)
        return sorted(numbers, key=self.order.__getitem__) if self.order else numbers

    def arranged(self, order: Order) -> "Value":
        if order == self.order:
            return self
        return Value(self.pick(order or range(self.lanes)).code, order)

    def lanes_at(self, places: Iterable[int]) -> Order:
        order = tuple(place if self.order is None else self.order[place] for place in places)
        return None if order == tuple(range(self.lanes)) else order

    def repeat(self, lanes: int, order: Order | EllipsisType = ...) -> "Value":
        """Stretch to this many lanes, by repeating each in turn. `order` arranges the result."""
        own = self.lanes
        if lanes == own:
            return self if order is ... else self.arranged(order)
        order = None if order is ... else order
        picked = self.pick([lane * own // lanes for lane in order or range(lanes)])
        return Value(picked.code, order)

    def split(self, lanes: int) -> list["Value"]:
        return [self.pick(range(start, start + lanes)) for start in range(0, self.lanes, lanes)]


Number: TypeAlias = Value | float
Index: TypeAlias = Value | int


def integer(bits: int) -> Kind:
    return ir.IntType(bits)


def width(kind: Kind) -> int:
    return int(_FLOAT_WIDTHS.get(type(kind)) or kind.width)


def vector(kind: Kind, lanes: int) -> Any:
    return kind if lanes == 1 else ir.VectorType(kind, lanes)


def constant(number: float, kind: Kind = I64, lanes: int = 1) -> Value:
    scalar = ir.Constant(kind, float(number) if _is_float(kind) else int(number))
    return Value(scalar if lanes == 1 else _Splat(scalar, lanes))


def constants(numbers: Sequence[int], kind: Kind) -> Value:
    return Value(ir.Constant(ir.VectorType(kind, len(numbers)), list(numbers)))


def word(index: Index) -> Value:
    return index if isinstance(index, Value) else constant(index)


def lane_numbers(kind: Kind, lanes: int) -> Value:
    return constants(range(lanes), kind)


def alike(*numbers: Number, like: Value | None = None) -> list[Value]:
    """Give the numbers one kind, and one count and order of lanes, which also suit `like`."""
    values = [number for number in numbers if isinstance(number, Value)]
    kind = values[0].kind if values else I64
    values += [] if like is None else [like]
    lanes = max((value.lanes for value in values), default=1)
    order = next((value.order for value in values if value.order), None)

    def fitted(number: Number) -> Value:
        if isinstance(number, Value):
            return number.repeat(lanes, order)
        return Value(constant(number, kind, lanes).code, order)

    return [fitted(number) for number in numbers]


def join(parts: Sequence[Value]) -> Value:
    """One vector from a power of two of equal parts."""
    if len(parts) == 1:
        return parts[0]
    first, second = join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])
    return first.pick(range(2 * first.lanes), second)


def where(condition: Value, chosen: Number, otherwise: Number) -> Value:
    first, second = alike(chosen, otherwise, like=condition)
    mask = condition.arranged(first.order) if condition.lanes > 1 else condition
    return Value(builder().select(mask.code, first.code, second.code), first.order)


def minimum(first: Value, second: Number) -> Value:
    """The lesser; `second` if they are equal or either is NaN, which x86 does in one step."""
    return where(first < second, first, second)


def maximum(first: Value, second: Number) -> Value:
    """The greater; `second` if they are equal or either is NaN."""
    return where(first > second, first, second)


def clamp(value: Value, low: Number, high: Number) -> Value:
    """Keeps NaN, and the sign of a zero that equals a bound."""
    value, lowest, highest = alike(value, low, high)
    return minimum(highest, maximum(lowest, value))


def is_nan(value: Value) -> Value:
    return value.differs(value)


def is_finite(value: Value) -> Value:
    return abs(value) < float("inf")


def any_lane(mask: Value) -> Value:
    return mask.unordered.view(integer(mask.lanes)).differs(0)


def all_lanes(mask: Value) -> Value:
    return ~any_lane(~mask)


def pairwise(combine: Callable[[Value, Value], Value], parts: Sequence[Value]) -> Value:
    """Combine as a balanced tree, whose steps don't wait for each other."""
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    return combine(pairwise(combine, parts[:middle]), pairwise(combine, parts[middle:]))


def all_within(values: Value, limit: float) -> Value:
    """Whether no magnitude is above the limit. As integers, NaNs lie above every limit."""
    parts = abs(values).bits.unordered.split(min(values.lanes, FLOAT32_LANES))
    largest = pairwise(maximum, parts)
    return ~any_lane(largest > constant(limit, values.kind).bits)


def any_nan(values: Value) -> Value:
    """Whether a vector of two lanes or more holds a NaN. One comparison tests two registers."""
    parts = [part.code for part in values.unordered.split(min(values.lanes // 2, FLOAT32_LANES))]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    unordered = [Value(builder().fcmp_unordered("uno", *pair)) for pair in pairs]
    return any_lane(pairwise(operator.or_, unordered))


def intrinsic(name: str, *arguments: Number) -> Value:
    """An LLVM intrinsic whose arguments and result all have one type."""
    values = alike(*arguments)
    first = values[0]
    result = call(f"llvm.{name}.{type_suffix(first)}", first.code.type, *values)
    return Value(result.code, first.order)


def type_suffix(value: Value) -> str:
    """How the name of an intrinsic spells this value's type."""
    lanes = f"v{value.lanes}" if value.lanes > 1 else ""
    return f"{lanes}{'f' if value.is_float else 'i'}{width(value.kind)}"


def call(function: str | Value, result: Kind, *arguments: Value) -> Value:
    """Call a C function by its name or its address."""
    signature = ir.FunctionType(result, [argument.code.type for argument in arguments])
    if isinstance(function, Value):
        callee = builder().inttoptr(function.code, signature.as_pointer())
    else:
        module = builder().module
        callee = module.globals.get(function) or ir.Function(module, signature, function)
    return Value(builder().call(callee, [argument.code for argument in arguments]))


class _Splat(ir.Constant):  # type: ignore[misc]
    """A constant that is the same in every lane. llvmlite would spell out each lane."""

    def __init__(self, scalar: Any, lanes: int) -> None:
        self.type, self.constant = ir.VectorType(scalar.type, lanes), scalar

    def get_reference(self) -> str:
        return f"splat ({self.constant})"


def _is_float(kind: Kind) -> bool:
    return type(kind) in _FLOAT_WIDTHS


@lru_cache(maxsize=1024)
def _shuffle_mask(indices: tuple[int, ...]) -> Any:
    """The same few masks come up in every kernel, and llvmlite is slow to make them."""
    return ir.Constant(ir.VectorType(I32, len(indices)), indices)


def _as_vector(value: Value) -> Any:
    if value.lanes > 1:
        return value.code
    empty = ir.Constant(ir.VectorType(value.kind, 1), ir.Undefined)
    return builder().insert_element(empty, value.code, I32(0))
