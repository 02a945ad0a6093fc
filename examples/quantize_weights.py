"""Quantize each matrix of a model, and report the time, the error and the kernels that ran.

    python examples/quantize_weights.py HuggingFaceTB/SmolLM2-135M-Instruct --device sim:0
    python examples/quantize_weights.py model.safetensors --compare --plot formats.png

It only measures: no checkpoint is written.
"""

import argparse
import hashlib
import importlib.util
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from checkpoints import Checkpoint, CheckpointError, open_checkpoint
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from weight_formats import FORMATS, Format

import opyard as oy

_CHUNK = 2**16


@dataclass
class Tally:
    """What one format has cost so far."""

    format: Format
    weights: int = 0
    bytes_read: int = 0
    bits_stored: int = 0
    seconds: float = 0.0
    squared_error: float = 0.0
    squared_weights: float = 0.0
    not_finite: list[str] = field(default_factory=list)
    kernels: Counter[str] = field(default_factory=Counter)
    digests: list[bytes] = field(default_factory=list)
    warmed: set[object] = field(default_factory=set)

    def add(self, name: str, x: NDArray[Any]) -> None:
        if (x.shape, x.dtype) not in self.warmed:
            # A kernel's first call may compile it, which is no part of its speed.
            self.warmed.add((x.shape, x.dtype))
            self.format.quantize(x)
        with oy.trace() as log:
            start = time.perf_counter()
            stored = self.format.quantize(x)
            self.seconds += time.perf_counter() - start
            restored = self.format.dequantize(*stored)
        self.kernels.update(
            f"{call.op} ({oy.dtype_name(call.dtype)}) on {call.backend}"
            + (", as a fallback" if call.fallback else "")
            for call in log.calls
        )
        self.weights += x.size
        self.bytes_read += x.nbytes
        self.bits_stored += x.size * self.format.code_bits + sum(8 * s.nbytes for s in stored[1:])
        digest = hashlib.sha256(name.encode())
        for part in stored:
            digest.update(part.reshape(-1).view(np.uint8))
        self.digests.append(digest.digest())
        error, size = _squared_error(x, restored)
        if math.isfinite(error):
            self.squared_error += error
            self.squared_weights += size
        else:
            self.not_finite.append(name)

    @property
    def bits_per_weight(self) -> float:
        return self.bits_stored / self.weights

    @property
    def error(self) -> float:
        """The root mean square of the error, as a share of that of the weights."""
        return math.sqrt(self.squared_error / self.squared_weights) if self.squared_weights else 0.0

    @property
    def digest(self) -> str:
        """Of all codes and scales, whatever the order of the tensors and their files."""
        return hashlib.sha256(b"".join(sorted(self.digests))).hexdigest()[:16]


def _squared_error(x: NDArray[Any], restored: NDArray[Any]) -> tuple[float, float]:
    """The sums of squares of the error and of x, in float64 and a piece at a time."""
    x, restored = x.reshape(-1), restored.reshape(-1)
    error = size = 0.0
    with np.errstate(invalid="ignore"):
        for start in range(0, x.size, _CHUNK):
            piece = x[start : start + _CHUNK].astype(np.float64)
            error += np.square(piece - restored[start : start + _CHUNK]).sum()
            size += np.square(piece).sum()
    return error, size


def quantize_all(checkpoint: Checkpoint, formats: Sequence[Format]) -> list[Tally]:
    tallies = [Tally(each) for each in formats]
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Quantizing", total=checkpoint.weights * len(tallies))
        for name, x in checkpoint.matrices():
            for tally in tallies:
                tally.add(name, x)
                progress.advance(task, x.size)
    return tallies


def report(checkpoint: Checkpoint, tallies: Sequence[Tally]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    first = tallies[0]
    console.print(
        f"{len(first.digests):,} matrices, {first.weights:,} weights, "
        f"{first.bytes_read / 1e6:,.1f} MB; {checkpoint.others:,} other tensors left out\n"
    )
    numbers = (Column(title, justify="right") for title in ("Bits", "Error", "Time", "GB/s"))
    table = Table("Format", *numbers, "Digest", box=None, pad_edge=False)
    for tally in tallies:
        speed = f"{tally.seconds:.3f} s", f"{tally.bytes_read / tally.seconds / 1e9:.2f}"
        accuracy = f"{tally.bits_per_weight:.2f}", f"{tally.error:.2%}"
        table.add_row(tally.format.description, *accuracy, *speed, tally.digest)
    console.print(table)
    console.print("\nBits are per weight, scales included. Error is RMS, relative to the weights.")
    console.print("Time is for quantizing, with any copies to and from the device.")
    for name in first.not_finite:
        console.print(f"{name!r} holds NaN or infinity, and is left out of the error.")
    console.print("\nKernels that ran:")
    for kernel, count in sum((tally.kernels for tally in tallies), Counter[str]()).items():
        console.print(f"{count:6,} x {kernel}")


def plot(tallies: Sequence[Tally], title: str, path: Path) -> None:
    from matplotlib.figure import Figure  # Only the plot needs matplotlib.

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    ranked = sorted(tallies, key=lambda tally: -tally.error)
    for tally, marker in zip(ranked, "osD^v<>PX*h", strict=False):
        label = f"{tally.format.description}: {tally.error:.2%}"
        axes.plot(tally.bits_per_weight, 100 * tally.error, marker, label=label, alpha=0.85)
    if ranked[-1].error > 0:
        axes.set_yscale("log", subs=(2, 5))
        axes.yaxis.set_minor_formatter("{x:g}%")
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.set(xlabel="Bits per weight, scales included", ylabel="RMS error, relative to the weights")
    axes.set_title(title, parse_math=False)
    axes.grid(which="both", alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a safetensors file, index or folder, or a Hugging Face name")
    parser.add_argument("--device", default="cpu", help="such as cpu, numpy or sim:0")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--format", nargs="+", type=str.lower, choices=FORMATS, default=["fp8"])
    which.add_argument("--compare", action="store_true", help="try every format")
    parser.add_argument("--plot", type=Path, help="draw error against bits in this image file")
    options = parser.parse_args()
    if options.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error("--plot needs matplotlib: pip install 'opyard[examples]'")
    formats = [FORMATS[name] for name in (FORMATS if options.compare else options.format)]
    try:
        with oy.use_device(options.device):
            checkpoint = open_checkpoint(options.model)
            tallies = quantize_all(checkpoint, formats)
    except (CheckpointError, oy.OpyardError, ModuleNotFoundError) as error:
        parser.exit(1, f"{error}\n")
    report(checkpoint, tallies)
    if options.plot:
        try:
            plot(tallies, options.model, options.plot)
        except (OSError, ValueError) as error:
            parser.exit(1, f"cannot write {options.plot}: {error}\n")


if __name__ == "__main__":
    main()
