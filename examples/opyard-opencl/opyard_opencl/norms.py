"""The squared norm, as a tree of short sums: accurate at any length, and the same on every run."""

from typing import Any

import numpy as np
import pyopencl as cl

from .programs import FLOATS, c_type, run
from .runtime import Tensor, backend

_RUN = 64


@backend.kernel("squared_l2_norm", FLOATS)
def squared_l2_norm(x: Tensor, *, dtype: Any, out: Tensor) -> None:
    terms, length = x.memory, x.spec.size
    macros = {"RUN": _RUN, "IN": c_type(x), "SQUARE": c_type(out)}
    while length > _RUN:
        count = -(-length // _RUN)
        sums = cl.Buffer(out.stream.device.context, cl.mem_flags.READ_WRITE, 8 * count)
        arguments = (sums, terms, np.int64(length))
        run(out.stream, "norms.sum_runs", {**macros, "OUT": "double"}, count, *arguments)
        terms, length, macros = sums, count, {"RUN": _RUN, "IN": "double"}
    arguments = (out.memory, terms, np.int64(length))
    run(out.stream, "norms.sum_runs", {**macros, "OUT": c_type(out)}, 1, *arguments)
