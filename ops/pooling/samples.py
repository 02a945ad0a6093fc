"""Cases for pooling."""

from ...registry import Array, DType, register_samples
from ..layout import Shape
from ..sampling.layers import RANK_KINDS, rankings
from ..sampling.values import Rng
from . import max_pool2d


@register_samples(
    max_pool2d,
    settings={
        "kernel_size": ((3, 2), 2, 3, (1, 5), 1),
        "stride": (2, None, (1, 3)),
        "padding": (1, 0, (0, 1)),
        "dilation": (1, (2, 1)),
        "ceil_mode": (False, True),
    },
    values={"kind": RANK_KINDS},
    shapes=((2, 3, 9, 19), (5, 35, 6), (4, 131), (1, 33, 4, 5), (1, 1), (0, 2, 5, 5)),
    large=({"shape": (1, 260, 270)}, {"shape": (2, 19, 20), "kernel_size": 17}),
)
def _images(dtype: DType, rng: Rng, shape: Shape, kind: str) -> list[Array]:
    return [rankings(rng, dtype, shape, kind)]
