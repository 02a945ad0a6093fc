"""Decodes a row of codes in registers, a step of 32 at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ....ops.formats import E2M1, E4M3FN, FLOAT16, FLOAT_FORMATS, INT4, UINT4
from ....ops.tables import code_values
from ....registry import DType
from ..codegen.control import for_range, if_then
from ..codegen.cpu import CPU
from ..codegen.memory import Memory, scratch
from ..codegen.values import (
    F16,
    F32,
    I8,
    I16,
    I32,
    I64,
    Order,
    Value,
    call,
    constants,
    join,
    lane_numbers,
    word,
)
from ..formats.decode import decode
from ..formats.stored import Stored
from ..nests.spans import Cursor, Span

STEP = 32
HALF_STEP = STEP // 2
# AVX-512 fills a register with copies of two words of nibbles, and shifts each lane by its own.
_NIBBLE_ORDER = tuple(lane // 2 + lane % 2 * 8 for lane in range(HALF_STEP))
_NIBBLE_VALUES = {
    E2M1: code_values(E2M1)[:16].tolist(),
    INT4: [float((code ^ 8) - 8) for code in range(16)],
    UINT4: [float(code) for code in range(16)],
}


class Row(NamedTuple):
    """A row's codes, and its float32 scales and zero points: one for each 2^shift columns."""

    codes: Memory
    scales: Memory
    zero_points: Memory
    shift: Value


@dataclass(frozen=True)
class Codes:
    """What the compiled code knows of the weights.

    `sharing` is how many codes of a step have one scale: all, half of them, or 1. A `ragged` row
    ends in the middle of a step.
    """

    dtype: DType
    per_byte: int
    offset: int
    has_zero_points: bool
    sharing: int
    ragged: bool

    @property
    def order(self) -> Order:
        """The order of the lanes in half a step."""
        return _NIBBLE_ORDER if self.per_byte == 2 and CPU.has_avx512 else None

    @property
    def unit(self) -> float:
        """The power of two by which `weights` is yet to be multiplied."""
        if self.dtype != E4M3FN or not CPU.converts_float16:
            return 1
        return 2.0 ** (FLOAT_FORMATS[FLOAT16].bias - FLOAT_FORMATS[E4M3FN].bias)

    @property
    def uses_table(self) -> bool:
        """Whether codes are looked up in a register, so that one product scales a whole step."""
        return CPU.has_avx512 and self.dtype in _NIBBLE_VALUES and self.sharing == STEP

    def each_step(self, length: Value, visit: Callable[[Span], None]) -> None:
        whole = length & -STEP
        with for_range(0, whole, STEP, usual_turns=100) as start:
            visit(Span(start, STEP))
        if self.ragged:
            with if_then(whole < length):
                visit(Span(whole, STEP, length - whole))

    def byte_offset(self, column: Value) -> Value:
        return column >> (self.per_byte - 1)

    def values(self, row: Row, span: Span, *, scaled: bool = True) -> list[Value]:
        """`weights`, times the unit."""
        halves = self.weights(row, span, scaled=scaled)
        return halves if self.unit == 1 else [each * self.unit for each in halves]

    def scales(self, row: Row, span: Span) -> list[Value]:
        """The scales of both halves of a step."""
        return self._factors(row.scales, row, span)

    def weights(self, row: Row, span: Span, *, scaled: bool = True) -> list[Value]:
        """Both halves of a step in float32. Lanes past the end of the row are zero."""
        source = row.codes.after(self.byte_offset(word(span.start)))
        if span.count is not None:
            stored = Span(0, STEP // self.per_byte, self.byte_offset(span.count))
            bits, source = stored.load(Cursor(source)), scratch(I8, STEP)
            source.store(0, bits)
        absent: Sequence[Value | None] = [None, None]
        scales = self.scales(row, span) if scaled else absent
        zeros = self._factors(row.zero_points, row, span) if self.has_zero_points else absent
        if self.uses_table:
            table = self._scaled(constants(_NIBBLE_VALUES[self.dtype], F32), zeros[0], scales[0])
            halves = [_look_up(table, each) for each in self._nibbles(source)]
        else:
            halves = list(map(self._scaled, self._decoded(source), zeros, scales))
        if span.count is None:
            return halves
        counts = (span.count, span.count - HALF_STEP)
        return [Span(0, HALF_STEP, n).keep(x, 0) for n, x in zip(counts, halves, strict=True)]

    def _factors(self, memory: Memory, row: Row, span: Span) -> list[Value]:
        first = memory.at(word(span.start) >> row.shift)
        if self.sharing == STEP:
            return [first.load()] * 2
        lanes = HALF_STEP // self.sharing
        return [first.load(half * lanes, lanes) for half in (0, 1)]

    def _scaled(self, values: Value, zero: Value | None, scale: Value | None) -> Value:
        values = values - self.offset if self.offset else values
        values = values if zero is None else values - zero
        return values if scale is None else values * scale

    def _nibbles(self, source: Memory) -> list[Value]:
        """Each code in the lowest bits of a 32-bit lane. The bits above it may be anything."""
        if self.per_byte == 1:
            return [source.load(start, HALF_STEP).to(I32) for start in (0, HALF_STEP)]
        if self.order is None:
            words = [source.view(I32).load(k).repeat(8) for k in range(4)]
            eights = [each >> (lane_numbers(I32, 8) << 2) for each in words]
            return [join(eights[:2]), join(eights[2:])]
        shifts = constants([lane % 8 * 4 for lane in self.order], I32)
        pairs = [source.view(I64).load(half).repeat(8).view(I32) for half in (0, 1)]
        return [replace(each >> shifts, order=self.order) for each in pairs]

    def _decoded(self, source: Memory) -> list[Value]:
        if self.dtype in _NIBBLE_VALUES:
            return [_decode_nibbles(each, self.dtype) for each in self._nibbles(source)]
        if self.unit != 1:
            halves = _e4m3_as_float16(source.load(0, STEP)).split(HALF_STEP)
            return [each.to(F32) for each in halves]
        parts = [source.load(start, HALF_STEP) for start in (0, HALF_STEP)]
        return [decode(Stored(bits, self.dtype)) for bits in parts]


def _look_up(table: Value, index: Value) -> Value:
    """The instructions read only as many low bits of an index as a register has lanes."""
    name = "llvm.x86.avx512.permvar.sf.512" if table.lanes == 16 else "llvm.x86.avx2.permps"
    parts = index.unordered.split(table.lanes)
    found = join([call(name, table.code.type, table, part) for part in parts])
    return replace(found, order=index.order)


def _decode_nibbles(codes: Value, dtype: DType) -> Value:
    if CPU.has_avx512:
        return _look_up(constants(_NIBBLE_VALUES[dtype], F32), codes)
    if dtype == INT4:
        return (codes << 28).shift_signed(28).to(F32, signed=True)
    if dtype == UINT4:
        return (codes & 15).to(F32, signed=True)
    if not CPU.has_avx2:
        return decode(Stored(codes.to(I8), dtype))
    magnitudes = _look_up(constants(_NIBBLE_VALUES[dtype][:8], F32), codes)
    return (magnitudes.bits | ((codes << 28) & (1 << 31))).view(F32)


def _e4m3_as_float16(codes: Value) -> Value:
    """The top bit of the exponent is set only if all the bits below it are, which makes NaN."""
    fields = codes.to(I16, signed=True) << 7
    # That bit now holds a copy of the sign, and adding 1 to the code carries into it only for NaN.
    return (fields ^ ((fields + 0x80) & 0x4000)).view(F16)
