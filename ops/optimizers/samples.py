"""Cases for AdamW."""

import numpy as np

from ...registry import Array, DType, register_samples
from ..layout import Shape
from ..sampling.layers import normal
from ..sampling.shapes import LONG
from ..sampling.values import Rng
from . import adamw


@register_samples(
    adamw,
    settings={
        "step": (3, 1, 100_000),
        "learning_rate": (0.1, 1e-3),
        "weight_decay": (0.5, 1e-2, 0.0),
        "epsilon": (1e-8, 1e-2),
        "betas": ({"beta1": 0.9, "beta2": 0.999}, {"beta1": 0.0, "beta2": 0.5}),
    },
    values={"spread": (1.0, 1e-2, 1e-8)},
    large=LONG,
)
def _states(dtype: DType, rng: Rng, shape: Shape, step: int, spread: float) -> list[Array]:
    earlier = spread if step > 1 else 0.0
    moment2 = np.asarray(np.abs(normal(rng, dtype, shape, earlier**2)))
    grad, moment1 = normal(rng, dtype, shape, spread), normal(rng, dtype, shape, earlier)
    return [normal(rng, dtype, shape), grad, moment1, moment2]
