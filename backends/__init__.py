"""The built-in back ends, each imported when its name is first used."""

from functools import partial
from importlib import import_module

from ..registry import OPAQUE_DTYPES, Array, DType, declare_backend, declare_host
from ..registry.call.mismatches import declare_code_values
from .simulated import simulated_backend

declare_backend("numpy", lambda: import_module(".reference", __name__).backend)
declare_backend("numba", lambda: import_module(".compiled", __name__).backend)
declare_backend("sim", lambda: simulated_backend("sim", "sim", devices=2))
declare_backend("sim_primitives", lambda: simulated_backend("sim_primitives", "sim_primitives"))
declare_backend("sim_xpu", lambda: simulated_backend("sim_xpu", profile="sim_xpu"))
declare_backend("sim_npu", lambda: simulated_backend("sim_npu", profile="sim_npu"))
declare_host("cpu", ("numba", "numpy"))


def _code_values(dtype: DType) -> Array:
    values: Array = import_module("..ops.tables", __name__).code_values(dtype)
    return values


for _dtype in OPAQUE_DTYPES.values():
    declare_code_values(_dtype, partial(_code_values, _dtype))
