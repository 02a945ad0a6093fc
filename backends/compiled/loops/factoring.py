"""The second step of a tile, which turns measures and per-block operands into factors."""

from typing import NamedTuple

from ..codegen.control import Variable, for_range, if_else, masked_sweep
from ..codegen.memory import Memory, scratch
from ..codegen.values import I1, Value, all_lanes, constant, join, minimum
from ..formats.stored import Stored
from .frame import BoundOperand, Frame
from .operands import Role
from .recipe import Blocks, Recipe
from .tiles import Tile


class Factors(NamedTuple):
    """Each of a recipe's factors, band after band, and whether all blocks allow its shortcut."""

    by_name: dict[str, Memory]
    ordinary: Value


def find_factors(recipe: Recipe, frame: Frame, tile: Tile, measured: Memory | None) -> Factors:
    factors: dict[str, Memory] = {}
    ordinary = Variable(constant(1, I1))

    def allow_shortcut(mask: Value) -> None:
        ordinary.set(ordinary.get() & all_lanes(mask))

    tile = tile.flattened(frame.tiling.dense_blocks.differs(0))
    with for_range(0, tile.bands) as band:

        def visit(block: Value, lanes: int, left: Value | None) -> None:
            slot = band * tile.blocks + block
            place = (tile.batch, tile.band + band, tile.block + block)

            def read_measure() -> Stored:
                measure = recipe.measure()
                assert measure
                assert measured
                source = frame.with_role(Role.SOURCE)[0].part.dtype
                return Stored(measured.load_first(slot, lanes, left).bits, measure.dtype(source))

            def read(name: str) -> Stored:
                operand = frame.operands[name]
                return Stored(_load_entries(operand, *place, lanes, left), operand.part.dtype)

            def write(name: str, bits: Value) -> None:
                frame.operands[name].corner(*place).store_first(0, bits.repeat(lanes), left)

            blocks = Blocks(
                read_measure, read, write, allow_shortcut, frame.dtypes, frame.constants
            )
            for name, values in recipe.factors(blocks).items():
                if name not in factors:
                    factors[name] = scratch(values.kind, frame.tiling.most_blocks)
                factors[name].store(slot, values.repeat(lanes))

        masked_sweep(tile.blocks, visit, (8, 1))
    return Factors(factors, ordinary.get())


def _load_entries(
    operand: BoundOperand, batch: Value, band: Value, block: Value, lanes: int, left: Value | None
) -> Value:
    if operand.part.role is Role.SINGLE:
        return operand.memory.load().repeat(lanes)

    def one_by_one() -> Value:
        steps = range(lanes) if left is None else [minimum(left - 1, k) for k in range(lanes)]
        columns = [(block + step) // operand.part.shared_by for step in steps]
        return join([operand.corner(batch, band, column).load() for column in columns])

    if lanes == 1 or operand.part.shared_by > 1:
        return one_by_one()
    adjacent = operand.access.column_stride.equals(operand.memory.itemsize)
    first = operand.corner(batch, band, block)
    return if_else(adjacent, lambda: first.load_first(0, lanes, left), one_by_one)
