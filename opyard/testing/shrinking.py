"""Makes a failing case as small and plain as it can be while it still fails in the same way."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..registry import Array, Kernel
from .case import Case
from .cutting import cuts, smaller_sizes, without_axis, without_tensor
from .faults import CRASH, HANG, FaultError, UncheckableError

# The work allowed, in elements. A run of a tiny case counts as `_OVERHEAD` of them.
_BUDGET = 30_000_000
_OVERHEAD = 60_000
_BLANKING_TRIES = 40
# Each crash costs the start of a new process.
_MOST_CRASHES = 12


def shrink(
    kernel: Kernel, case: Case, fault: FaultError, run: Callable[[Case], FaultError | None]
) -> tuple[Case, FaultError]:
    """The smallest case found for which `run` gives this kind of fault, and that fault."""
    search = _Search(kernel, case, fault, run)
    before = None
    while before is not search.case:
        before = search.case
        search.drop_arguments()
        search.cut_axes()
    for name in search.case.tensors:
        search.blank(name)
        search.use_plain_nans(name)
    search.drop_arguments()
    search.cut_axes()
    return search.case, search.fault


class _Search:
    def __init__(
        self,
        kernel: Kernel,
        case: Case,
        fault: FaultError,
        run: Callable[[Case], FaultError | None],
    ) -> None:
        self.kernel, self.case, self.fault, self.run = kernel, case, fault, run
        self.budget = _BUDGET

    def adopt(self, guesses: Iterable[Case]) -> bool:
        """Run the first guess that the kernel takes, and go on from it if it still fails."""
        if self.budget <= 0:
            return False
        case = next((each for each in guesses if each.objection(self.kernel) is None), None)
        # Without an attribute, a result may be far larger than it was.
        if case is None or case.size > self.case.size + _OVERHEAD:
            return False
        self.budget -= case.size + _OVERHEAD
        try:
            fault = self.run(case)
        except UncheckableError:
            return False
        if fault is not None and fault.kind in (CRASH, HANG):
            self.budget -= _BUDGET // (_MOST_CRASHES if fault.kind == CRASH else 1)
        if fault is None or fault.kind != self.fault.kind:
            return False
        self.case, self.fault = case, fault
        return True

    def drop_arguments(self) -> None:
        for name, nothing in (("alongside", None), ("on_stream", False), ("aliases", {})):
            if getattr(self.case, name):
                changes: dict[str, Any] = {name: nothing}
                self.adopt([replace(self.case, **changes)])
        for name in list(self.case.layouts):
            self.adopt([replace(self.case, layouts=_without(self.case.layouts, name))])
        # Dropping an entry of a list renames those after it, so the last goes first.
        for name in reversed(list(self.case.tensors)):
            self.adopt([without_tensor(self.case, name)])
        for name in self.case.tensors:
            self._make_single(name)
        for name in list(self.case.attrs):
            self.adopt([replace(self.case, attrs=_without(self.case.attrs, name))])

    def _make_single(self, name: str) -> None:
        if self.case.tensors[name].size > 1:
            self._replace(name, self.case.tensors[name].reshape(-1)[:1])

    def cut_axes(self) -> None:
        if not self.case.tensors:
            while any(self.adopt([case]) for case in smaller_sizes(self.case)):
                pass
        for name in self.case.tensors:
            for axis in range(self.case.tensors[name].ndim):
                self._cut_axis(name, axis)
            for axis in reversed(range(self.case.tensors[name].ndim)):
                tensor = self.case.tensors[name]
                if tensor.ndim > 1 and tensor.shape[axis] == 1:
                    self.adopt([without_axis(self.case, axis, tensor.ndim)])

    def _cut_axis(self, name: str, axis: int) -> None:
        """Powers of two come off either end, which keeps blocks and tails where they were."""
        length = self.case.tensors[name].shape[axis]
        for chunk in (1 << bit for bit in reversed(range(length.bit_length()))):
            for from_start in (False, True):
                while (length := self.case.tensors[name].shape[axis]) > chunk:
                    kept = range(chunk, length) if from_start else range(length - chunk)
                    if not self.adopt(cuts(self.case, name, axis, kept)):
                        break

    def blank(self, name: str) -> None:
        """Make a tensor all ones if that will do, else zero the parts that don't matter."""
        tensor = self.case.tensors[name]
        if tensor.dtype.names is None and self._replace(name, np.ones_like(tensor)):
            return
        if name in self.case.call.checks:
            return  # A zero scale is a special case of its own.
        spans = deque([range(tensor.size)])
        for _ in range(_BLANKING_TRIES):
            if not spans:
                return
            span = spans.popleft()
            blanked = self.case.tensors[name].copy()
            blanked.reshape(-1)[span.start : span.stop] = np.zeros((), tensor.dtype)
            if not self._replace(name, blanked) and len(span) > 1:
                spans += span[: len(span) // 2], span[len(span) // 2 :]

    def use_plain_nans(self, name: str) -> None:
        tensor = self.case.tensors[name]
        with np.errstate(invalid="ignore"):  # A signalling NaN warns.
            nans = tensor != tensor
        if nans.any():
            self._replace(name, np.where(nans, np.array(np.nan, tensor.dtype), tensor))

    def _replace(self, name: str, tensor: Array) -> bool:
        return self.adopt([replace(self.case, tensors={**self.case.tensors, name: tensor})])


def _without(mapping: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key != name}
