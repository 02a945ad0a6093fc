"""Kernels with faults that can be switched on. With none on, each is its own correct twin.

They are written from the ops' formulas, apart from the reference, and borrow only its `cast`.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from opyard import ops


@dataclass(frozen=True)
class Planted:
    op: str
    dtype: str
    function: object
    fault: str | None
    options: dict

    def kernel(self):
        return partial(self.function, self.fault)

    def __str__(self):
        return f"{self.function.__name__}-{self.dtype}-{self.fault or 'correct'}"


TWINS, FAULTS = [], []


def planted(op, faults, **options):
    """Declares a kernel `(fault, *tensors, **attrs)`; `faults` lists them for each dtype."""

    def declare(function):
        for dtype, names in faults.items():
            TWINS.append(Planted(op, dtype, function, None, options))
            FAULTS.extend(Planted(op, dtype, function, name, options) for name in names.split(", "))
        return function

    return declare


def f32(x):
    return ops.cast(x, dtype="float32", device="numpy")


def narrow(x, dtype, **attrs):
    return ops.cast(np.asarray(x), dtype=dtype, device="numpy", **attrs)


def flushed(x):
    return np.where(np.abs(x) < np.finfo(np.float32).smallest_normal, x * 0, x)


def round_away(x):
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def along(values, axis, ndim):
    if axis is None or values.size == 1:
        return values.reshape(())
    return values.reshape(-1, *[1] * (ndim - axis - 1))
