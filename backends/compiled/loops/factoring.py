"""The second step of a tile: from measures and per-block operands to factors, into scratch."""

from ..codegen.control import each, either, sweep
from ..codegen.memory import Memory, scratch
from ..codegen.values import Value, join
from ..formats.stored import Stored
from .frame import Frame, Reached
from .operands import Role
from .recipe import Blocks, Recipe
from .tiles import Tile


def find_factors(
    recipe: Recipe, frame: Frame, tile: Tile, measured: Memory | None
) -> dict[str, Memory]:
    """Each of the recipe's factors, band after band."""
    factors: dict[str, Memory] = {}
    tile = tile.flattened(frame.tiling.dense_blocks.differs(0))
    with each(0, tile.bands) as band:

        def visit(block: Value, lanes: int) -> None:
            slot = band * tile.blocks + block
            place = (tile.batch, tile.band + band, tile.block + block)

            def read_measure() -> Stored:
                measure = recipe.measure()
                assert measure
                assert measured
                source = frame.playing(Role.SOURCE)[0].part.dtype
                return Stored(measured.load(slot, lanes).bits, measure.dtype(source))

            def read(name: str) -> Stored:
                operand = frame.operands[name]
                return Stored(_load_entries(operand, *place, lanes), operand.part.dtype)

            def write(name: str, bits: Value) -> None:
                frame.operands[name].corner(*place).store(0, bits.repeat(lanes))

            blocks = Blocks(read_measure, read, write, frame.dtypes, frame.constants)
            for name, values in recipe.factors(blocks).items():
                if name not in factors:
                    factors[name] = scratch(values.kind, frame.tiling.most_blocks)
                factors[name].store(slot, values.repeat(lanes))

        sweep(tile.blocks, visit, (8, 1))
    return factors


def _load_entries(operand: Reached, batch: Value, band: Value, block: Value, lanes: int) -> Value:
    if operand.part.role is Role.SINGLE:
        return operand.memory.load().repeat(lanes)

    def one_by_one() -> Value:
        columns = [(block + lane) // operand.part.shared_by for lane in range(lanes)]
        return join([operand.corner(batch, band, column).load() for column in columns])

    if lanes == 1 or operand.part.shared_by > 1:
        return one_by_one()
    adjacent = operand.access.column_stride.equals(operand.memory.itemsize)
    return either(adjacent, lambda: operand.corner(batch, band, block).load(0, lanes), one_by_one)
