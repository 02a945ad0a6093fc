"""Ops that prepare weights for a checkpoint: the search for scales, and packing of 4-bit codes."""

from .nibbles import pack_nibbles, unpack_nibbles
from .search import search_scales

__all__ = ["pack_nibbles", "search_scales", "unpack_nibbles"]
