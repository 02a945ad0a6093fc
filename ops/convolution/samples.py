"""Cases for the convolutions. The height and the width differ in every attribute."""

from typing import Any

from ...registry import Array, DType, register_samples
from ..layout import Shape
from ..products.samples import factors
from ..sampling.layers import normal
from ..sampling.values import Rng
from . import conv2d, conv2d_transpose, conv2d_weight_grad
from .windows import as_window

_SETTINGS: dict[str, Any] = {
    "size": ((3, 2), (1, 1), (3, 3), (1, 5)),
    "stride": (1, (2, 3), 2),
    "padding": ((1, 2), 0, 1),
    "dilation": (1, (2, 1)),
    "grouping": ("none", "two", "depthwise"),
}
_WITH_BIAS = {**_SETTINGS, "biased": (True, False)}
_CHOICES: dict[str, Any] = {
    "values": {"kind": ("normal", "positive")},
    "shapes": [
        {"shape": shape, "outputs": outputs}
        for shape, outputs in (
            ((2, 6, 9, 19), 12),
            ((1, 34, 6, 7), 68),
            ((3, 2, 35, 5), 2),
            ((1, 4, 1, 131), 4),
            ((1, 1, 1, 1), 1),
            ((0, 2, 5, 5), 2),
        )
    ],
    "large": [
        {"shape": (1, 2, 130, 260), "outputs": 2},
        # Channels that fill whole vectors have paths of their own, for each way to group them.
        *(
            {"shape": (2, channels, 6, 6), "outputs": outputs, "grouping": grouping}
            for channels, outputs in ((4, 16), (64, 64))
            for grouping in _SETTINGS["grouping"]
        ),
        # Wide windows, as in the first layers of models for images and for speech.
        {"shape": (1, 3, 32, 32), "outputs": 8, "size": (16, 16), "grouping": "none"},
        {"shape": (1, 4, 1, 140), "outputs": 4, "size": (1, 128), "grouping": "two"},
    ],
}


def _groups(grouping: str, channels: int) -> int:
    return {"none": 1, "two": 2, "depthwise": channels}[grouping]


@register_samples(conv2d, settings=_WITH_BIAS, **_CHOICES)
def _forward(
    dtype: DType,
    rng: Rng,
    shape: Shape,
    outputs: int,
    size: Shape,
    grouping: str,
    kind: str,
    biased: bool,
) -> list[Any]:
    groups = _groups(grouping, shape[1])
    weight = factors(rng, dtype, (outputs, shape[1] // groups, *size), kind)
    bias = normal(rng, dtype, (outputs,)) if biased else None
    return [factors(rng, dtype, shape, kind), weight, bias, {"groups": groups}]


@register_samples(
    conv2d_transpose, settings={**_WITH_BIAS, "output_padding": (0, (1, 0), 1)}, **_CHOICES
)
def _transposed(
    dtype: DType,
    rng: Rng,
    shape: Shape,
    outputs: int,
    size: Shape,
    grouping: str,
    kind: str,
    biased: bool,
) -> list[Any]:
    x, _, bias, attrs = _forward(dtype, rng, shape, outputs, size, grouping, kind, biased)
    weight: Array = factors(rng, dtype, (shape[1], outputs // attrs["groups"], *size), kind)
    return [x, weight, bias, attrs]


@register_samples(conv2d_weight_grad, settings=_SETTINGS, **_CHOICES)
def _gradients(dtype: DType, rng: Rng, **choices: Any) -> list[Any]:
    shape, size, kind = choices["shape"], choices["size"], choices["kind"]
    window = as_window(size, choices["stride"], choices["padding"], choices["dilation"])
    out_shape = (shape[0], choices["outputs"], *window.positions(shape))
    attrs = {"kernel_size": size, "groups": _groups(choices["grouping"], shape[1])}
    return [factors(rng, dtype, shape, kind), factors(rng, dtype, out_shape, kind), attrs]
