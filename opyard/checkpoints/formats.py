"""The formats that can be written, and how compressed-tensors' config describes each."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from .. import as_dtype
from .tensors import DType, Shape

BFLOAT16, FLOAT16, FLOAT32 = map(as_dtype, ("bfloat16", "float16", "float32"))
FLOATS = (BFLOAT16, FLOAT16, FLOAT32)
E2M1, E4M3, E5M2, E8M0 = map(
    as_dtype, ("float4_e2m1fn", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu")
)
INT4, INT8, INT32, INT64 = map(as_dtype, ("int4", "int8", "int32", "int64"))
UINT4, UINT8 = map(as_dtype, ("uint4", "uint8"))


@dataclass(frozen=True)
class Scheme:
    """One way to quantize a matrix. `layout` and `strategy` are compressed-tensors' own words."""

    name: str
    layout: str
    codes: DType
    strategy: Literal["channel", "block", "group", "tensor_group"]
    # The sizes of a group or a square block, best first. A planned scheme has just one.
    sizes: tuple[int, ...] = ()
    # None stands for a 16-bit float, which depends on the model's dtype.
    scale_dtype: DType | None = None
    quantizes_activations: bool = False
    # The arguments of the search for scales. Offsets of 16-bit scales are those for bfloat16.
    offsets: tuple[int, ...] = (0,)
    power: int = 2
    dst_type_max: float | None = None

    @property
    def bits(self) -> int:
        return 4 if self.codes in (INT4, E2M1) else 8

    @property
    def is_integer(self) -> bool:
        return self.codes in (INT4, INT8)

    @property
    def is_packed(self) -> bool:
        return "pack" in self.layout

    def with_size(self, size: int) -> "Scheme":
        return replace(self, sizes=(size,))

    def block(self, shape: Shape) -> tuple[int, int]:
        """The rows and columns of a matrix that share a scale."""
        if self.strategy == "channel":
            return 1, shape[-1]
        return self.sizes[0] if self.strategy == "block" else 1, self.sizes[0]

    def fits(self, shape: Shape) -> bool:
        rows, columns = self.block(shape)
        return shape[-2] % rows == 0 and shape[-1] % columns == 0

    def config_group(self, target: str) -> dict[str, Any]:
        """The entry of `config_groups` that gives this scheme to the target's layers."""
        kind: dict[str, Any] = {
            "num_bits": self.bits,
            "type": "int" if self.is_integer else "float",
        }
        weights = {**kind, "symmetric": True, "dynamic": False, "strategy": self.strategy}
        activations = {**kind, "symmetric": True, "dynamic": True, "strategy": "token"}
        if self.strategy == "block":
            weights["block_structure"] = [self.sizes[0]] * 2
            activations |= {"strategy": "group", "group_size": self.sizes[0]}
        elif self.sizes:
            weights["group_size"] = self.sizes[0]
        if self.scale_dtype is not None:
            is_power = self.scale_dtype == E8M0
            weights["scale_dtype"] = "torch.uint8" if is_power else "torch.float8_e4m3fn"
        return {
            "targets": [target],
            "format": self.layout,
            "weights": weights,
            "input_activations": activations if self.quantizes_activations else None,
            "output_activations": None,
        }


# vLLM's Marlin kernels take groups of these sizes.
MARLIN_SIZES = (128, 64, 32)
# No search was found to help MXFP4, so it has the usual "even" rule: a block's scale doubles once
# its largest weight would round to 8.
_UNDER_7 = 7 - 2.0**-21

SCHEMES = {
    scheme.name: scheme
    for scheme in (
        Scheme(
            "fp8-block", "float-quantized", E4M3, "block", MARLIN_SIZES, quantizes_activations=True
        ),
        Scheme("fp8-channel", "float-quantized", E4M3, "channel", quantizes_activations=True),
        Scheme("int8", "int-quantized", INT8, "channel", quantizes_activations=True),
        Scheme(
            "int4",
            "pack-quantized",
            INT4,
            "group",
            MARLIN_SIZES,
            offsets=(*range(0, -64, -8),),
            power=3,
        ),
        Scheme("mxfp8", "mxfp8-quantized", E4M3, "group", (32,), E8M0),
        Scheme("mxfp4", "mxfp4-pack-quantized", E2M1, "group", (32,), E8M0, dst_type_max=_UNDER_7),
        Scheme(
            "nvfp4",
            "nvfp4-pack-quantized",
            E2M1,
            "tensor_group",
            (16,),
            E4M3,
            offsets=(0, -1, -2, 1, 2, 3, 4, 5, 6),
            power=3,
        ),
    )
}
WAY_BACK = "bfloat16"
FORMATS = (*SCHEMES, WAY_BACK)

# transformers can't load experts in these formats, so they get the nearest scheme that both it and
# vLLM can load.
EXPERT_SCHEMES = {
    "fp8-block": SCHEMES["fp8-channel"],
    "mxfp8": SCHEMES["fp8-channel"],
    "int8": Scheme(
        "packed int8 with 16-bit activations", "pack-quantized", INT8, "group", MARLIN_SIZES
    ),
}
