"""What a probe of a model finds: the kernels to write, and the first one that is wrong."""

from .faults import Fault, FaultFinder
from .outputs import OutputComparison, compare_outputs
from .report import ProbeReport
from .rows import Row, porting_rows

__all__ = [
    "Fault",
    "FaultFinder",
    "OutputComparison",
    "ProbeReport",
    "Row",
    "compare_outputs",
    "porting_rows",
]
