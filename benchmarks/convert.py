"""Time the whole of `opyard convert` beside llmcompressor's `model_free_ptq`.

    python -m benchmarks.convert
    python -m benchmarks.convert --generate 10 --format fp8-block nvfp4 --runs 1

Each run is a fresh process, imports included. opyard's time includes flushing its result to the
disk, and the peer's does not. This needs Linux.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
from rich.console import Console
from rich.table import Table

from opyard import Spec
from opyard.checkpoints import FORMATS
from opyard.checkpoints.headers import lay_out
from opyard.checkpoints.source import CONFIG, INDEX, open_checkpoint

_QUANTIZED = [name for name in FORMATS if name != "bfloat16"]
_CHUNK = 1 << 24
# The shapes of Llama 3 70B, whose embedding alone is 2.1 GB.
_WIDTH, _INNER, _KEY_WIDTH, _VOCABULARY = 8192, 28672, 1024, 128256
_LAYER = {
    "self_attn.q_proj": (_WIDTH, _WIDTH),
    "self_attn.k_proj": (_KEY_WIDTH, _WIDTH),
    "self_attn.v_proj": (_KEY_WIDTH, _WIDTH),
    "self_attn.o_proj": (_WIDTH, _WIDTH),
    "mlp.gate_proj": (_INNER, _WIDTH),
    "mlp.up_proj": (_INNER, _WIDTH),
    "mlp.down_proj": (_WIDTH, _INNER),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def generate(folder: Path, gigabytes: float) -> Path:
    """A checkpoint of at least this size, with random weights and a shard for each layer."""

    def shards() -> Iterator[dict[str, tuple[int, int]]]:
        yield {"model.embed_tokens": (_VOCABULARY, _WIDTH)}
        for layer in range(sys.maxsize):
            yield {f"model.layers.{layer}.{name}": shape for name, shape in _LAYER.items()}

    folder.mkdir()
    normal = np.random.default_rng(0).standard_normal(_CHUNK // 2, np.float32)
    noise, size = (normal * 0.02).astype(ml_dtypes.bfloat16).tobytes(), 0
    weight_map: dict[str, str] = {}
    for number, shapes in enumerate(shards()):
        if size >= gigabytes * 1e9:
            break
        path = folder / f"model-{number:05}.safetensors"
        specs = {f"{name}.weight": Spec(shape, "bfloat16") for name, shape in shapes.items()}
        nbytes = sum(spec.nbytes for spec in specs.values())
        with path.open("wb") as file:
            file.write(lay_out(path, specs)[0])
            file.writelines(noise[: nbytes - done] for done in range(0, nbytes, _CHUNK))
            os.fsync(file.fileno())
        weight_map |= dict.fromkeys(specs, path.name)
        size += nbytes
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    (folder / CONFIG).write_text(json.dumps({"model_type": "llama", "dtype": "bfloat16"}))
    return folder


def forget(folder: Path) -> None:
    """Drop a folder's weights from the system's cache, so that they are read from the disk."""
    for path in folder.glob("*.safetensors"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk_speeds(source: Path, scratch: Path) -> tuple[float, float]:
    """Gigabytes a second for plainly reading the largest shard, and for writing as many bytes."""
    largest = max(source.glob("*.safetensors"), key=lambda path: path.stat().st_size)
    size, buffer = largest.stat().st_size, bytearray(_CHUNK)
    forget(source)
    start = time.perf_counter()
    with largest.open("rb") as reader:
        while reader.readinto(buffer):
            pass
    middle = time.perf_counter()
    with tempfile.TemporaryFile(dir=scratch) as writer:
        writer.writelines(memoryview(buffer)[: size - done] for done in range(0, size, _CHUNK))
        os.fsync(writer.fileno())
        end = time.perf_counter()
    return size / (middle - start) / 1e9, size / (end - middle) / 1e9


def measure(command: list[object], source: Path, output: Path, runs: int, cold: bool) -> Cost:
    """The quickest of some runs of a module, with its peak resident size."""
    costs = []
    for _ in range(runs):
        if cold:
            forget(source)
        with tempfile.TemporaryFile("w+") as log:
            start = time.perf_counter()
            arguments = [sys.executable, "-m", *map(str, command)]
            with subprocess.Popen(arguments, stdout=log, stderr=log) as process:
                _, status, usage = os.wait4(process.pid, 0)
            costs.append(Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6))
            if status:
                log.seek(0)
                raise SystemExit(f"{' '.join(arguments)} failed:\n{log.read()[-2000:]}")
        shutil.rmtree(output)
    return min(costs)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--generate", type=float, metavar="GB", help="use random weights instead")
    parser.add_argument("--format", nargs="+", choices=_QUANTIZED, default=_QUANTIZED)
    parser.add_argument("--group-size", type=int, help="the peer's; 64, or 128 with --generate")
    parser.add_argument("--runs", type=int, default=3, help="the quickest counts (default: 3)")
    parser.add_argument("--cold", action="store_true", help="read from the disk, not its cache")
    parser.add_argument("--alone", action="store_true", help="leave out the peer")
    parser.add_argument("--folder", default=".", help="where to put the temporary files")
    return parser.parse_args()


def main() -> None:
    options, console = parse(), Console(markup=False, highlight=False)
    group_size = options.group_size or (128 if options.generate else 64)
    table = Table("Format", "opyard s", "MB", "GB/s", "Peer s", "MB", "Ratio", box=None)
    with tempfile.TemporaryDirectory(dir=options.folder) as temporary:
        scratch = Path(temporary).resolve()
        model = generate(scratch / "model", options.generate) if options.generate else options.model
        checkpoint, output = open_checkpoint(model), scratch / "output"
        source = checkpoint.folder
        gigabytes = sum(tensor.nbytes for tensor in checkpoint.tensors.values()) / 1e9
        for name in options.format:
            setting = source, output, options.runs, options.cold
            ours = measure(["opyard", "convert", source, "-o", output, "--format", name], *setting)
            row = [
                f"{ours.seconds:.2f}",
                f"{ours.megabytes:.0f}",
                f"{gigabytes / ours.seconds:.2f}",
            ]
            if not options.alone:
                peer = measure(
                    ["benchmarks.convert_peer", source, output, name, group_size], *setting
                )
                ratio = peer.seconds / ours.seconds
                row += f"{peer.seconds:.2f}", f"{peer.megabytes:.0f}", f"{ratio:.1f}"
            table.add_row(name, *row)
        reads, writes = disk_speeds(source, scratch)
    console.print(table)
    console.print(
        f"The source is {gigabytes:.2f} GB. The disk reads {reads:.2f} GB/s and writes "
        f"{writes:.2f} GB/s."
    )


if __name__ == "__main__":
    main()
