"""The back end `csdk`. Each kernel says which calls the SDK can take, and passes those on."""

import math
from itertools import dropwhile

from chip_library import sdk
from chip_runtime import ChipRuntime, Tensor

import opyard as oy

backend = oy.Backend("csdk", runtime=ChipRuntime(), interface=1)


def _y_repeats_along_x(x: oy.Spec, y: oy.Spec) -> str | None:
    last_axes = tuple(dropwhile(lambda length: length == 1, y.shape))
    if y.ndim <= x.ndim and x.shape[x.ndim - len(last_axes) :] == last_axes:
        return None
    return "y must have the shape of x's last axes"


def _rows(x: Tensor) -> int:
    return math.prod(x.spec.shape[:-1])


@backend.kernel("add", "float32", limits={"y": ["float32"]}, supports=_y_repeats_along_x)
def add(x: Tensor, y: Tensor, *, out: Tensor) -> None:
    sdk.chip_add(out.queue, out.buffer, x.buffer, y.buffer, x.spec.size, y.spec.size)


@backend.kernel("multiply", "float32", limits={"y": ["float32"]}, supports=_y_repeats_along_x)
def multiply(x: Tensor, y: Tensor, *, out: Tensor) -> None:
    sdk.chip_multiply(out.queue, out.buffer, x.buffer, y.buffer, x.spec.size, y.spec.size)


@backend.kernel("silu", "float32")
def silu(x: Tensor, *, out: Tensor) -> None:
    sdk.chip_silu(out.queue, out.buffer, x.buffer, x.spec.size)


# This has no parameter `axis`, so opyard gives it only the calls with the default, which is 0.
@backend.kernel("gather", "float32", limits={"index": ["int64"]})
def gather(x: Tensor, index: Tensor, *, out: Tensor) -> None:
    sizes = index.spec.size, math.prod(x.spec.shape[1:])
    sdk.chip_gather(out.queue, out.buffer, x.buffer, index.buffer, *sizes)


@backend.kernel("rms_norm", "float32")
def rms_norm(x: Tensor, weight: Tensor | None, *, epsilon: float, out: Tensor) -> None:
    buffers = out.buffer, x.buffer, weight and weight.buffer
    sdk.chip_rms_norm(out.queue, *buffers, _rows(x), x.spec.shape[-1], epsilon)


@backend.kernel("linear", "float32")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None, *, out: Tensor) -> None:
    buffers = out.buffer, x.buffer, weight.buffer, bias and bias.buffer
    sdk.chip_linear(out.queue, *buffers, _rows(x), *weight.spec.shape)
