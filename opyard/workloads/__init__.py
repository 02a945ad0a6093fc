"""Workloads: the distinct calls of a model, with which kernels are checked and timed."""

from .bench import Measurement, bench
from .cases import WorkloadCases
from .entries import Entry
from .workload import Workload, WorkloadError

__all__ = ["Entry", "Measurement", "Workload", "WorkloadCases", "WorkloadError", "bench"]
