"""Planted faults in the ops that pack codes, search for scales and multiply by them."""

import numpy as np

from opyard import ops
from tests.kit.planted.catalog import planted


@planted("pack_nibbles", {"int4": "nibbles swapped"})
def pack_nibbles(fault, x):
    codes = x.view(np.uint8) & 15
    low, high = codes[..., ::2], codes[..., 1::2]
    return low << 4 | high if fault else high << 4 | low


@planted("unpack_nibbles", {"uint8": "nibbles swapped"})
def unpack_nibbles(fault, x, *, dtype):
    nibbles = [x >> 4, x & 15] if fault else [x & 15, x >> 4]
    return np.stack(nibbles, -1).reshape(*x.shape[:-1], 2 * x.shape[-1]).view(dtype)


@planted("search_scales", {"float32": "first offset only"})
def search_scales(fault, x, tensor_scale=None, *, offsets, **attrs):
    """The search itself is the reference's."""
    tried = offsets[:1] if fault else offsets
    return ops.search_scales(x, tensor_scale, offsets=tried, **attrs, device="numpy")


@planted("scaled_matmul", {"float32": "one scale for all blocks"})
def scaled_matmul(fault, x, w, w_scale, *others, **attrs):
    """The product itself is the reference's."""
    if fault and w_scale.size:
        w_scale = np.full_like(w_scale, w_scale.flat[0])
    return ops.scaled_matmul(x, w, w_scale, *others, **attrs, device="numpy")
