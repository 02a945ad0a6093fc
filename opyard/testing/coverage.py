"""What the generic cases of an op covered, so that a report can say what they did not."""

from collections import defaultdict

from ..registry import Kernel
from ..registry.kernel.acceptance import show
from .case import Case, parameter_of
from .generation import is_inexact_sum
from .trial import HUGE_CASE

_LONG_AXIS = 1 << 16


class Coverage:
    """A summary of the cases that have run."""

    def __init__(self) -> None:
        self._longest: dict[tuple[str, int], int] = defaultdict(int)
        self._attrs: dict[str, set[str]] = defaultdict(set)
        self._present: set[str] = set()
        self._largest = 0

    def add(self, case: Case) -> None:
        call = case.call
        self._largest = max(self._largest, case.size)
        for name, spec in (
            *call.inputs.items(),
            *zip(call.output_names, call.outputs, strict=True),
        ):
            self._present.add(parameter_of(name))
            for axis in range(-min(spec.ndim, 2), 0):
                key = parameter_of(name), axis
                self._longest[key] = max(self._longest[key], spec.shape[axis])
        for name, value in call.attrs.items():
            self._attrs[name].add(show(value))

    def gaps(self, kernel: Kernel) -> tuple[str, ...]:
        """One note. Only the last two axes of each tensor are spoken of."""
        gaps = [f"any {name}" for name in kernel.signature.tensors if name not in self._present]
        for (name, axis), length in self._longest.items():
            if length <= _LONG_AXIS:
                gaps.append(f"axis {axis} of {name} past {length:,}")
        if self._largest <= HUGE_CASE:
            gaps.append(f"tensors past {self._largest:,} elements")
        gaps += [
            f"{name} other than {min(values)}"
            for name, values in self._attrs.items()
            if len(values) == 1 and name in kernel.signature.attrs
        ]
        if is_inexact_sum(kernel):
            gaps.append("huge and tiny values")
        missed = ", ".join(
            [*gaps, "attribute values and relations of shapes that were not guessed"]
        )
        return (f"the op declares no cases, and the generic ones did not cover {missed}",)
