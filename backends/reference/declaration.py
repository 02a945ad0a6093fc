"""The NumPy back end, which its kernel modules fill in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ...registry import Backend, DType

Function = TypeVar("Function", bound=Callable[..., Any])

backend = Backend("numpy")


def kernel(op: Callable[..., Any], dtypes: Sequence[DType]) -> Callable[[Function], Function]:
    """Register a kernel. Overflow and NaN have defined results here, so NumPy must not warn."""

    def register(function: Function) -> Function:
        backend.kernel(op, dtypes)(np.errstate(all="ignore")(function))
        return function

    return register
