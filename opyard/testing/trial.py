"""The verdict on one case: several runs of the kernel, each held against the reference."""

from collections.abc import Sequence

import numpy as np

from ..registry import Array, Device, Kernel
from ..registry.call.compare import Judge, compare, numerics_of
from ..registry.call.mismatches import Mismatch, same_bits
from ..registry.kernel.numerics import Numerics
from ..registry.kernel.plugins import host
from .case import Case
from .faults import WRONG, FaultError, UncheckableError, describe
from .host_bench import call_op
from .running import FILLS, Runs, run_case, undisturbed
from .workers import IN_PROCESS, Runner

HUGE_CASE = 1 << 24
# The launch of a huge case may take this many times the timeout.
_PATIENCE_WHEN_HUGE = 4
_MOST_DISTINCT_TILES = 16


def reference_outputs(case: Case) -> Sequence[Array]:
    """What the reference makes of a case."""
    copies = [x.copy() for x in case.tensors.values()]
    try:
        with undisturbed():
            return case.call.unpack(call_op(case, copies, Device(host.reference)))
    except Exception as error:
        raise UncheckableError(f"the reference can't run {case}: {describe(error)}") from error


def find_fault(
    kernel: Kernel, device: Device, case: Case, *, once: bool = False, runner: Runner = IN_PROCESS
) -> FaultError | None:
    """What the kernel does wrong on a case that it takes. With `once`, a single run must do."""
    try:
        judge = judge_of(case.tile or case, kernel)
    except UncheckableError as error:
        if kernel.backend != host.reference or isinstance(error.__cause__, TypeError | ValueError):
            raise
        return FaultError("exception", str(error))
    patience = _PATIENCE_WHEN_HUGE if case.size > HUGE_CASE else 1
    runs = runner.call(run_case, kernel, device, case, once, patience=patience)
    if isinstance(runs, UncheckableError):
        raise runs
    if isinstance(runs, FaultError):
        return runs
    numerics = numerics_of(kernel)
    with undisturbed():
        if case.tile:
            if all(agrees_tile_by_tile(run, judge, numerics) for run in runs):
                return None
            judge = judge_of(case, kernel)
        return _fault_in(runs, case, judge, numerics)


def judge_of(case: Case, kernel: Kernel) -> Judge:
    inputs = list(case.tensors.values())
    return Judge(case.call, inputs, reference_outputs(case), kernel.tolerance)


def agrees_tile_by_tile(results: Sequence[Array], judge: Judge, numerics: Numerics) -> bool:
    """Whether the results repeat those of a smaller case, each along one axis."""
    stacks = []
    for result, tile in zip(results, judge.expected, strict=True):
        axes = [k for k, (n, m) in enumerate(zip(result.shape, tile.shape, strict=False)) if n != m]
        if result.ndim != tile.ndim or len(axes) != 1 or not tile.size or result.size % tile.size:
            return False
        split = (*tile.shape[: axes[0]], -1, *tile.shape[axes[0] :])
        stacks.append(np.moveaxis(result.reshape(split), axes[0], 0))
    if len({len(stack) for stack in stacks}) > 1:
        return False
    # Nearly always every tile has the bits of the first, and then only that one is judged.
    differs = np.zeros(len(stacks[0]), bool)
    for stack in stacks:
        data = stack[..., None].view(np.uint8)
        differs |= (data != data[0]).any(axis=tuple(range(1, data.ndim)))
    distinct = {}
    for number in (0, *np.flatnonzero(differs)):
        tiles = [stack[number] for stack in stacks]
        distinct[b"".join(tile.tobytes() for tile in tiles)] = tiles
        if len(distinct) > _MOST_DISTINCT_TILES:
            return False
    return not any(judge.mismatch(tiles, numerics) for tiles in distinct.values())


def _fault_in(runs: Runs, case: Case, judge: Judge, numerics: Numerics) -> FaultError | None:
    variation = next(filter(None, (_variation(case, run, runs[0]) for run in runs[1:])), None)
    for run in runs if variation else runs[:1]:
        if mismatch := judge.mismatch(run, numerics):
            fault = _explained(case, mismatch, runs, varies=bool(variation))
            fault.evidence = (judge, run) if fault.kind == WRONG else None
            return fault
    if variation and (element := variation.first):
        return FaultError(
            "varies",
            f"{variation.output}: the result varies from run to run. At {list(element.index)} it "
            f"was {element.expected}, and then {element.actual}.",
        )
    return None


def _variation(case: Case, run: Sequence[Array], first: Sequence[Array]) -> Mismatch | None:
    for name, ours, theirs in zip(case.call.output_names, run, first, strict=True):
        if not same_bits(ours, theirs) and (mismatch := compare(ours, theirs, output=name)):
            return mismatch
    return None


def _explained(case: Case, mismatch: Mismatch, runs: Runs, varies: bool) -> FaultError:
    text = f"{mismatch.output}: {mismatch.summary}."
    if mismatch.first is None:
        return FaultError(WRONG, text)
    text += f" The first is {mismatch.first}."
    if len(runs) > len(FILLS):
        output = case.call.output_names.index(mismatch.output)
        held = [
            (run[output][..., None].view(np.uint8) == fill).all(axis=-1)
            for run, fill in zip(runs, FILLS, strict=False)
        ]
        if (unwritten := np.asarray(held[0] & held[1])).any():
            which = "that element" if unwritten[mismatch.first.index] else "some other elements"
            return FaultError("unwritten", f"{text} The kernel never wrote {which}.")
    if varies:
        return FaultError("varies", f"{text} The result varies from run to run.")
    return FaultError(WRONG, text)
