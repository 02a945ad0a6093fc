"""Attention as one op. Where a gradient is needed, PyTorch splits it up before it gets here."""

import torch
from torch import Tensor

from opyard import ops

from ..calls.recording import run
from .checks import decline_if, require, require_floats
from .table import lowers


@lowers("scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    require_floats(query, key, value)
    decline_if(dropout_p, "dropout")
    decline_if(not all(x.dim() > 2 and x.numel() for x in (query, key, value)), "these shapes")
    same = -3 if enable_gqa else -2
    decline_if(query.shape[:same] != key.shape[:same], "broadcasting")
    decline_if(key.shape[:-1] != value.shape[:-1], "broadcasting")
    if mask is not None:
        decline_if(is_causal, "a mask together with is_causal")
        decline_if(mask.dtype not in (torch.bool, query.dtype), "a mask of another dtype")
        require(mask.dim() >= 2)
    result = run(ops.attention, query, key, value, mask, scale=scale, causal=is_causal)
    is_fused = query.dim() == 4 and result.shape == query.shape and query.stride(-1) == 1
    if is_fused and not query.is_contiguous():
        return torch.empty_like(query).copy_(result)  # as the CPU's fused kernel lays it out
    return result
