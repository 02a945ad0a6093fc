"""The conversion from end to end: check the arguments, plan, write, and report."""

import json
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO

from .. import Device, as_device, current_device, default_float_mode
from ..writing import check_output_folder, whole_folder
from .architectures import module_of
from .declared import declared_in
from .errors import CheckpointError, reading
from .formats import FORMATS, SCHEMES, WAY_BACK
from .plan import Plan
from .quantize_plan import plan_quantizing, quantizable_type
from .quantizing import Quantize, QuantizeGptOss
from .report import Report, relative_error
from .restore_plan import plan_restoring
from .selection import check_group_size
from .shards import Shard, shards_of, write_shards
from .source import CONFIG, INDEX, Checkpoint, open_checkpoint, other_files
from .steps import Tally


@default_float_mode()
def convert(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    format: str,
    *,
    group_size: int | None = None,
    skip: str | Iterable[str] = (),
    uniform: bool = False,
    device: str | Device | None = None,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Write a checkpoint in another format. The new folder appears whole or not at all.

    Args:
        model: A folder with safetensors files and config.json, or a name on Hugging Face.
        output: A folder that does not exist yet, or is empty.
        format: One of `FORMATS`. "bfloat16" is the way back from a quantized checkpoint.
        group_size: The weights that share a scale in int4, or the side of a block in fp8-block.
            By default it is the largest of 128, 64 and 32 that divides the layers.
        skip: Layers to leave as they are, such as "down_proj" or "layers.0.*_proj".
        uniform: Give experts the format that is asked for, even if transformers can't load them.
        device: Where the ops run. By default it is the current device.
        executor: Writes each shard as a task, as Dask's `client.get_executor()` does. Its workers
            must see the source and the output under the same paths.
        progress: Is called with the bytes that have been read and their total, from any thread.

    Raises:
        ValueError: The source, an argument or the output is at fault. Nothing has been written.
    """
    patterns = [skip] if isinstance(skip, str) else list(skip)
    if format not in FORMATS:
        raise CheckpointError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    if format == WAY_BACK and (group_size is not None or patterns):
        raise CheckpointError(f"{WAY_BACK} restores every layer, and takes no group size or skip")
    if group_size is not None:
        check_group_size(SCHEMES[format], group_size)
    device = str(current_device() if device is None else as_device(device))
    output = Path(output).expanduser()
    check_output_folder(output)

    if format == WAY_BACK:
        checkpoint = open_checkpoint(model, declared_in)
        plan = plan_restoring(checkpoint)
    else:
        scheme = SCHEMES[format]
        checkpoint = open_checkpoint(model, lambda config: quantizable_type(config, scheme))
        plan = plan_quantizing(checkpoint, scheme, group_size, patterns, uniform)
    if output.resolve().is_relative_to(checkpoint.folder):
        raise CheckpointError(f"{output} is inside the source, which is never changed")
    shards = shards_of(plan.steps)
    weight_map, size = _contents(shards)
    _check_room(output, size)
    copied, foreign = other_files(checkpoint)

    with whole_folder(output) as folder:
        for path in copied:
            _copy_file(path, folder / path.relative_to(checkpoint.folder))
        _write_json(folder / CONFIG, plan.config)
        _write_json(folder / INDEX, {"metadata": {"total_size": size}, "weight_map": weight_map})
        tallies = write_shards(shards, folder, device, executor, _counter(plan, progress))

    steps = (step for shard in shards for step in shard.steps)
    quantized = {
        module_of(step.source.name): tally
        for step, tally in zip(steps, tallies, strict=True)
        if isinstance(step, Quantize | QuantizeGptOss)
    }
    errors = {name: relative_error(tally) for name, tally in quantized.items()}
    links = [f"{path.name} was not copied: it links to {path.resolve()}." for path in foreign]
    return Report(
        output=output,
        format=format,
        group_size=plan.group_size,
        bytes_before=_size_of(checkpoint),
        bytes_after=size,
        error=relative_error(reduce(Tally.plus, quantized.values())) if quantized else None,
        layers=dict(sorted(errors.items(), key=lambda item: -item[1])),
        skipped=plan.skipped,
        notes=[*plan.notes, *links],
    )


def _size_of(checkpoint: Checkpoint) -> int:
    return sum(tensor.nbytes for tensor in checkpoint.tensors.values())


def _contents(shards: Sequence[Shard]) -> tuple[dict[str, str], int]:
    """The file of each new tensor, and the size of them all."""
    weight_map, size = {}, 0
    for shard in shards:
        for step in shard.steps:
            for name, spec in step.outputs().items():
                if name in weight_map:
                    raise CheckpointError(f"the source holds {name} in two forms")
                weight_map[name] = shard.name
                size += spec.nbytes
    return weight_map, size


def _check_room(output: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(output.resolve().parent).free):
        raise CheckpointError(
            f"can't write {output}: no space left, since it needs {size:,} bytes and the disk has "
            f"{free:,}"
        )


def _counter(plan: Plan, progress: Callable[[int, int], None] | None) -> Callable[[int], None]:
    """A function that adds to the bytes read, and tells `progress`."""
    total, done, lock = sum(step.source.nbytes for step in plan.steps), 0, threading.Lock()

    def advance(nbytes: int) -> None:
        nonlocal done
        if progress:
            with lock:
                done += nbytes
                progress(done, total)

    return advance


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    with reading(source):
        original = source.open("rb")
    with original, _new_file(target) as copy:
        shutil.copyfileobj(original, copy)


@contextmanager
def _new_file(path: Path) -> Iterator[BinaryIO]:
    """A file that is on the disk before its folder gets its name."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _write_json(path: Path, content: dict[str, Any]) -> None:
    with _new_file(path) as file:
        file.writelines(map(str.encode, json.JSONEncoder(indent=2).iterencode(content)))
        file.write(b"\n")
