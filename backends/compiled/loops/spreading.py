"""How the elements of a run find the factors of their blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..codegen.control import WIDE, for_range, if_then
from ..codegen.memory import Memory, choose, scratch
from ..codegen.values import FLOAT32_LANES, I1, Order, Value, constant, join
from ..formats.stored import best_order
from .factoring import Factors
from .operands import Part, Role
from .tiles import Tile, ceiling
from .tiling import Tiling, Walk, Width

_COPIED_AT_ONCE = 8


@dataclass(frozen=True)
class RunFactors:
    """Factors with an entry for each `span` elements, or `shared` by the whole run.

    Wide vectors are given in `order`. If `reordered` has the entries, they lie that way there.
    """

    entries: Mapping[str, Memory]
    span: int = 1
    shared: Mapping[str, Value] | None = None
    order: Order = None
    reordered: Mapping[str, Memory] = field(default_factory=dict)

    def of_block(self, block: Value) -> "RunFactors":
        return replace(self, shared={name: x.load(block) for name, x in self.entries.items()})

    def load(self, at: Value, lanes: int, left: Value | None) -> dict[str, Value]:
        order = self.order if lanes == WIDE else None
        if self.shared is not None:
            return {name: value.repeat(lanes, order) for name, value in self.shared.items()}
        if order and self.reordered:
            pairs = self.reordered.items()
            return {name: replace(x.load(at, lanes), order=order) for name, x in pairs}
        first, count = at // self.span, -(-lanes // self.span)
        if count > 1 and self.span >= (2 if order else 1) * FLOAT32_LANES:
            # Each register then holds one factor, which a load can repeat without a shuffle.
            def by_register(entries: Memory) -> Value:
                parts = [entries.load(first + k).repeat(self.span) for k in range(count)]
                return replace(join(parts), order=order)

            return {name: by_register(x) for name, x in self.entries.items()}
        existing = None if left is None or count == 1 else ceiling(left, self.span)
        loaded = {name: x.load_first(first, count, existing) for name, x in self.entries.items()}
        return {name: value.repeat(lanes, order) for name, value in loaded.items()}

    def can_load_last_vector(self, length: Value) -> Value:
        """Whether `load` is right for the wide vector that ends a run, wherever that starts."""
        if self.span >= WIDE:
            return (length - 1) % self.span >= WIDE - 1
        return constant(self.span == 1 and not self.reordered, I1)


def lane_order(sources: Sequence[Part], target: Part, width: Width) -> Order:
    # Factors that change within 16 lanes would have to be shuffled in every step.
    if width.walk is Walk.INDEXED and (width.columns or 1) < 16:
        return None
    return best_order([part.dtype for part in sources if part.role is Role.SOURCE], target.dtype)


def run_factors(
    factors: Factors, band: Value, tiling: Tiling[Value], tile: Tile, width: Width, order: Order
) -> RunFactors:
    """The factors for each run of a band."""
    own = {name: memory.at(band * tile.blocks) for name, memory in factors.by_name.items()}
    if width.walk is Walk.SEGMENTED or not own:
        return RunFactors(own, order=order)
    if width.walk is Walk.INDEXED:
        return RunFactors(own, width.columns or 1, order=order)
    spread = {name: _by_element(memory, tiling, tile, width) for name, memory in own.items()}
    reordered = {name: _reordered(spread[name], tiling, tile, order) for name in own if order}
    return RunFactors(spread, order=order, reordered=reordered)


def _by_element(factors: Memory, tiling: Tiling[Value], tile: Tile, width: Width) -> Memory:
    """A band's factors, with one entry for each element of a run."""
    lanes = _COPIED_AT_ONCE
    spread = scratch(factors.kind, tiling.longest_run)
    # Each store may spill over its end, where the next one starts.
    if width.columns != 1:
        columns = width.columns or tiling.block_columns
        with for_range(0, tile.blocks) as block:
            copies = factors.load(block).repeat(lanes)
            with for_range(0, columns, lanes) as at:
                spread.store(block * columns + at, copies)
        factors = spread
    folds = tiling.fold > 1
    first = int(width.columns != 1)
    with (
        if_then(folds),
        for_range(first, tiling.fold) as row,
        for_range(0, tile.columns, lanes) as at,
    ):
        spread.store(row * tile.columns + at, factors.load(at, lanes))
    return choose(folds, spread, factors)


def _reordered(factors: Memory, tiling: Tiling[Value], tile: Tile, order: Order) -> Memory:
    copy = scratch(factors.kind, tiling.longest_run)
    with for_range(0, tiling.fold * tile.columns & -WIDE, WIDE) as at:
        copy.store(at, factors.load(at, WIDE).arranged(order).unordered)
    return copy
