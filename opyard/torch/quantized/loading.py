"""Builds a transformers model around a checkpoint's quantized weights."""

import os
from typing import Any

import numpy as np
import torch
from torch import nn

from opyard.checkpoints import CheckpointError, QuantizedWeight, open_checkpoint, read_weights

from ..memory.dtypes import TO_TORCH, as_tensor
from ..probing.pretrained import without_code
from .layers import ScaledExperts, ScaledLinear, stacked

Weights = dict[str, Any]

# Parts of names that checkpoints have, and what transformers calls them in its models.
_RENAMED = {"block_sparse_moe": "mlp", "w1": "gate_proj", "w2": "down_proj", "w3": "up_proj"}
_RENAMED |= {"embed_out": "lm_head"}
_PROJECTIONS = ("gate_proj", "up_proj", "down_proj")
_FLOATS = (torch.float16, torch.bfloat16, torch.float32)


def load_quantized(model: str | os.PathLike[str], *, dtype: torch.dtype | None = None) -> Any:
    """A language model for inference, whose quantized layers run on `ops.scaled_matmul`.

    The weights stay as they are stored, and activations are not quantized. Nothing in the
    checkpoint is run or unpickled.

    Args:
        model: A folder that `opyard convert` wrote, or a like checkpoint's name on Hugging Face.
        dtype: That of the activations and the other weights. By default it is the config's.
    """
    import transformers
    from transformers.initialization import no_init_weights

    if dtype not in (None, *_FLOATS):
        raise TypeError(f"dtype must be torch.float16, bfloat16 or float32, not {dtype!r}")
    checkpoint = open_checkpoint(model)
    settings = {k: v for k, v in checkpoint.config.items() if k != "quantization_config"}
    if (kind := settings.get("model_type")) not in list(transformers.CONFIG_MAPPING):
        raise CheckpointError(f"transformers has no model of the type {kind!r}")
    config = transformers.CONFIG_MAPPING[kind].from_dict(without_code(settings))
    weights = read_weights(checkpoint)
    if not any(isinstance(each, QuantizedWeight) for each in weights.values()):
        raise CheckpointError(f"{model} is not quantized; first run: opyard convert")
    # The plain weights are never written, so the system gives them no memory.
    with no_init_weights():
        network = transformers.AutoModelForCausalLM.from_config(
            config, dtype=dtype or config.dtype or torch.bfloat16, trust_remote_code=False
        )
    weights = _with_model_names(weights, network)
    for name, module in list(network.named_modules()):
        if (layer := _quantized_layer(module, name, weights)) is not None:
            network.set_submodule(name, layer)
    _assign(network, weights)
    if (checkpoint.folder / transformers.utils.GENERATION_CONFIG_NAME).exists():
        network.generation_config = transformers.GenerationConfig.from_pretrained(checkpoint.folder)
    return network.eval()


def _with_model_names(weights: Weights, network: nn.Module) -> Weights:
    known = {part for name in network.state_dict() for part in name.split(".")}
    renamed = {old: new for old, new in _RENAMED.items() if old not in known}
    return {".".join(renamed.get(x, x) for x in name.split(".")): w for name, w in weights.items()}


def _quantized_layer(module: Any, name: str, weights: Weights) -> nn.Module | None:
    """The layer that takes a module's place. Its weights are removed from `weights`."""
    if isinstance(module, nn.Linear) and isinstance(weights.get(f"{name}.weight"), QuantizedWeight):
        weight = weights.pop(f"{name}.weight")
        _require_shape(f"{name}.weight", weight.shape, module.weight.shape)
        return ScaledLinear(weight, module.bias)
    if hasattr(module, "gate_up_proj") and isinstance(module.gate_up_proj, nn.Parameter):
        return _experts(module, name, weights)
    return None


def _experts(module: Any, name: str, weights: Weights) -> nn.Module | None:
    """gpt-oss stores stacks. Other models store each expert's matrices, and perhaps skip some."""
    count = len(module.down_proj)
    if isinstance(weights.get(f"{name}.down_proj"), QuantizedWeight):
        layers = []
        for part in ("gate_up_proj", "down_proj"):
            bias = _parameter(_take(weights, f"{name}.{part}_bias"), module.down_proj.dtype)
            layers.append(ScaledLinear(_take(weights, f"{name}.{part}"), bias))
    elif f"{name}.0.down_proj.weight" in weights:
        parts = [
            [_take(weights, f"{name}.{expert}.{part}.weight") for expert in range(count)]
            for part in _PROJECTIONS
        ]
        if not any(isinstance(each, QuantizedWeight) for part in parts for each in part):
            gate, up, down = (np.stack(part) for part in parts)
            weights[f"{name}.gate_up_proj"] = np.concatenate([gate, up], 1)
            weights[f"{name}.down_proj"] = down
            return None
        if any(
            len({_format_of(each) for each in part}) > 1 or not _format_of(part[0])
            for part in parts
        ):
            raise CheckpointError(f"the experts in {name} are not all quantized alike")
        layers = [ScaledLinear(stacked(part)) for part in parts]
    else:
        return None
    # The module is kept only for its activation.
    for part, _ in list(module.named_parameters(recurse=False)):
        delattr(module, part)
    return ScaledExperts(layers[:-1], module._apply_gate, layers[-1])


def _format_of(weight: Any) -> str | None:
    if not isinstance(weight, QuantizedWeight):
        return None
    return repr((weight.attrs, [(k, x.dtype, x.shape) for k, x in weight.tensors.items()]))


def _take(weights: Weights, name: str) -> Any:
    if name not in weights:
        raise CheckpointError(f"the checkpoint lacks {name}")
    return weights.pop(name)


def _parameter(array: Any, dtype: torch.dtype) -> nn.Parameter:
    return nn.Parameter(as_tensor(array, TO_TORCH[array.dtype]).to(dtype), requires_grad=False)


def _require_shape(name: str, found: Any, wanted: Any) -> None:
    if tuple(found) != tuple(wanted):
        raise CheckpointError(
            f"{name} has shape {tuple(found)}, but config.json calls for {tuple(wanted)}"
        )


def _assign(network: Any, weights: Weights) -> None:
    """Give the model its plain weights. None may be missing, unless it is tied to another."""
    wanted, state = network.state_dict(), {}
    # A checkpoint may hold more than transformers runs, such as layers that predict further tokens.
    for name in sorted(weights.keys() & wanted.keys()):
        if isinstance(array := weights[name], QuantizedWeight):
            raise CheckpointError(
                f"{name} is quantized, but is no linear layer of the model; "
                "first restore the model with: opyard convert --format bfloat16"
            )
        _require_shape(name, array.shape, wanted[name].shape)
        is_wide = any(part in name for part in network._keep_in_fp32_modules_strict or ())
        state[name] = _parameter(array, torch.float32 if is_wide else wanted[name].dtype).data
    missing = set(network.load_state_dict(state, strict=False, assign=True).missing_keys)
    for name, module in network.named_modules():
        if isinstance(module, ScaledLinear):
            missing -= {f"{name}.{part}" for part in module.dtypes}
        elif isinstance(module, ScaledExperts):
            missing -= set(module.state_dict(prefix=f"{name}."))
    network.tie_weights(missing_keys=missing)
    if missing:
        raise CheckpointError(f"the checkpoint lacks {min(missing)}")
