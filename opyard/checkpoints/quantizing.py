"""The steps that quantize: one for compressed-tensors' layouts, and one for gpt-oss's experts."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from .. import Spec, ops
from .architectures import module_of
from .errors import not_finite
from .formats import BFLOAT16, E8M0, FLOAT16, FLOAT32, INT32, INT64, UINT4, UINT8, Scheme
from .steps import Tally, finite_peak, flat
from .tensors import Array, DType, StoredTensor, Tile, tiles

# The largest weight is put at 6 times a block scale of at most 256, which leaves the search room to
# try larger scales before FP8 ends at 448.
_NVFP4_PEAK = 6 * 256
_LARGEST_EXPONENT = 120
# float16 has this many values between two values of bfloat16.
_FLOAT16_STEPS = 8


@dataclass(slots=True)
class FusedSet:
    """Matrices that share NVFP4's tensor scale. They may lie in different files."""

    members: list[StoredTensor] = field(default_factory=list)
    peak: float | None = None

    def global_scale(self) -> float:
        """The divisor of all block scales. As a power of two, it adds no rounding of its own."""
        if self.peak is None:
            self.peak = max(
                finite_peak(member.read(tile), member.name)
                for member in map(flat, self.members)
                for tile in tiles(member.shape)
            )
        exponent = math.frexp(_NVFP4_PEAK / self.peak)[1] - 1 if self.peak else 0
        return math.ldexp(1, min(exponent, _LARGEST_EXPONENT))


def _scale_dtype(scheme: Scheme, weights: DType) -> DType:
    """Loaders round a scale to the model's dtype. A bfloat16 one survives that in float32 too."""
    if scheme.scale_dtype is not None:
        return scheme.scale_dtype
    return FLOAT16 if weights == FLOAT16 else BFLOAT16


def _quantize(
    x: Array, name: str, scheme: Scheme, tensor_scale: Array | None = None
) -> tuple[Array, Array, Tally]:
    """The codes as they are stored, and the scales, of a tile that holds whole blocks."""
    rows, columns = block = scheme.block(x.shape)
    scale_dtype = _scale_dtype(scheme, x.dtype)
    stride = _FLOAT16_STEPS if scale_dtype == FLOAT16 else 1
    scale, errors = ops.search_scales(
        x,
        tensor_scale,
        dst_type=scheme.codes,
        block_size=block,
        scale_dtype=scale_dtype,
        offsets=tuple(offset * stride for offset in scheme.offsets),
        power=scheme.power,
        dst_type_max=scheme.dst_type_max,
    )
    if math.isnan(error := float(errors.sum())):
        raise not_finite(name)
    step = ops.cast(scale, dtype=FLOAT32)
    if tensor_scale is not None:
        step = ops.multiply(step, tensor_scale)
    if rows > 1:
        step = np.repeat(step, rows, axis=0)
    dtype, zero_point = scheme.codes, None
    if scheme.is_packed and scheme.is_integer:
        dtype = UINT4 if scheme.bits == 4 else UINT8
        zero_point = np.array(1 << (scheme.bits - 1), dtype)
    codes = ops.quantize_affine(x, step, zero_point, axis=1, block_size=columns, dtype=dtype)
    squares = ops.squared_l2_norm(x, dtype="float64").item()
    tally = Tally(x.nbytes, squares, error)
    return ops.pack_nibbles(codes) if scheme.bits == 4 else codes, scale, tally


@dataclass(frozen=True, slots=True)
class Quantize:
    """Quantize the weight of a linear layer, of shape [out, in], to compressed-tensors' layout."""

    source: StoredTensor
    scheme: Scheme
    fused: FusedSet | None

    def _name(self, part: str) -> str:
        return f"{module_of(self.source.name)}.{part}"

    def _codes_name(self) -> str:
        return self._name("weight_packed" if self.scheme.is_packed else "weight")

    def outputs(self) -> dict[str, Spec]:
        scheme, (rows, columns) = self.scheme, self.source.shape
        block = scheme.block(self.source.shape)
        scale_dtype = _scale_dtype(scheme, self.source.dtype)
        word = (INT32 if scheme.is_integer else UINT8) if scheme.is_packed else scheme.codes
        specs = {
            self._codes_name(): Spec((rows, columns * scheme.bits // (8 * word.itemsize)), word),
            self._name("weight_scale"): Spec(
                (rows // block[0], columns // block[1]),
                UINT8 if scale_dtype == E8M0 else scale_dtype,
            ),
        }
        if word == INT32:
            specs[self._name("weight_shape")] = Spec((2,), INT64)
        if self.fused:
            specs[self._name("weight_global_scale")] = Spec((1,), FLOAT32)
        return specs

    def run(self, targets: Mapping[str, StoredTensor]) -> Iterator[Tally]:
        scheme, source = self.scheme, self.source
        block, per_byte = scheme.block(source.shape), 8 // scheme.bits
        packed_shape = source.shape[0], source.shape[1] // per_byte
        all_codes = targets[self._codes_name()].viewed(packed_shape, UINT8)
        tensor_scale = None
        if self.fused:
            global_scale = self.fused.global_scale()
            _write_whole(targets[self._name("weight_global_scale")], [global_scale])
            tensor_scale = np.array(1 / global_scale, FLOAT32)
        if shape := targets.get(self._name("weight_shape")):
            _write_whole(shape, list(source.shape))
        for tile in tiles(source.shape, block):
            codes, scale, tally = _quantize(source.read(tile), source.name, scheme, tensor_scale)
            all_codes.write(tile.divided(1, per_byte), codes)
            targets[self._name("weight_scale")].write(tile.divided(*block), scale)
            yield tally


def _write_whole(target: StoredTensor, numbers: list[float]) -> None:
    flat(target).write(Tile(range(1), range(target.size)), np.array([numbers], target.dtype))


@dataclass(frozen=True, slots=True)
class QuantizeGptOss:
    """Quantize a tensor of [experts, in, out] to MXFP4, stored as [experts, out, in]."""

    source: StoredTensor
    scheme: Scheme

    def outputs(self) -> dict[str, Spec]:
        experts, columns, rows = self.source.shape
        size = self.scheme.sizes[0]
        shape = experts, rows, columns // size
        return {
            f"{self.source.name}_blocks": Spec((*shape, size // 2), UINT8),
            f"{self.source.name}_scales": Spec(shape, UINT8),
        }

    def run(self, targets: Mapping[str, StoredTensor]) -> Iterator[Tally]:
        experts, columns, rows = self.source.shape
        name, block = self.source.name, self.scheme.block((rows, columns))
        blocks = targets[f"{name}_blocks"].viewed((experts, rows, columns // 2))
        for expert in range(experts):
            source, all_codes, all_scales = (
                each.matrix(expert, experts)
                for each in (self.source, blocks, targets[f"{name}_scales"])
            )
            for tile in tiles((rows, columns), block, transposed=True):
                x = ops.cast(source.read(tile.transposed()).T, dtype=source.dtype)
                codes, scale, tally = _quantize(x, name, self.scheme)
                all_codes.write(tile.divided(1, 2), codes)
                all_scales.write(tile.divided(*block), scale)
                yield tally
