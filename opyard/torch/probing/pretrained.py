"""Probes a transformers checkpoint, without running or unpickling anything that is in it."""

from typing import Any

import torch
from safetensors.torch import load_file

import opyard as oy
from opyard.checkpoints import Checkpoint
from opyard.porting import ProbeReport

from .inputs import inputs_for, predict
from .probe import probe

# With these keys a config names code: in the model's own files, or in kernels to be downloaded.
_NAMING_CODE = ("auto_map", "attn_implementation", "experts_implementation")


def probe_pretrained(
    checkpoint: Checkpoint,
    device: oy.Device,
    *,
    dtype: str,
    batch: int,
    tokens: int,
    train: bool,
    **options: Any,
) -> ProbeReport:
    """`probe`, with inputs that are made from the model's config."""
    model = _load_model(checkpoint, getattr(torch, dtype))
    inputs, forward = inputs_for(model, batch, tokens), None if train else predict
    return probe(model, inputs, device, train=train, forward=forward, **options)


def _load_model(checkpoint: Checkpoint, dtype: torch.dtype) -> Any:
    """The model, as one of the classes that transformers itself has."""
    import transformers

    settings = without_code(checkpoint.config)
    if settings.get("quantization_config"):
        raise ValueError(
            "the model is quantized; first restore it with: opyard convert --format bfloat16"
        )
    if (kind := settings.get("model_type")) not in list(transformers.CONFIG_MAPPING):
        raise ValueError(
            f"transformers has no model of the type {kind!r}, and a model's own code is never run. "
            "Load it yourself, and pass it to opyard.torch.probe."
        )
    config = transformers.CONFIG_MAPPING[kind].from_dict(settings)
    weights: dict[str, torch.Tensor] = {}
    for path in dict.fromkeys(tensor.path for tensor in checkpoint.tensors.values()):
        weights |= load_file(path)
    transformers.logging.disable_progress_bar()
    # Given no folder, transformers reads no file by itself. Its kernels would be downloaded code.
    return _class_of(config).from_pretrained(
        None, config=config, state_dict=weights, dtype=dtype, use_kernels=False
    )


def without_code(settings: Any) -> Any:
    """A config without the keys that would make transformers load code."""
    if not isinstance(settings, dict):
        return settings
    kept = [key for key in settings if not key.lstrip("_").startswith(_NAMING_CODE)]
    return {key: without_code(settings[key]) for key in kept}


def _class_of(config: Any) -> Any:
    """The class that the checkpoint was saved from, or else the model without a head."""
    import transformers

    for name in config.architectures or []:
        found = getattr(transformers, name, None)
        if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
            return found
    found = transformers.MODEL_MAPPING[type(config)]
    return found[0] if isinstance(found, tuple) else found
