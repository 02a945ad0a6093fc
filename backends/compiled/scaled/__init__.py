"""Products with quantized weights.

A task takes a few dozen rows of weights, and first turns their scales into float32. For a few rows
of x, the weights are then decoded in registers, straight into the sums. For more rows, a part of
them is decoded into a panel, which the loop of the plain products multiplies by.
"""

from .planning import Weights, dequantizer, scaled_product

__all__ = ["Weights", "dequantizer", "scaled_product"]
