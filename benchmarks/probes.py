"""Measurements that need a fresh interpreter. `python -m benchmarks.probes NAME` prints JSON.

The imports are inside the functions because importing is among the things measured.
"""

import importlib
import json
import sys
import time
from functools import partial
from typing import Any


def import_time() -> dict[str, Any]:
    importlib.import_module("ml_dtypes")
    start = time.perf_counter()
    importlib.import_module("opyard")
    return {"seconds": time.perf_counter() - start, "compiler": "llvmlite" in sys.modules}


def first_call(op: str) -> dict[str, Any]:
    """The time of an op's first call, and that of loading the back end before it."""
    from .contenders.ours import public_call
    from .rows import all_rows

    row = next(row for row in all_rows() if row.case.op == op and row.size >= 2**18)
    function = public_call(row.case.build(row.shape))
    start = time.perf_counter()
    importlib.import_module("opyard.backends.compiled")
    loaded = time.perf_counter()
    function()
    return {"seconds": time.perf_counter() - loaded, "loading": loaded - start}


def small_calls() -> dict[str, Any]:
    from .call_forms import time_device_array, time_forms, time_planning

    return {"planning": time_planning(), "forms": time_forms(), "device": time_device_array()}


def dispatch() -> dict[str, Any]:
    """A call to a Python kernel that only returns a result made beforehand."""
    import numpy as np
    import torch

    import opyard as oy
    from opyard.timing import time_calls

    @oy.define_op
    def nothing(x: Any) -> Any:
        return oy.Spec(x.shape, x.dtype)

    array, tensor = np.zeros(8, np.float32), torch.zeros(8)
    oy.register_kernel(nothing, "numpy", ["float32"], lambda x: array)
    library = torch.library.Library("benchmark", "DEF")
    library.define("nothing(Tensor x) -> Tensor")
    library.impl("nothing", lambda x: tensor, "CPU")
    ours = partial(nothing, array.copy())
    theirs = partial(torch.ops.benchmark.nothing.default, tensor.clone())
    rounds = [(time_calls(ours, 0.03).median, time_calls(theirs, 0.03).median) for _ in range(7)]
    return {"ours": min(pair[0] for pair in rounds), "torch": min(pair[1] for pair in rounds)}


if __name__ == "__main__":
    every_probe = (import_time, first_call, small_calls, dispatch)
    probes: dict[str, Any] = {probe.__name__: probe for probe in every_probe}
    print(json.dumps(probes[sys.argv[1]](*sys.argv[2:])))
