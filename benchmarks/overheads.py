"""The costs that are not a kernel's: calls, planning, extra memory, importing and compiling."""

import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .calls import Call, flat_outputs
from .contenders.ours import public_call
from .rows import Row

_ROOT = Path(__file__).parent.parent
_FIRST_CALLS = (
    "grouped_dynamic_block_quant",
    "dynamic_mx_quant",
    "nvfp4_quant",
    "quantize_linear",
    "squared_l2_norm",
    "logical_and",
)


class Overhead(NamedTuple):
    """`met` is None for what could not be measured."""

    name: str
    measured: str
    goal: str
    met: bool | None


def overheads(rows: Sequence[Row]) -> Iterator[Overhead]:
    yield _dispatch()
    yield from _small_calls()
    yield from _memory(rows)
    with tempfile.TemporaryDirectory() as folder:
        yield _import(Path(folder))
        # This call only writes the back end's bytecode.
        _first_call("multiply", Path(folder, "unused"), Path(folder))
        for op in _FIRST_CALLS:
            yield from _first_calls(op, Path(folder))


def _probe(*arguments: str, **variables: str) -> Any:
    command = [sys.executable, "-m", "benchmarks.probes", *arguments]
    run = subprocess.run(
        command, cwd=_ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    if run.returncode != 0:
        raise ChildProcessError(run.stderr.strip().rpartition("\n")[2])
    return json.loads(run.stdout)


def _with_bytecode(folder: Path) -> dict[str, str]:
    """An installed package has its bytecode, even where Python is told to write none."""
    return {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}


def _dispatch() -> Overhead:
    name, goal = "Dispatch to a kernel that does nothing", "2x torch.library.Library.impl"
    try:
        times = _probe("dispatch")
    except ChildProcessError as error:
        return Overhead(name, str(error), goal, None)
    ours, torch = times["ours"] * 1e6, times["torch"] * 1e6
    measured = f"{ours:.2f} µs against {torch:.2f} µs: {torch / ours:.2f}x"
    return Overhead(name, measured, goal, torch >= 2 * ours)


def _small_calls() -> Iterator[Overhead]:
    try:
        times = _probe("small_calls")
    except ChildProcessError as error:
        yield Overhead("Forms of a call, and planning", str(error), "", None)
        return
    for form, torch_tensors, spelled, plain in times["forms"]:
        measured = f"{spelled * 1e6:.2f} µs against {plain * 1e6:.2f} µs for the plain call"
        goal = "2 µs more for each" if torch_tensors else "2x the plain call"
        limit = plain + 2e-6 * torch_tensors if torch_tensors else 2 * plain
        yield Overhead(f"A call with {form}", measured, goal, spelled <= limit)
    name = "A call with a DeviceArray, simulated and waited for"
    yield Overhead(name, f"{times['device'] * 1e6:.1f} µs", "", None)
    for op, seconds in times["planning"].items():
        name = f"Planning {op} for a new shape"
        yield Overhead(name, f"{seconds * 1e6:.0f} µs", "50 µs", seconds <= 50e-6)


def extra_memory(call: Call) -> float:
    """The peak allocated beyond the outputs, as a share of them, or of a reduction's input."""
    function = public_call(call)
    function()
    tracemalloc.start()
    result = function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    outputs = sum(np.asarray(output).nbytes for output in flat_outputs(result))
    is_reduction = call.op in ("squared_l2_norm", "reduce_sum", "abs_max")
    return (peak - outputs) / (call.tensors[0].nbytes if is_reduction else outputs)


def _memory(rows: Sequence[Row]) -> Iterator[Overhead]:
    large = (row for row in rows if 2**21 <= row.size < 2**25)
    calls = ((row.name, row.case.build(row.shape)) for row in large)
    shares = [(extra_memory(call), name) for name, call in calls if call.view is None]
    if shares:
        share, name = max(shares)
        missed = sum(share > 0.05 for share, _ in shares)
        measured = f"{share:.1%} at worst, in {name}; {missed} of {len(shares)} rows are over"
        yield Overhead("Peak memory above the outputs", measured, "5%", not missed)


def _import(folder: Path) -> Overhead:
    runs = [_probe("import_time", **_with_bytecode(folder)) for _ in range(6)]
    seconds, compiler = min(run["seconds"] for run in runs), runs[0]["compiler"]
    measured = f"{seconds * 1e3:.0f} ms, {'with' if compiler else 'without'} the compiler"
    name = "import opyard, beyond NumPy and ml_dtypes"
    return Overhead(name, measured, "50 ms, without the compiler", seconds <= 0.05 and not compiler)


def _first_call(op: str, cache: Path, folder: Path) -> Any:
    return _probe("first_call", op, NUMBA_CACHE_DIR=str(cache), **_with_bytecode(folder))


def _first_calls(op: str, folder: Path) -> Iterator[Overhead]:
    cache = folder / op

    def run() -> tuple[Any, dict[Path, int]]:
        times = _first_call(op, cache, folder)
        return times, {file: file.stat().st_mtime_ns for file in cache.rglob("*")}

    (cold, written), (warm, rewritten) = run(), run()
    measured = f"{cold['seconds']:.2f} s, after {cold['loading']:.2f} s to load the back end"
    yield Overhead(f"First {op}, empty cache", measured, "0.3 s", cold["seconds"] <= 0.3)
    reused = bool(written) and written == rewritten
    measured = f"{warm['seconds'] * 1e3:.0f} ms, {'from the' if reused else 'not from the'} cache"
    yield Overhead(f"First {op}, later process", measured, "nothing compiled", reused)
