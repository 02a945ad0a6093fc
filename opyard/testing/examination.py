"""The check of one kernel: its cases one after another, and then the shrinking of a failure."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any, TypeAlias

from ..registry import Device, Kernel, kernels, samplers_of
from ..registry.call.compare import hint, numerics_of
from .case import Case
from .coverage import Coverage
from .excuses import Excuse
from .faults import CRASH, HANG, FaultError, UncheckableError, describe
from .generation import COSTLY_CASE, NoCasesError, cases_for, ways_shared
from .report import Failure, KernelResult
from .reproducer import write_reproducer
from .running import undisturbed
from .shrinking import shrink
from .situations import in_other_situations
from .stretching import huge_case, with_long_axes
from .trial import HUGE_CASE, find_fault
from .workers import DEFAULT_TIMEOUT, Runner

CaseSource: TypeAlias = Callable[[Kernel], Iterable[Case]]
# A case, the device to run it on, and whether a single run will do.
Trial: TypeAlias = tuple[Case, Device, bool]

_MOST_TURNS = 5
_RUNS_TO_CALL_A_FAULT_STEADY = 3
_REPEATS_OF_AN_UNSTEADY_FAULT = 200
_LARGEST_REPEATED_CASE = 1 << 22


class Examination:
    """`devices` are those to try. All cases run on the first, and a few on each of the others."""

    def __init__(
        self, kernel: Kernel, devices: Sequence[Device], runner: Runner, imports: Sequence[str]
    ) -> None:
        self._kernel, self._devices, self._runner, self._imports = kernel, devices, runner, imports
        self._excuse, self._skipped = Excuse(kernel), list[str]()
        self._passed: list[Case] = []
        self._largest_size, self._seconds_for_largest = 1, 0.0

    def result(self, seed: int, stretch: bool, source: CaseSource | None = None) -> KernelResult:
        kernel, started, coverage = self._kernel, time.perf_counter(), Coverage()
        count, failure, excused, problem = 0, None, False, None
        trials = self._given_trials(source) if source else self._own_trials(seed, stretch)
        try:
            for case, device, once in _or_reason(trials):
                try:
                    fault = self._attempt(case, device, once)
                except UncheckableError as reason:
                    self._skipped.append(str(reason))
                    continue
                count += 1
                coverage.add(case)
                if fault is None:
                    continue
                covered = self._excuse.covers(case, fault)
                if not (covered and failure):
                    failure, excused = self.failure(device, case, fault), covered
                if not covered or fault.kind == HANG:
                    break
            if count == 0:
                problem = self._skipped[0] if self._skipped else "it takes none of the cases"
        except NoCasesError as reason:
            problem = str(reason)
        if failure:
            self._runner.restart()
        is_generic = count and not (source or failure or samplers_of(kernel.op))
        gaps = coverage.gaps(kernel) if is_generic else ()
        seconds = time.perf_counter() - started
        return KernelResult(
            kernel, count, tuple(self._skipped), failure, problem, seconds, excused, gaps
        )

    def _attempt(self, case: Case, device: Device, once: bool) -> FaultError | None:
        started = time.perf_counter()
        fault = find_fault(self._kernel, device, case, once=once, runner=self._runner)
        if case.size > self._largest_size:
            self._largest_size, self._seconds_for_largest = case.size, time.perf_counter() - started
        is_plain = not (
            case.layouts or case.aliases or case.on_stream or case.alongside or case.tile
        )
        if is_plain and fault is None and case.size <= COSTLY_CASE:
            self._passed.append(case)
        if fault and once and fault.kind not in (CRASH, HANG) and case.size <= HUGE_CASE:
            # Several runs say more about a fault than the one that has found it.
            return find_fault(self._kernel, device, case, runner=self._runner) or fault
        return fault

    def _given_trials(self, source: CaseSource) -> Iterator[Trial]:
        for case in source(self._kernel):
            if case.objection(self._kernel) is None:
                yield case, self._devices[0], case.size > _LARGEST_REPEATED_CASE

    def _own_trials(self, seed: int, stretch: bool) -> Iterator[Trial]:
        kernel, (device, *others) = self._kernel, self._devices
        # State and races belong to a function, so its dtypes take turns at repeating cases.
        turns = min(ways_shared(kernel), _MOST_TURNS)
        for number, case in enumerate(cases_for(kernel, seed)):
            yield case, device, number % turns != 0
        if not (passed := self._passed[:]):
            return
        for case in in_other_situations(kernel, passed, Random(seed)):
            yield case, device, turns > 1
        for other in others:
            yield passed[0], other, False
            yield replace(passed[-1], on_stream=True), other, True
        if stretch:
            yield from ((case, device, True) for case in with_long_axes(kernel, passed[0]))
            if self._seconds_for_largest * HUGE_CASE / self._largest_size > 4 * DEFAULT_TIMEOUT:
                self._skipped.append("a case past 2^24 elements would take too long")
            elif huge := huge_case(kernel, passed[0]):
                yield huge, device, True

    def failure(self, device: Device, case: Case, fault: FaultError) -> Failure:
        """Shrink a failing case, and write its reproducer. A hang is too costly to try again."""
        kernel, covered, repeat = self._kernel, self._excuse.covers(case, fault), 1

        def run(case: Case) -> FaultError | None:
            found = find_fault(kernel, device, case, runner=self._runner)
            return found if found and self._excuse.covers(case, found) == covered else None

        case = replace(case, tile=None)
        if fault.kind != HANG and case.size <= HUGE_CASE:
            case, fault = shrink(kernel, case, fault, run)
            checks = 1 if fault.kind == CRASH else _RUNS_TO_CALL_A_FAULT_STEADY
            if not all(run(case) for _ in range(checks)):
                repeat = _REPEATS_OF_AN_UNSTEADY_FAULT
        reproducer = write_reproducer(device, case, self._imports, repeat, **self._options(fault))
        message = " ".join([str(fault), *self._remarks(device, case, fault, repeat > 1)])
        return Failure(kernel.op, kernel.dtype, case, message, reproducer, fault.kind)

    def _remarks(
        self, device: Device, case: Case, fault: FaultError, unsteady: bool
    ) -> Iterator[str]:
        if unsteady:
            yield "It does not fail every time, so earlier calls may matter."
        if device != self._devices[0]:
            yield f"This is on {device}; the kernel passes on {self._devices[0]}."
        if fault.evidence and not unsteady and case.size <= HUGE_CASE:
            judge, results = fault.evidence
            with undisturbed():
                if habits := judge.explanation(results, numerics_of(self._kernel)):
                    yield hint(habits)

    def _options(self, fault: FaultError) -> dict[str, Any]:
        """The keywords that `check_case` needs in order to meet the same fault."""
        kernel, options = self._kernel, dict[str, Any]()
        if len(kernels(kernel.op, kernel.backend, kernel.dtype)) > 1:
            options["variant"] = kernel.variant or ""
        if fault.kind in (CRASH, HANG):
            options.update(isolated=True, timeout=self._runner.timeout)
        return options


def _or_reason(trials: Iterator[Trial]) -> Iterator[Trial]:
    """Making cases runs users' code: the samples, the op's body and the kernel's `supports`."""
    try:
        yield from trials
    except NoCasesError:
        raise
    except Exception as error:
        raise NoCasesError(f"making its cases raised {describe(error)}") from error
