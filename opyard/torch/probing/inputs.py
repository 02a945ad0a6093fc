"""Inputs for a transformers model, made from its config, and the step that is run on them."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_IMAGE_SIDE = 224
_SOUND_FRAMES = 200
_SOUND_SAMPLES = 16_000
# What the cache of keys and values is called depends on the model and on transformers' version.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


def inputs_for(model: Any, batch: int, tokens: int) -> dict[str, Tensor]:
    """Random text, images or sound, whichever the model takes. They are the same each time."""
    config, main = model.config, model.main_input_name
    random = torch.Generator().manual_seed(0)
    names = [main] if isinstance(main, str) else list(main)
    # A model that compares texts with images needs both. One that chats about images does not.
    if hasattr(config, "vision_config") and not hasattr(config, "image_token_id"):
        names += ["input_ids", "pixel_values"]
    if config.is_encoder_decoder:
        names.append("decoder_input_ids")
    inputs = {}
    for name in (name for name in names if name in _parameters(model)):
        if name.endswith("input_ids"):
            inputs[name] = _token_ids(config, name, batch, tokens, random)
        elif name in _SHAPES:
            shape = (batch, *_SHAPES[name](config))
            inputs[name] = torch.randn(shape, generator=random).to(model.dtype)
    if not inputs or names[0] not in inputs:
        raise ValueError(
            f"can't make {names[0]} for {type(model).__name__}. Pass the model and your own inputs "
            "to opyard.torch.probe."
        )
    if "input_ids" in inputs and "attention_mask" in _parameters(model):
        inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
    return inputs


def _parameters(model: Any) -> list[str]:
    return list(inspect.signature(model.forward).parameters)


def _token_ids(config: Any, name: str, batch: int, tokens: int, random: torch.Generator) -> Tensor:
    text = config.get_text_config(decoder=True) if "decoder" in name else _text_config(config)
    limits = [
        getattr(text, key, None) for key in ("max_position_embeddings", "max_target_positions")
    ]
    # Some models count positions from 2, and one more token is generated.
    length = min([tokens, *(max(limit - 3, 1) for limit in limits if limit and limit > 0)])
    ids = torch.randint(text.vocab_size, (batch, length), generator=random)
    # Some heads read their answer at the token that ends the text.
    if isinstance(end := getattr(text, "eos_token_id", None), int) and 0 < end < text.vocab_size:
        ids[ids == end] = end - 1
        ids[:, -1] = end
    return ids


def _text_config(config: Any) -> Any:
    return config if hasattr(config, "vocab_size") else config.get_text_config()


def _image_shape(config: Any) -> tuple[int, ...]:
    vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
    size = getattr(vision, "image_size", None) or _IMAGE_SIDE
    sides = (size, size) if isinstance(size, int) else tuple(size)
    frames = (vision.num_frames,) if hasattr(vision, "num_frames") else ()
    return *frames, getattr(vision, "num_channels", 3), *sides


def _features_shape(config: Any) -> tuple[int, ...]:
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        return config.num_mel_bins, 2 * config.max_source_positions  # Whisper takes no other.
    keys = "input_feat_per_channel", "feature_projection_input_dim", "num_mel_bins"
    return _SOUND_FRAMES, next((getattr(config, key) for key in keys if hasattr(config, key)), 80)


def _sound_shape(config: Any) -> tuple[int, ...]:
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_length"):
        return config.max_length, config.num_mel_bins
    return (_SOUND_SAMPLES,)


_SHAPES: dict[str, Callable[[Any], tuple[int, ...]]] = {
    "pixel_values": _image_shape,
    "input_features": _features_shape,
    "input_values": _sound_shape,
}


def predict(model: Any, /, **inputs: Tensor) -> Any:
    """The model's outputs. One that generates text also picks a token, and takes one more step.

    That step uses the cache, so its shapes are those at which such a model spends its time.
    """
    cache_name = next((name for name in _CACHE_NAMES if name in _parameters(model)), None)
    if cache_name is None or not model.can_generate():
        return model(**inputs)
    first = model(**inputs, use_cache=True, return_dict=True)
    outputs = {"logits": first.logits, "next token": first.logits[:, -1].argmax(-1)}
    cache = next((first[name] for name in _CACHE_NAMES if name in first), None)
    name = "decoder_input_ids" if "decoder_input_ids" in inputs else "input_ids"
    if cache is None or name not in inputs:
        return outputs
    # The token is not the one that was picked, since two devices may rightly pick different ones.
    following = {name: inputs[name][:, :1], cache_name: cache}
    if name == "decoder_input_ids":
        following["encoder_outputs"] = (first.encoder_last_hidden_state,)
    second = model(**following, use_cache=True, return_dict=True)
    return outputs | {"logits of the next step": second.logits}
