"""Running the conformance kit's cases by hand."""

import numpy as np

import opyard as oy
from opyard import ops, testing
from tests.ops.compare import compare_call


def cases_of(name, dtype, seed=0):
    """The kit's cases for the reference kernel, with contiguous tensors."""
    (kernel,) = oy.kernels(name, "numpy", dtype)
    return testing.cases_for(kernel, seed, layouts=False)


def arguments_of(case):
    """Fresh copies of a case's tensors, one for each of the op's tensor parameters."""
    return list(case.call.spread([x.copy() for x in case.tensors.values()]))


def run(case, device="numpy"):
    return getattr(ops, case.op)(*arguments_of(case), **case.attrs, device=device)


def mismatch(case, actual):
    """How a result differs from the reference's by more than the op's bound; None if it doesn't."""
    outputs = case.call.pack([np.asarray(x) for x in case.call.unpack(actual)])
    return compare_call(case.op, arguments_of(case), case.attrs, outputs, run(case))
