"""Which of the built-in ops are model ops."""

import opyard as oy
from opyard import ops

FAMILIES = (
    *("elementwise", "movement", "indexing", "reductions", "ordering", "activations"),
    *("normalization", "products", "convolution", "pooling", "optimizers"),
)
# These belong to the same families, but serve quantization and clipping.
OTHERS = ("abs_max", "squared_l2_norm", "squared_l2_norm_grad")

MODEL_OPS = [
    name
    for name in ops.__all__
    if name in oy.op_names() and name not in OTHERS
    if getattr(ops, name).__module__.split(".")[2] in FAMILIES
]
