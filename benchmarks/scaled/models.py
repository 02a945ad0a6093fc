"""Tokens per second and memory of a model: in bfloat16, and quantized in each loader."""

import multiprocessing
import resource
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import compressed_tensors  # noqa: F401 (No contender's memory should include an import.)
import torch
import transformers
from transformers.generation import BaseStreamer

from opyard.checkpoints import convert, open_checkpoint
from opyard.torch import load_quantized

_PROMPT_TOKENS, _NEW_TOKENS = 64, 32


class _Clock(BaseStreamer):
    """Notes when the prompt is given, and when each token arrives."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, value: Any) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def _with_transformers(folder: Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)


def _measure(load: Callable[[Path], Any], folder: Path) -> str:
    before = _resident_bytes()
    model, prompt = load(folder), torch.arange(100, 100 + _PROMPT_TOKENS)[None]
    for count in (2, _NEW_TOKENS):
        clock = _Clock()
        options = {"min_new_tokens": count, "max_new_tokens": count, "do_sample": False}
        model.generate(prompt, attention_mask=torch.ones_like(prompt), streamer=clock, **options)
    first, *others = torch.tensor(clock.times, dtype=torch.float64).diff().tolist()
    rate, megabytes = 1 / sorted(others)[len(others) // 2], (_resident_bytes() - before) / 1e6
    return f"{rate:>10.1f}{_PROMPT_TOKENS / first:>17.0f}{megabytes:>13.0f}"


def _in_child(function: Callable[..., Any], *arguments: Any) -> Any:
    """Each contender starts from the same imports, with no threads and no memory of another's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        return executor.submit(function, *arguments).result()


def model_lines(model: str, formats: Sequence[str]) -> Iterator[str]:
    """Memory is how far the resident size has grown, once the model has loaded and generated."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = open_checkpoint(model).folder
    transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(transformers.AutoConfig.from_pretrained(source))]
    yield f"{model}\n{'':<26}{'tokens/s':>10}{'prompt tokens/s':>17}{'memory, MB':>13}"
    yield f"{'bfloat16, transformers':<26}{_in_child(_measure, _with_transformers, source)}"
    for name in formats:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary, name)
            _in_child(convert, source, folder, name)
            for label, load in (("opyard", load_quantized), ("transformers", _with_transformers)):
                yield f"{f'{name}, {label}':<26}{_in_child(_measure, load, folder)}"
