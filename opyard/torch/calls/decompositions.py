"""PyTorch's own decompositions, for the calls on which they give its CPU kernel's results."""

from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

from ..memory.dtypes import COMPUTED
from ..private import Kernel, Overload, decomposition_of, tree_leaves
from .recording import Unsupported
from .schemas import is_random, name_of, written_names

# On integers, the CPU's kernels of these work in fixed point.
_FLOATS_ONLY = ("aten::upsample_bi", "aten::upsample_linear", "aten::upsample_trilinear")

_running: ContextVar[tuple[Overload, ...]] = ContextVar("opyard.torch decompositions", default=())


@cache
def decomposition_for(op: Overload) -> Kernel | None:
    decomposition = decomposition_of(op)
    name = name_of(op)
    if decomposition is None or written_names(op) or is_random(op):
        return None

    def decompose(*args: Any, **kwargs: Any) -> Any:
        # Many decompositions end in a primitive that is itself defined by the op.
        if op in _running.get():
            raise Unsupported(f"{name} has no lowering or decomposition")
        _require_computable(args, kwargs)
        if name.startswith(_FLOATS_ONLY) and not args[0].is_floating_point():
            raise Unsupported("its decomposition rounds integers in another way")
        token = _running.set((*_running.get(), op))
        try:
            return decomposition(*args, **kwargs)
        finally:
            _running.reset(token)

    return decompose


def _require_computable(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    for value in tree_leaves((args, kwargs)):
        dtype = value.dtype if isinstance(value, torch.Tensor) else value
        if isinstance(value, complex) or (isinstance(dtype, torch.dtype) and dtype not in COMPUTED):
            raise Unsupported(f"opyard's model ops don't compute with {dtype}")
