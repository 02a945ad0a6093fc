"""A tile of a source or a target, as rows of adjacent elements."""

from dataclasses import dataclass, replace

from ..codegen.control import WIDE, Variable, if_then
from ..codegen.memory import CACHE_LINE, Memory, choose, scratch
from ..codegen.values import I8, I16, I64, Index, Value, call, constant, where, word
from ..formats.stored import Stored
from .frame import BoundOperand
from .gather import Request, every_other
from .operands import Part, Role
from .tiles import Tile


@dataclass(frozen=True)
class Rows:
    """Positions count elements from the start of a row, and may run on into rows that adjoin."""

    part: Part
    memory: Memory
    pitch: Value
    ahead: Value
    row_value: Value | None = None

    @property
    def step(self) -> int:
        return 2 if self.part.sparse else 1

    def row(self, index: Index) -> "Rows":
        memory = self.memory.after(self.pitch * index)
        row_value = memory.load() if self.part.role is Role.ROW_VALUE else None
        return replace(self, memory=memory, row_value=row_value)

    def load(
        self, position: Index, lanes: int, count: Value | None = None, fill: int | None = None
    ) -> Stored:
        """`count` and `fill` are those of `Memory.load_first`."""
        if self.row_value is not None:
            bits = self.row_value.repeat(lanes)
        elif self.part.packed:
            first = word(position) >> 1
            pairs = self.memory.load_first(first, lanes // 2, _halved(count), fill).to(I16)
            bits = ((pairs | (pairs << 4)) & 0x0F0F).view(I8)
        elif self.part.sparse and count is not None:
            both = self.memory.load_first(2 * position, 2 * lanes, 2 * count - 1, fill)
            bits = both.pick(range(0, 2 * lanes, 2))
        elif self.part.sparse:
            bits = every_other(self.memory, word(position), lanes)
        else:
            bits = self.memory.load_first(position, lanes, count, fill)
        return Stored(bits, self.part.dtype)

    def after(self, position: Value) -> "Rows":
        """The rest of the row."""
        index = position >> 1 if self.part.packed else position * self.step
        return replace(self, memory=self.memory.at(index))

    def prefetch(self, position: Value, lanes: int) -> None:
        """Ask for the elements that lie `ahead` bytes on from these."""
        if self.part.role is Role.SOURCE and lanes >= WIDE:
            later = self.after(position).memory.after(self.ahead)
            for offset in range(0, lanes * later.itemsize * self.step, CACHE_LINE):
                later.after(offset).prefetch(0)

    def store(self, position: Value, bits: Value, count: Value | None, streams: Value) -> None:
        """Store at most `count` lanes. Whole wide vectors go past the caches if `streams`."""
        if self.part.packed:
            pairs = bits.view(I16)
            self.memory.store_first(position >> 1, (pairs | (pairs >> 4)).to(I8), _halved(count))
        elif bits.lanes < WIDE:
            self.memory.store_first(position, bits, count)
        else:
            self.memory.store_or_stream(position, bits, streams)


def _halved(count: Value | None) -> Value | None:
    return None if count is None else count >> 1


def rows_in_place(operand: BoundOperand, tile: Tile) -> Rows:
    column = tile.column >> 1 if operand.part.packed else tile.column
    corner = operand.corner(tile.batch, tile.row, column)
    return Rows(operand.part, corner, operand.access.row_stride, operand.access.ahead)


class Window:
    """Gives the rows of a source's tiles, gathered into scratch if they aren't side by side."""

    def __init__(self, operand: BoundOperand, space: Memory) -> None:
        self._operand = operand
        self._space = space
        self._request = scratch(I64, len(Request._fields))
        # A row that is broadcast is gathered only once.
        self._held_address, self._held_rows = Variable(0), Variable(0)
        self._held_columns = Variable(0)

    def open(self, tile: Tile) -> Rows:
        direct, access = rows_in_place(self._operand, tile), self._operand.access
        if self._operand.part.role is Role.ROW_VALUE:
            return direct
        gathers, space, origin = access.gather.differs(0), self._space, direct.memory
        columns = tile.columns >> 1 if direct.part.packed else tile.columns
        held = origin.address.equals(self._held_address.get())
        held &= (tile.rows <= self._held_rows.get()) & (columns <= self._held_columns.get())
        # The call overwrites every vector register. Calling it rare keeps constants in them.
        with if_then(gathers & ~held, likely=False):
            request = Request(
                origin.address,
                access.row_stride,
                access.column_stride,
                tile.rows,
                columns,
                space.address,
                access.window_pitch,
                *origin.bounds,
                *space.bounds,
            )
            for index, value in enumerate(request):
                self._request.store(index, value)
            call(access.gather, I64, self._request.address, constant(0), constant(0))
            self._held_address.set(origin.address)
            self._held_rows.set(tile.rows)
            self._held_columns.set(columns)
        pitch = where(gathers, access.window_pitch, direct.pitch)
        return Rows(direct.part, choose(gathers, space, origin), pitch, access.ahead)
