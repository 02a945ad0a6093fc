"""A real model in every format, beside llmcompressor's min-max result.

With `-s`, this prints the figures of docs/formats.md.
"""

from pydoc_data.topics import topics

import pytest
import torch

from opyard.checkpoints import convert
from opyard.checkpoints.source import open_checkpoint
from tests.converted.loading import (
    PRESETS,
    convert_with_peer,
    divergence,
    load,
    predict,
    same_weights,
)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Pages of Python's own manual, which comes with Python.
TOPICS = ("objects", "execmodel", "naming", "exceptions", "truth", "debugger")
# A mere change of rounding moves the divergence by up to a tenth. The searches must win outright.
LARGEST_RATIOS = {"nvfp4": 0.9, "int4": 1.0}


@pytest.fixture(scope="module")
def source():
    return open_checkpoint(MODEL).folder


@pytest.fixture(scope="module")
def divergence_of(source):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source)
    texts = [" ".join(topics[name].split()) for name in TOPICS]
    tokens = torch.tensor([tokenizer(text).input_ids[:128] for text in texts])
    original = predict(load(source), tokens)
    return lambda model: divergence(original, predict(model, tokens))


@pytest.mark.parametrize("format", PRESETS)
def test_a_format_loads_and_is_as_good_as_the_peers(source, divergence_of, folder, format):
    report = convert(source, folder / "ours", format)
    convert(folder / "ours", folder / "back", "bfloat16")
    convert_with_peer(source, folder / "peer", PRESETS[format], 64)
    model, back = load(folder / "ours"), load(folder / "back")
    ours, peer = divergence_of(model), divergence_of(load(folder / "peer"))
    assert same_weights(back, model)
    restored = divergence_of(back) if format in ("fp8-block", "fp8-channel", "int8") else ours
    figures = f"{report.bytes_after / 1e6:.0f} MB, error {report.error:.2%}, KL {ours:.4f}"
    print(f"\n{format}: {figures}, weights only {restored:.4f}, llmcompressor {peer:.4f}")
    assert max(ours, restored) < peer * LARGEST_RATIOS.get(format, 1.15)
    assert (folder / "ours/tokenizer.json").read_bytes() == (source / "tokenizer.json").read_bytes()
