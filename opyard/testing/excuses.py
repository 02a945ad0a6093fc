"""Which faults a kernel's `expected_failure` excuses: only the one that it names."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..registry import Kernel, Numerics
from ..registry.call.compare import numerics_of
from ..registry.call.habits import is_ieee_float
from .case import Case
from .faults import CRASH, HANG, WRONG, FaultError

Test = Callable[[Case, FaultError, Numerics], bool]

_MOST_ULPS = 1 << 12


def _passes_with(**habits: object) -> Test:
    def test(case: Case, fault: FaultError, declared: Numerics) -> bool:
        if fault.evidence is None:
            return False
        judge, results = fault.evidence
        return judge.mismatch(results, replace(declared, **habits)) is None  # type: ignore[arg-type]

    return test


def _is_sum_in_own_dtype(case: Case, fault: FaultError, declared: Numerics) -> bool:
    dtype = case.call.dtype
    narrow = dtype if is_ieee_float(dtype) and dtype.itemsize == 2 else "float32"
    return _passes_with(accumulator=narrow)(case, fault, declared)


def _is_of_kind(*kinds: str) -> Test:
    return lambda case, fault, declared: fault.kind in kinds


def _has_non_finite_values(case: Case, fault: FaultError, declared: Numerics) -> bool:
    arrays = [*case.tensors.values(), *(fault.evidence[0].expected if fault.evidence else ())]
    with np.errstate(all="ignore"):
        finite = [np.isfinite(x).all() for x in arrays if x.dtype.names is None]
    return fault.kind == WRONG and not (len(finite) == len(arrays) and all(finite))


# The faults that the kit knows by name.
_NAMED: dict[str, Test] = {
    r"subnormal|denormal|\b(ftz|daz)\b": _passes_with(flushes_subnormals=True),
    r"accumulat": _is_sum_in_own_dtype,
    r"\bulps?\b|approximat": _passes_with(ulps=_MOST_ULPS),
    r"\b(nans?|infs?|infinit\w+)\b": _has_non_finite_values,
    r"\bempty (tensor|input|array)": lambda case, *_: any(
        x.size == 0 for x in case.tensors.values()
    ),
    r"\bsegfault": _is_of_kind(CRASH),
    r"\bhangs?\b": _is_of_kind(HANG),
}


class Excuse:
    """A reason that names no known fault excuses the first kind of fault that is found."""

    def __init__(self, kernel: Kernel) -> None:
        self._reason, self._declared = kernel.expected_failure, numerics_of(kernel)
        text = (self._reason or "").lower()
        self._tests = [test for words, test in _NAMED.items() if re.search(words, text)]

    def covers(self, case: Case, fault: FaultError) -> bool:
        if self._reason is None:
            return False
        self._tests = self._tests or [_is_of_kind(fault.kind)]
        return any(test(case, fault, self._declared) for test in self._tests)
