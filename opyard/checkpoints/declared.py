"""Reads the ways of quantizing that a checkpoint's config declares."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .errors import CheckpointError
from .formats import E4M3, E5M2, E8M0, INT8, UINT8
from .tensors import LARGEST_BLOCK, Shape, StoredTensor

_CONFIG_KEYS = ("quantization_config", "compression_config")
_DTYPE_KEYS = ("dtype", "torch_dtype")
_PARTS_OF_QUANTIZED = (
    *(".weight_packed", ".weight_scale", ".weight_global_scale", ".weight_zero_point"),
    *("_scale_inv", "_proj_blocks", "_proj_scales", ".qweight"),
)


class Declared(NamedTuple):
    """The codes of some layers, and the rows and columns that share a scale. None means all."""

    is_integer: bool
    bits: int
    rows: int | None
    columns: int | None
    symmetric: bool = True
    has_global_scale: bool = False

    def block(self, shape: Shape) -> tuple[int, int]:
        rows, columns = shape[-2:]
        return min(self.rows or rows, rows), min(self.columns or columns, columns)


def quantization_config_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a config that describes its quantization, which is empty if there is none."""
    for section in (config, config.get("text_config")):
        for key in _CONFIG_KEYS:
            if isinstance(section, dict) and (found := section.get(key)):
                if not isinstance(found, dict):
                    raise CheckpointError(f"the {key} in config.json must be a JSON object")
                return found
    return {}


def refuse_quantized(tensor: StoredTensor) -> None:
    """Refuse codes or scales among the tensors that should be plain."""
    has_codes = tensor.dtype in (E4M3, E5M2, E8M0)
    has_codes |= tensor.dtype in (INT8, UINT8) and tensor.name.endswith(".weight")
    if has_codes or tensor.name.endswith(_PARTS_OF_QUANTIZED):
        raise CheckpointError(
            f"the tensor {tensor.name} is part of a quantized layer, but the layer's other tensors "
            "or the quantization_config that describes it are missing"
        )


def as_bfloat16(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config of the same model in plain bfloat16."""

    def changed(section: Mapping[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in section.items() if key not in _CONFIG_KEYS}
        return kept | {key: "bfloat16" for key in _DTYPE_KEYS if key in section}

    result = {
        key: changed(value) if key.endswith("_config") and isinstance(value, dict) else value
        for key, value in changed(config).items()
    }
    return result if result.keys() & _DTYPE_KEYS else result | {"dtype": "bfloat16"}


def declared_in(config: Mapping[str, Any]) -> list[Declared] | None:
    """The schemes of a model's weights, or None if the model is not quantized."""
    if not (quantization := quantization_config_of(config)):
        return None
    method = quantization.get("quant_method")
    try:
        if method == "compressed-tensors":
            return _compressed_tensors(quantization)
        if method == "fp8" and (block := quantization.get("weight_block_size")):
            return [Declared(False, 8, *_block_sizes(*block))]
    except (AttributeError, LookupError, TypeError) as error:
        raise CheckpointError(
            f"the quantization_config in config.json is malformed ({type(error).__name__}: {error})"
        ) from None
    if method == "fp8":
        return [Declared(False, 8, None, None), Declared(False, 8, 1, None)]
    if method == "mxfp4":
        return [Declared(False, 4, 1, 32)]
    raise CheckpointError(
        f"can't read the quant_method {method!r}; only compressed-tensors, fp8 and mxfp4 are known"
    )


def _block_sizes(rows: Any, columns: Any) -> tuple[int, int]:
    if not all(type(size) is int and 0 < size <= LARGEST_BLOCK for size in (rows, columns)):
        raise CheckpointError(f"config.json has an impossible block size: {rows} x {columns}")
    return rows, columns


def _compressed_tensors(quantization: Mapping[str, Any]) -> list[Declared]:
    if quantization.get("transform_config"):
        raise CheckpointError("can't undo the rotations that this model's transform_config lists")
    if (quantization.get("sparsity_config") or {}).get("format", "dense") != "dense":
        raise CheckpointError(
            "can't read the sparse layout that this model's sparsity_config names"
        )
    groups = quantization["config_groups"].values()
    return list({_weights(group["weights"]) for group in groups if group.get("weights")})


def _weights(weights: Mapping[str, Any]) -> Declared:
    kind, bits = weights.get("type", "int"), weights.get("num_bits", 8)
    if kind not in ("int", "float") or bits not in (4, 8):
        raise CheckpointError(f"can't read weights of {bits} bits and of type {kind}")
    size = weights.get("group_size")
    strategy = weights.get("strategy") or {None: "tensor", -1: "channel"}.get(size, "group")
    rows: int | None
    columns: int | None
    match strategy:
        case "tensor":
            rows, columns = None, None
        case "channel":
            rows, columns = 1, None
        case "group" | "tensor_group":
            rows, columns = _block_sizes(1, size)
        case "block":
            rows, columns = _block_sizes(*weights["block_structure"])
        case _:
            raise CheckpointError(f"can't read weights with the strategy {strategy!r}")
    symmetric = bool(weights.get("symmetric", True))
    return Declared(kind == "int", int(bits), rows, columns, symmetric, strategy == "tensor_group")
