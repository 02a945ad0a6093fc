"""What the kit found, for each kernel and for a whole back end."""

import textwrap
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from ..registry import DType, Kernel, dtype_name
from .case import Case


def kernel_name(kernel: Kernel) -> str:
    """How reports and test ids name a kernel."""
    return f"{kernel.op}-{kernel.backend}-{dtype_name(kernel.dtype)}"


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

    def __str__(self) -> str:
        program = textwrap.indent(self.reproducer.rstrip(), "    ")
        return f"{self.case}\n{self.message}\nTo reproduce:\n\n{program}\n"


@dataclass(frozen=True)
class KernelResult:
    """`cases` ran on the kernel. `skipped` holds the reason for each that could not.

    `problem` says why the kernel counts as not checked.
    """

    kernel: Kernel
    cases: int
    skipped: tuple[str, ...] = ()
    failure: Failure | None = None
    problem: str | None = None
    seconds: float = 0.0

    @property
    def status(self) -> Status:
        expected = self.kernel.expected_failure is not None
        if self.failure:
            return Status.EXPECTED_FAILURE if expected else Status.FAILED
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
        if tolerance := self.kernel.tolerance:
            notes.append(f"declared a tolerance: rtol={tolerance.rtol:g}, atol={tolerance.atol:g}")
        if self.skipped and not self.problem:
            notes.append(f"skipped {len(self.skipped)} cases, first because {self.skipped[0]}")
        return notes

    def __str__(self) -> str:
        lines = [f"{kernel_name(self.kernel)}: {self.status}", *self.notes]
        if self.failure:
            whole = f"The kernel is at {self.kernel.source}\n{self.failure}"
            lines.append(whole if self.status is Status.FAILED else self.failure.message)
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class Report:
    """One result for each kernel. It is true if it is `ok`."""

    device: str
    seed: int
    results: tuple[KernelResult, ...]

    @property
    def ok(self) -> bool:
        """Whether there were kernels, each was checked, and none failed unless it said it would."""
        return bool(self.results) and all(result.ok for result in self.results)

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
        if not self.results:
            return f"{self.device}: no kernel matches, so nothing was checked"
        tally = Counter(result.status for result in self.results)
        verdicts = ", ".join(f"{tally[status]} {status}" for status in Status if tally[status])
        scope = f"kernels: {len(self.results)}, cases: {self.cases:,}, seed: {self.seed}"
        return f"{self.device}: {verdicts} ({scope})"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        remarkable = [each for each in self.results if each.failure or each.notes]
        return "\n\n".join([*(str(each).rstrip() for each in remarkable), self.summary])
