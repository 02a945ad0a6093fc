"""Reads a checkpoint into memory, with its quantized weights as `scaled_matmul` takes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import default_float_mode
from .errors import CheckpointError
from .formats import E2M1, FLOAT32, INT4, INT8, INT32, UINT4, UINT8
from .restore_plan import plan_restoring
from .restoring import Restore
from .source import Checkpoint
from .steps import Copy, finite_peak
from .tensors import Array, Shape, StoredTensor, Tile


@dataclass(frozen=True)
class QuantizedWeight:
    """A matrix or a stack, for `ops.scaled_matmul(x, **weight.tensors, **weight.attrs)`.

    `shape` counts codes, however they are packed.
    """

    shape: Shape
    tensors: dict[str, Array]
    attrs: dict[str, Any]


@default_float_mode()
def read_weights(checkpoint: Checkpoint) -> dict[str, Array | QuantizedWeight]:
    """Each weight by the name that it has in a plain model. Nothing is decoded or rounded."""
    weights: dict[str, Array | QuantizedWeight] = {}
    for step in plan_restoring(checkpoint).steps:
        if isinstance(step, Restore):
            weights[step.name] = _quantized(step)
        elif isinstance(step, Copy):
            weights[step.source.name] = _whole(step.source)
    return weights


def _whole(tensor: StoredTensor) -> Array:
    return tensor.read().reshape(tensor.shape)


def _quantized(layer: Restore) -> QuantizedWeight:
    is_packed = layer.codes in (UINT4, E2M1)
    if layer.group_index or layer.source.shape[-1] * (1 + is_packed) != layer.shape[-1]:
        fault = "reordered groups" if layer.group_index else "rows that end inside a word"
        raise CheckpointError(
            f"the layer {layer.name} has {fault}, which scaled_matmul can't read; "
            "first restore the model with: opyard convert --format bfloat16"
        )
    tensors = {"w": _whole(layer.source), "w_scale": _whole(layer.scale)}
    attrs = {"block_size": layer.block, "packed": is_packed, "code_dtype": layer.codes}
    if layer.zero_point:
        zero_points = layer.zero_points(Tile(*map(range, layer.scale.shape)))
        tensors["zero_point"] = np.asarray(zero_points)
    elif layer.codes in (UINT4, UINT8):
        tensors["w"] = tensors["w"].view(INT32)
        attrs |= {"packed": True, "code_dtype": INT4 if is_packed else INT8}
    if layer.global_scale:
        divisor = layer.global_scale.read().astype(FLOAT32)
        if finite_peak(divisor, layer.global_scale.name) == 0:
            raise CheckpointError(f"the scale {layer.global_scale.name} is zero")
        tensors["tensor_scale"] = np.asarray(1 / divisor).reshape(())
    return QuantizedWeight(layer.shape, tensors, attrs)
