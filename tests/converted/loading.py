"""Loads checkpoints as a user of transformers would."""

import warnings

import torch

with warnings.catch_warnings(action="ignore"):
    from transformers import AutoModelForCausalLM, CompressedTensorsConfig

    from benchmarks.convert_peer import PRESETS, convert_with_peer

__all__ = ["PRESETS", "convert_with_peer", "divergence", "load", "predict", "same_weights"]


def load(folder, *, dequantize=False):
    """The model, of which no key may be missing, unexpected or of another shape."""
    options = (
        {"quantization_config": CompressedTensorsConfig(dequantize=True)} if dequantize else {}
    )
    # transformers would otherwise fetch kernels from the hub, if their package is installed.
    model, info = AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, use_kernels=False, **options
    )
    assert not any(info.values()), info
    return model


@torch.no_grad()
def predict(model, tokens):
    """The log-probabilities of each next token."""
    return model(tokens).logits.float().log_softmax(-1)


def divergence(original, other):
    """The KL divergence in nats per token."""
    return (original.exp() * (original - other)).sum(-1).mean().item()


def same_weights(plain, decompressed):
    """Whether a model of plain weights has those of one that the loader has decompressed."""
    theirs = decompressed.state_dict()
    return all(torch.equal(x, theirs[name].to(x.dtype)) for name, x in plain.state_dict().items())
