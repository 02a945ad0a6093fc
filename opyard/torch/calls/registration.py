"""Giving PyTorch's dispatcher a kernel for each op that needs one on the device."""

from typing import Any

import torch

from ..lowerings import LOWERINGS
from ..private import (
    AUTOGRAD_KEY,
    COMPOSITE,
    DEVICE_KEY,
    DIFFERENTIABLE_COMPOSITE,
    Kernel,
    Overload,
    has_kernel,
    is_transforming,
    kernel_on,
    names_with_kernel,
    overload,
)
from .basics import basic_kernels
from .decompositions import decomposition_for
from .handler import make_kernel
from .random import is_sampler, make_sampler
from .recurrent import cell_kernels
from .schemas import functional_twin
from .views import view_kernels

_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)


def register_kernels(aten: torch.library.Library, every_op: torch.library.Library) -> None:
    """Ops that PyTorch writes in terms of others are left alone, unless they have a lowering."""
    kernels = {
        overload(name): kernel for name, kernel in (basic_kernels() | view_kernels()).items()
    }
    own = [overload(name) for name in names_with_kernel("CPU")]
    own = [op for op in own if not has_kernel(op, DIFFERENTIABLE_COMPOSITE)]
    # The kernel of such a twin calls the overload that writes, which would then fall back.
    twins = [twin for op in own if (twin := functional_twin(op)) and has_kernel(twin, COMPOSITE)]
    for op in [*own, *filter(decomposition_for, twins), *LOWERINGS]:
        if op not in kernels:
            kernels[op] = make_sampler(op) if is_sampler(op) else make_kernel(op)
    for op, kernel in kernels.items():
        aten.impl(op, kernel, DEVICE_KEY)
        if has_kernel(op, DIFFERENTIABLE_COMPOSITE):
            aten.impl(op, _whole_unless_differentiated(op, kernel), AUTOGRAD_KEY)

    for name, kernel in cell_kernels().items():
        for key in (DEVICE_KEY, AUTOGRAD_KEY):
            aten.impl(name, kernel, key)

    # Other libraries' ops, and those that ATen has only for other devices.
    def any_other(op: Overload, *args: Any, **kwargs: Any) -> Any:
        if op not in kernels:
            kernels[op] = make_kernel(op)
        return kernels[op](*args, **kwargs)

    every_op.fallback(any_other, DEVICE_KEY)


def _whole_unless_differentiated(op: Overload, kernel: Kernel) -> Kernel:
    """An op such as `linear` has a gradient only through its parts, so autograd gets those."""
    in_parts = kernel_on(op, DIFFERENTIABLE_COMPOSITE)

    def choose(*args: Any, **kwargs: Any) -> Any:
        differentiating = torch.is_grad_enabled()
        for x in args:
            if type(x) in _PLAIN_TENSORS:
                if (differentiating and x.requires_grad) or x.is_neg() or x.is_conj():
                    return in_parts(*args, **kwargs)
            elif x is not None and isinstance(x, torch.Tensor):
                return in_parts(*args, **kwargs)
        return (in_parts if is_transforming() else kernel)(*args, **kwargs)

    return choose
