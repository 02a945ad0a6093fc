"""What the kit found, for each kernel and for a whole back end."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from ..registry import DType, Kernel, dtype_name
from .case import Case


def kernel_name(kernel: Kernel) -> str:
    """How reports and test ids name a kernel."""
    return f"{kernel.op}-{kernel.label}-{dtype_name(kernel.dtype)}"


class Status(StrEnum):
    """The verdict on one kernel."""

    PASSED = "passed"
    FAILED = "failed"
    EXPECTED_FAILURE = "failed as expected"
    UNEXPECTED_PASS = "passed unexpectedly"
    UNCHECKED = "not checked"


@dataclass(frozen=True)
class Failure:
    """The shrunk case that a kernel fails, what is wrong, and a program that shows it."""

    op: str
    dtype: DType
    case: Case
    message: str
    reproducer: str = field(repr=False)
    kind: str = ""

    def __str__(self) -> str:
        program = textwrap.indent(self.reproducer.rstrip(), "    ")
        return f"{self.case}\n{self.message}\nTo reproduce:\n\n{program}\n"


@dataclass(frozen=True)
class KernelResult:
    """`cases` ran on the kernel. `skipped` holds the reason for each that could not.

    `problem` says why the kernel counts as not checked, and `gaps` what its cases did not cover.
    A failure is `excused` if it is the one that the kernel declares.
    """

    kernel: Kernel
    cases: int
    skipped: tuple[str, ...] = ()
    failure: Failure | None = None
    problem: str | None = None
    seconds: float = 0.0
    excused: bool = False
    gaps: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        expected = self.kernel.expected_failure is not None
        if self.failure:
            return Status.EXPECTED_FAILURE if self.excused else Status.FAILED
        if self.problem:
            return Status.UNCHECKED
        return Status.UNEXPECTED_PASS if expected else Status.PASSED

    @property
    def ok(self) -> bool:
        return self.status not in (Status.FAILED, Status.UNCHECKED)

    @property
    def notes(self) -> list[str]:
        """Everything that qualifies the verdict."""
        notes = [self.problem] if self.problem else []
        if self.kernel.expected_failure is not None:
            notes.append(f"declared an expected failure: {self.kernel.expected_failure}")
            if self.status is Status.FAILED:
                notes.append("that does not excuse this other fault")
        if self.kernel.numerics:
            notes.append(f"declared its numerics: {self.kernel.numerics}")
        if tolerance := self.kernel.tolerance:
            notes.append(f"declared a tolerance: rtol={tolerance.rtol:g}, atol={tolerance.atol:g}")
        if self.skipped and not self.problem:
            notes.append(f"skipped {len(self.skipped)} cases, first because {self.skipped[0]}")
        return [*notes, *self.gaps]

    def __str__(self) -> str:
        lines = [f"{kernel_name(self.kernel)}: {self.status}", *self.notes]
        if self.failure:
            whole = f"The kernel is at {self.kernel.source}\n{self.failure}"
            lines.append(whole if self.status is Status.FAILED else self.failure.message)
        return "\n".join(lines)


@dataclass(frozen=True)
class RuntimeResult:
    """The verdict on one test of a device's runtime. `message` says what was wrong or left out."""

    device: str
    test: str
    status: Status
    message: str = ""
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        return self.status is not Status.FAILED

    def __str__(self) -> str:
        return f"{self.test}, of the runtime of {self.device}: {self.status}\n{self.message}"


@dataclass(frozen=True, repr=False)
class Report:
    """One result for each kernel, and for each test of the runtime. It is true if it is `ok`."""

    device: str
    seed: int
    results: tuple[KernelResult, ...]
    runtime: tuple[RuntimeResult, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether there were kernels, each was checked, and nothing failed unless it said so."""
        passed = all(each.ok for each in self.results) and all(each.ok for each in self.runtime)
        return bool(self.results) and passed

    @property
    def count(self) -> int:
        """How many kernels were checked."""
        return len(self.results) - len(self.unchecked)

    @property
    def cases(self) -> int:
        """How many cases ran."""
        return sum(result.cases for result in self.results)

    @property
    def failures(self) -> list[Failure]:
        """One for each kernel that failed without declaring that it would."""
        return [each.failure for each in self.results if each.failure and not each.ok]

    @property
    def expected_failures(self) -> list[Failure]:
        return [each.failure for each in self.results if each.failure and each.ok]

    @property
    def unchecked(self) -> list[KernelResult]:
        return [result for result in self.results if result.status is Status.UNCHECKED]

    @property
    def summary(self) -> str:
        runtime = f"; its runtime: {_tally(self.runtime)}" if self.runtime else ""
        if not self.results:
            return f"{self.device}: no kernel matches, so nothing was checked{runtime}"
        scope = f"kernels: {len(self.results)}, cases: {self.cases:,}, seed: {self.seed}"
        return f"{self.device}: {_tally(self.results)} ({scope}){runtime}"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        remarkable = [
            *(each for each in self.runtime if each.message),
            *(each for each in self.results if each.failure or each.notes),
        ]
        return "\n\n".join([*(str(each).rstrip() for each in remarkable), self.summary])


def _tally(results: Iterable[KernelResult | RuntimeResult]) -> str:
    counts = Counter(result.status for result in results)
    return ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
