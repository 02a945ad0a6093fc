"""NumPy with ml_dtypes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from ..calls import Call
from . import Contender, Spelling
from .formulas import Formulas, formulas
from .library import FLOAT8S, Function, Library

LIBRARY = Library(
    module=np,
    native=FLOAT8S | {"int4"},
    from_numpy=np.array,
    astype=lambda x, dtype: x.astype(dtype, copy=False),
    bitcast=lambda x, dtype: x.view(dtype),
    take=np.take,
    lookup=lambda table, codes: table.take(codes, axis=0),
    pad_last_axis=lambda x, count: np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, count)]),
)


def _built_ins(call: Call) -> Formulas:
    axis = call.attrs.get("axis")
    wide = call.source in ("float32", "float64")
    match call.op:
        case "squared_l2_norm" if wide:
            yield "vdot", lambda x: np.vdot(x, x)
        case "reduce_sum" if wide and axis == 0:
            ones = np.ones(call.shape[0], call.source)
            yield "product with ones", lambda x: ones @ x
        case "reduce_sum" if wide:
            yield "add.reduce", lambda x: np.add.reduce(x, axis)
        case "abs_max" if wide:
            yield "max and min", lambda x: np.maximum(x.max(axis), -x.min(axis))
        case "clip_by_norm":
            limit = call.attrs["max_norm"]
            yield "vdot", lambda x: x * (limit / max(np.sqrt(np.vdot(x, x)), limit))


def _bound(function: Function, call: Call, lib: Library = LIBRARY) -> Callable[[], Any]:
    return partial(function, *map(lib.tensor, call.tensors))


def _spellings(call: Call) -> Iterator[Spelling]:
    for name, function in _built_ins(call):
        yield Spelling(name, partial(_bound, function, call))
    for name, lib, function in formulas(LIBRARY, call):
        yield Spelling(name, partial(_bound, function, call, lib))


CONTENDER = Contender(f"{np.__version__} with ml_dtypes {ml_dtypes.__version__}", _spellings)
