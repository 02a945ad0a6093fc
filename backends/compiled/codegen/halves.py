"""Splits lanes into halves and joins them, in the order of lanes that takes fewest shuffles."""

from dataclasses import replace

from .control import WIDE
from .packing import fills_x86_registers, packed_places
from .values import Number, Value, alike, integer, join, width

# The even and then the odd lanes of each 16-bit register. A shift or a mask parts or joins them.
PAIRED = tuple(
    lane
    for start in (0, WIDE // 2)
    for odd in (0, 1)
    for lane in range(start + odd, start + WIDE // 2, 2)
)
_EVEN, _ODD = range(0, WIDE, 2), range(1, WIDE, 2)


def to_upper_half(bits: Value) -> Value:
    """Each lane as the upper half of one that is twice as wide."""
    size = width(bits.kind)
    if bits.order != PAIRED:
        return bits.to(integer(2 * size)) << size
    pairs = bits.view(integer(2 * size))
    return replace(join([pairs << size, pairs & (-1 << size)]), order=(*_EVEN, *_ODD))


def upper_half(values: Value) -> Value:
    """The upper half of each lane, whose lower half must be zero."""
    size = width(values.kind) // 2
    if values.order != PAIRED:
        return (values >> size).to(integer(size))
    return ((values.pick(_EVEN) >> size) | values.pick(_ODD)).view(integer(size))


def halves(values: Value) -> tuple[Value, Value]:
    """The lower and the upper half of each lane."""
    size = width(values.kind) // 2
    kind, mask = integer(size), (1 << size) - 1
    if values.order == PAIRED:
        even, odd = values.pick(_EVEN), values.pick(_ODD)
        low, high = (even & mask) | (odd << size), (even >> size) | (odd & ~mask)
        return low.view(kind), high.view(kind)
    if not fills_x86_registers(values):
        return values.to(kind), (values >> size).to(kind)
    places, both = packed_places(2 * size), values.unordered.view(kind)
    low, high = (both.pick(2 * place + half for place in places) for half in (0, 1))
    order = values.lanes_at(places)
    return replace(low, order=order), replace(high, order=order)


def from_halves(low: Number, high: Value) -> Value:
    """Lanes twice as wide. This undoes the shuffle that narrowing them would leave."""
    low, high = alike(low, high)
    size, count = 2 * width(high.kind), high.lanes
    narrowed = packed_places(size) if fills_x86_registers(high) else list(range(count))
    places = [narrowed.index(place) for place in range(count)]
    alternating = (place + side for place in places for side in (0, count))
    both = low.unordered.pick(alternating, high.unordered)
    return replace(both.view(integer(size)), order=high.lanes_at(places))


def for_widening_twice(codes: Value) -> Value:
    """Reorder bytes so that two uses of `from_halves` leave the lanes in their natural order."""
    if not fills_x86_registers(codes):
        return codes
    first, second = packed_places(32), packed_places(16)
    return codes.arranged(tuple(first[place] for place in second))
