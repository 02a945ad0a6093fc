"""ATen ops in terms of opyard's, by family.

A lowering takes the arguments of its ATen overload, with stand-ins for the tensors, and runs once
for each signature. It records opyard calls with `run`, and may use views and any other torch op.
If it can't take a call exactly it raises `Unsupported`. Any other error, as from `require`, means
that the call is probably wrong, and PyTorch's CPU is then asked for its own error.

A lowering that reads values, as with `item`, runs on the real tensors at every call instead. It
can then use torch ops alone.
"""

from . import (
    attention,
    averaging,
    complex_numbers,
    convolutions,
    copies,
    creation,
    elementwise,
    functions,
    indexing,
    masks,
    norms,
    optimizers,
    pooling,
    products,
    ranks,
    reductions,
    resampling,
    scattering,
    sorting,
)
from .table import LOWERINGS

__all__ = [
    "LOWERINGS",
    "attention",
    "averaging",
    "complex_numbers",
    "convolutions",
    "copies",
    "creation",
    "elementwise",
    "functions",
    "indexing",
    "masks",
    "norms",
    "optimizers",
    "pooling",
    "products",
    "ranks",
    "reductions",
    "resampling",
    "scattering",
    "sorting",
]
