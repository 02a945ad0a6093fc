"""The result of a probe, and its text."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..registry import Trace
from ..registry.trace.summary import text_table
from ..workloads import Workload
from .faults import Fault
from .outputs import OutputComparison
from .rows import Row

# A longer reproducer would push the verdict off the screen.
_MOST_LINES_SHOWN = 25
_SHARES = ("calls", "% calls", "% arithmetic", "% copied")
_ERRORS = ("largest error", "relative error")


@dataclass(frozen=True, repr=False)
class ProbeReport:
    """What a model needs of a device. It prints as the porting list.

    `missing` has the rows that fall back, with the kernel to write next first, and `ported` has the
    others. `verified_calls` is None unless calls were verified. The run is not `complete` if a
    kernel's error ended it.
    """

    device: str
    missing: Sequence[Row]
    ported: Sequence[Row]
    trace: Trace
    verified_calls: int | None = None
    fault: Fault | None = None
    outputs: Sequence[OutputComparison] = ()
    complete: bool = True

    @property
    def ok(self) -> bool:
        """Whether no kernel was found to be wrong. One that is missing is not wrong."""
        return self.fault is None

    @property
    def workload(self) -> Workload:
        return Workload.from_trace(self.trace)

    def text(self, reproducer_at: str = "report.fault.reproducer") -> str:
        """The report, which says where a reproducer can be found in full."""
        parts = [*self._lists(), *self._verdict(reproducer_at)]
        if self.outputs:
            parts.append(f"Outputs:\n{_outputs_table(self.outputs, self.device)}")
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        return self.text()

    def _lists(self) -> Iterator[str]:
        if not self.complete:
            yield "A kernel's error ended the run, so this covers only the calls before it."
        if self.missing:
            yield f"To port to {self.device}:\n{_rows_table(self.missing, 'why')}"
        if self.missing and self.missing[0].signature:
            yield f"The kernel to write next:\n\n{self.missing[0].signature}"
        if self.ported:
            yield f"Already on {self.device}:\n{_rows_table(self.ported, 'by')}"
        if self.missing:
            calls = sum(row.share_of_calls for row in self.ported)
            arithmetic = sum(row.share_of_arithmetic for row in self.ported)
            yield (
                f"{self.device} runs {calls:.1%} of the calls and {arithmetic:.1%} of the "
                f"arithmetic. The model copied {self.trace.bytes_copied:,} bytes."
            )
        elif self.complete:
            yield f"The model runs wholly on {self.device}: no call falls back."

    def _verdict(self, reproducer_at: str) -> Iterator[str]:
        if fault := self.fault:
            variant = f" (variant {fault.variant})" if fault.variant else ""
            details = textwrap.indent(f"{fault.op}({fault.arguments})\n{fault.message}", "  ")
            whole = f", as part of {fault.part_of}" if fault.part_of else ""
            kernel = f"{fault.op} for {fault.dtype}{variant}{whole}"
            yield f"First wrong call: {kernel}{_place(fault)}\n{details}"
            yield f"The program that reproduces it is in {reproducer_at}"
            if fault.reproducer.count("\n") <= _MOST_LINES_SHOWN:
                yield textwrap.indent(fault.reproducer.rstrip(), "    ")
        elif self.verified_calls:
            yield (
                f"Verified: all {self.verified_calls:,} calls of the kernels of {self.device} "
                "agree with the reference."
            )
        elif self.verified_calls == 0:
            yield f"Nothing was verified, since no kernel of {self.device} ran."


def _place(fault: Fault) -> str:
    module = "the model's own code" if fault.module == "" else fault.module
    phase = {"backward": "the backward pass", "optimizer": "the optimizer's step"}.get(
        fault.phase or ""
    )
    places = [place for place in (module, phase) if place]
    return "".join(f", in {place}" for place in places or ["code outside the model's modules"])


def _rows_table(rows: Sequence[Row], last_heading: str) -> str:
    def cells(row: Row) -> list[str]:
        shares = row.share_of_calls, row.share_of_arithmetic, row.share_of_bytes_copied
        more = f" (and {len(row.shapes) - 1} more)" if len(row.shapes) > 1 else ""
        numbers = [f"{row.calls:,}", *(f"{100 * share:.1f}" for share in shares)]
        return [row.op, row.dtype, *numbers, row.how, row.shapes[0] + more]

    return text_table(["op", "dtype", *_SHARES, last_heading, "shapes"], map(cells, rows), _SHARES)


def _outputs_table(outputs: Sequence[OutputComparison], device: str) -> str:
    def cells(each: OutputComparison) -> list[str]:
        sides = [" ".join(f"{x:.6g}" for x in side) for side in (each.on_device, each.on_cpu)]
        errors = [f"{error:.2g}" for error in (each.largest_error, each.relative_error)]
        return [each.name, str(list(each.shape)), *sides, *errors]

    headings = ["output", "shape", f"first on {device}", "first on PyTorch's CPU", *_ERRORS]
    return text_table(headings, map(cells, outputs), _ERRORS)
