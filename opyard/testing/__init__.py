"""The conformance kit: checks a back end's kernels against the NumPy reference."""

from ..ops.sampling.values import VALUE_KINDS, sample_values
from .case import Case
from .checking import check_backend, check_case, check_kernel, check_runtime, failure_of
from .generation import cases_for
from .junit import junit_xml
from .modules import load_module
from .pytest_helper import kernel_tests
from .report import Failure, KernelResult, Report, RuntimeResult, Status
from .reproducer import unpack

__all__ = [
    "VALUE_KINDS",
    "Case",
    "Failure",
    "KernelResult",
    "Report",
    "RuntimeResult",
    "Status",
    "cases_for",
    "check_backend",
    "check_case",
    "check_kernel",
    "check_runtime",
    "failure_of",
    "junit_xml",
    "kernel_tests",
    "load_module",
    "sample_values",
    "unpack",
]
