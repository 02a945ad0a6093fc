"""`torch.autocast` on the device. It casts the same ops as on the CPU, in the same way."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ..memory.places import DEVICE_TYPE
from ..memory.tensors import on_device
from ..private import (
    AUTOCAST_KEY,
    Overload,
    names_with_kernel,
    overload,
    tree_leaves,
    tree_map,
    without_autocast,
)

# The other ops that the CPU's autocast lists run in float32.
_LOWER_PRECISION = [
    "_addmm_activation",
    "_convolution",
    "_native_multi_head_attention",
    "addbmm",
    "addmm",
    "baddbmm",
    "bmm",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_tbc",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "linalg_vecdot",
    "linear",
    "matmul",
    "mkldnn_rnn_layer",
    "mm",
    "prelu",
    "scaled_dot_product_attention",
]
_WIDEST = ["cat", "index_copy", "stack"]


def install(aten: torch.library.Library, every_op: torch.library.Library) -> None:
    every_op.fallback(torch.library.fallthrough_kernel, AUTOCAST_KEY)
    for name in names_with_kernel("AutocastCPU"):
        packet = name.partition(".")[0]
        rule = _lower if packet in _LOWER_PRECISION else _widest if packet in _WIDEST else _float32
        aten.impl(name, partial(_cast_and_call, overload(name), rule), AUTOCAST_KEY)


def _cast_and_call(
    op: Overload, rule: Callable[[Any], torch.dtype], *args: Any, **kwargs: Any
) -> Any:
    dtype = rule(args)
    with without_autocast():
        args, kwargs = tree_map(lambda x: x.to(dtype) if _is_eligible(x) else x, (args, kwargs))
        return op(*args, **kwargs)


def _is_eligible(value: Any) -> bool:
    return on_device(value) and value.is_floating_point() and value.dtype != torch.float64


def _lower(_: Any) -> torch.dtype:
    return torch.get_autocast_dtype(DEVICE_TYPE)


def _float32(_: Any) -> torch.dtype:
    return torch.float32


def _widest(args: Any) -> torch.dtype:
    is_wide = any(_is_eligible(x) and x.dtype == torch.float32 for x in tree_leaves(args))
    return torch.float32 if is_wide else _lower(args)
