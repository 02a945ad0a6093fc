"""The step that turns a quantized tensor back into bfloat16."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from .. import Spec, ops
from .errors import CheckpointError
from .formats import BFLOAT16, E2M1, E8M0, FLOAT32, INT32, UINT4, UINT8
from .steps import Tally, finite_peak
from .tensors import Array, DType, Shape, StoredTensor, Tile, ceiling, tiles


@dataclass(frozen=True, slots=True)
class Restore:
    """Compute `(code - zero_point) * (scale / global_scale)` in float32, and round it to bfloat16.

    `shape` is that of the codes, one to an element: a matrix, or a stack of them. `source` has
    one-byte elements, which hold two codes each if `codes` is a 4-bit dtype. Unsigned codes and
    their zero points are stored plus half of their range.
    """

    name: str
    shape: Shape
    source: StoredTensor
    codes: DType
    scale: StoredTensor
    block: tuple[int, int]
    zero_point: StoredTensor | None = None
    global_scale: StoredTensor | None = None
    # The group of each column, where groups are not adjacent columns.
    group_index: StoredTensor | None = None
    transposed: bool = False

    def outputs(self) -> dict[str, Spec]:
        *stack, rows, columns = self.shape
        matrix = (columns, rows) if self.transposed else (rows, columns)
        return {self.name: Spec((*stack, *matrix), BFLOAT16)}

    def run(self, targets: Mapping[str, StoredTensor]) -> Iterator[Tally]:
        count, shape = math.prod(self.shape[:-2]), self.shape[-2:]
        per_byte = 2 if self.codes in (UINT4, E2M1) else 1
        # A tile may cut a block of whole rows anywhere, but no other block, and no byte.
        unit = math.lcm(per_byte, self.block[1] if self.block[1] < shape[1] else 1)
        for index in range(count):
            source, scale, target = (
                each.matrix(index, count) for each in (self.source, self.scale, targets[self.name])
            )
            for tile in tiles(shape, (1, unit), transposed=self.transposed):
                codes = stored = source.read(tile.divided(1, per_byte))
                if per_byte == 2:
                    codes = ops.unpack_nibbles(stored, dtype=self.codes)[:, : len(tile.columns)]
                values = self._dequantize(codes, scale, tile)
                finite_peak(values, self.source.name)
                if self.transposed:
                    target.write(tile.transposed(), ops.cast(values.T, dtype=BFLOAT16))
                else:
                    target.write(tile, values)
                yield Tally(stored.nbytes)

    def _dequantize(self, codes: Array, scale: StoredTensor, tile: Tile) -> Array:
        blocks, size = tile.divided(*self.block), self.block[1]
        if self.group_index:
            blocks, size = Tile(blocks.rows, range(scale.shape[1])), 1
        step, zero_point = self._steps(scale, blocks), self.zero_points(blocks)
        if self.block[0] > 1 or self.group_index:
            rows = np.arange(tile.rows.start, tile.rows.stop) // self.block[0] - blocks.rows.start
            entries = np.ix_(rows, self._groups(tile, blocks))
            step = step[entries]
            if zero_point is not None and zero_point.ndim:
                zero_point = zero_point[entries]
        # Some quantizers write negative scales, which the op refuses.
        negative = np.signbit(step)
        values: Array = ops.dequantize_affine(
            codes, np.abs(step), zero_point, axis=1, block_size=size, dtype=BFLOAT16
        )
        if negative.any():
            flips = negative[:, np.arange(values.shape[1]) // size]
            values = (values.view(np.uint16) ^ (flips.astype(np.uint16) << 15)).view(BFLOAT16)
        return values

    def _groups(self, tile: Tile, blocks: Tile) -> Array:
        """The column of the scales for each block of the tile, or for each of its columns."""
        if not self.group_index:
            return np.arange(len(blocks.columns))
        groups = self.group_index.read(Tile(range(1), tile.columns))[0]
        if not 0 <= groups.min() <= groups.max() < len(blocks.columns):
            raise CheckpointError(f"{self.group_index.name} names a group that does not exist")
        return np.asarray(groups)

    def _steps(self, scale: StoredTensor, blocks: Tile) -> Array:
        stored = scale.read(blocks)
        step: Array = ops.cast(
            stored.view(E8M0) if stored.dtype == UINT8 else stored, dtype=FLOAT32
        )
        if self.global_scale:
            divisor = ops.cast(self.global_scale.read(), dtype=FLOAT32)
            if finite_peak(divisor, self.global_scale.name) == 0:
                raise CheckpointError(f"the scale {self.global_scale.name} is zero")
            step = ops.divide(step, divisor)
        finite_peak(step, scale.name)
        return step

    def zero_points(self, blocks: Tile) -> Array | None:
        """The zero points of some blocks, in the dtype of the stored codes."""
        bits = 4 if self.codes == UINT4 else 8
        middle = 1 << (bits - 1) if self.codes in (UINT4, UINT8) else 0
        if not self.zero_point:
            return np.array(middle, self.codes) if middle else None
        if self.zero_point.dtype != INT32:
            signed = self.zero_point.read(blocks).astype(np.int16)
            return np.asarray(signed + middle).astype(self.codes)
        # Packed zero points lie down the rows of the scales, several to a word.
        per_word = 32 // bits
        rows = np.arange(blocks.rows.start, blocks.rows.stop)
        words = self.zero_point.read(blocks.divided(per_word, 1))
        words = words[rows // per_word - blocks.rows.start // per_word]
        shifted = words >> (rows % per_word * bits).astype(np.int32)[:, None]
        return np.asarray(shifted & ((1 << bits) - 1)).astype(self.codes)


def scale_shape(shape: Shape, block: tuple[int, int]) -> Shape:
    """The shape of the scales of a matrix or a stack. Blocks at the edges may be short."""
    return *shape[:-2], ceiling(shape[-2], block[0]), ceiling(shape[-1], block[1])
