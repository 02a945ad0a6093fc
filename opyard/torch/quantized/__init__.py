"""transformers models whose quantized layers run on `scaled_matmul`."""

from .layers import ScaledLinear
from .loading import load_quantized

__all__ = ["ScaledLinear", "load_quantized"]
