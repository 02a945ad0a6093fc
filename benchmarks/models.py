"""Whole forward passes through the PyTorch device, beside eager PyTorch: `make bench-models`."""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers

import opyard as oy
import opyard.torch
from opyard.timing import time_calls

# The most that a pass may take, as a multiple of eager PyTorch's time.
GOALS = {"cpu": 1.3, "sim": 2.0}
PROMPT_TOKENS = 32
# Each library's threads spin for a while after its last call, which would slow the next library.
_SETTLING_SECONDS = 0.25

Passes = Iterator[tuple[str, Callable[[], Any]]]


def _ids(device: Any, count: int) -> Any:
    return torch.arange(100, 100 + count)[None].to(device)


def _decoder_passes(model: Any, device: Any) -> Passes:
    prompt, token = _ids(device, PROMPT_TOKENS), _ids(device, 1)
    yield "prompt", lambda: model(prompt).logits
    cache = model(prompt).cache

    def next_token() -> Any:
        logits = model(token, cache=cache).logits
        cache.crop(-1)
        return logits

    yield "one token", next_token


def _encoder_passes(model: Any, device: Any) -> Passes:
    prompt = _ids(device, PROMPT_TOKENS)
    yield "prompt", lambda: model(prompt).logits


def _image_passes(model: Any, device: Any) -> Passes:
    image = torch.linspace(-2, 2, 3 * 224 * 224).sin().view(1, 3, 224, 224).to(device, model.dtype)
    yield "one image", lambda: model(image).logits


def _speech_passes(model: Any, device: Any) -> Passes:
    features = torch.linspace(-50, 50, 80 * 3000).sin().view(1, 80, 3000).to(device, model.dtype)
    prompt = _ids(device, 4)
    yield "30 s of sound", lambda: model(features, decoder_input_ids=prompt).logits


MODELS: dict[str, tuple[str, Callable[[Any, Any], Passes]]] = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("AutoModelForCausalLM", _decoder_passes),
    "distilbert/distilgpt2": ("AutoModelForCausalLM", _decoder_passes),
    "distilbert/distilbert-base-uncased": ("AutoModelForMaskedLM", _encoder_passes),
    "microsoft/resnet-50": ("AutoModelForImageClassification", _image_passes),
    "google/vit-base-patch16-224": ("AutoModelForImageClassification", _image_passes),
    "openai/whisper-tiny": ("AutoModelForSpeechSeq2Seq", _speech_passes),
}


def _seconds(runs: list[Callable[[], Any]], rounds: int, budget: float) -> list[float]:
    """Each run's median time. They take turns, and each waits for its logits to reach the host."""
    samples: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, times in zip(runs, samples, strict=True):
            time.sleep(_SETTLING_SECONDS)
            times.append(time_calls(lambda run=run: run().cpu(), budget).median)  # type: ignore[misc]
    return list(map(statistics.median, samples))


def _report(name: str, options: argparse.Namespace) -> None:
    kind, passes = MODELS[name]
    model = getattr(transformers, kind).from_pretrained(
        name, dtype=options.dtype, use_kernels=False
    )
    devices = ["cpu", *map(opyard.torch.device, options.device)]
    every = [passes(copy.deepcopy(model).to(device), device) for device in devices]
    for cases in zip(*every, strict=True):
        runs = [run for _, run in cases]
        expected, *results = [run().cpu().float() for run in runs]
        tolerance = (1e-3 if options.dtype == "float32" else 0.1) * expected.abs().max().item()
        for result in results:
            torch.testing.assert_close(result, expected, rtol=0, atol=tolerance)
        eager, *ours = _seconds(runs, options.rounds, options.seconds)
        line = f"{name.partition('/')[2]:24}{cases[0][0]:15}eager {eager * 1e3:7.1f} ms"
        for device, seconds in zip(options.device, ours, strict=True):
            missed = "*" if seconds / eager > GOALS.get(device, float("inf")) else " "
            line += f"   {device} {seconds * 1e3:7.1f} ms {seconds / eager:5.2f}x{missed}"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="", help="a part of a model's name")
    parser.add_argument("--device", nargs="+", default=list(GOALS))
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each timing")
    options = parser.parse_args()
    torch.set_num_threads(oy.get_num_threads())
    transformers.logging.disable_progress_bar()
    with torch.inference_mode(), oy.use_device(fallback="error"):
        for name in MODELS:
            if options.model.lower() in name.lower():
                _report(name, options)
    print(f"A star marks a time above its goal: {GOALS}, as multiples of eager PyTorch's time.")


if __name__ == "__main__":
    main()
