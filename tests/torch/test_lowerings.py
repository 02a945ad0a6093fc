"""Lowerings that are built from several ops give the CPU's values and gradients."""

from functools import partial

import pytest
import torch
from torch.nn import functional

from tests.torch.comparing import assert_as_on_cpu, assert_raises_as_on_cpu

NAN = torch.nan


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def with_gradients(function):
    def run(*tensors):
        leaves = [x.requires_grad_() for x in tensors]
        result = function(*leaves)
        pull = normal(*result.shape).to(result.device)
        return result.detach(), torch.autograd.grad(result, leaves, pull)

    return run


def weight_norm(direction, gain):
    return torch._weight_norm(direction, gain, 2)


def resize(**options):
    return partial(functional.interpolate, **options)


LINE, IMAGE, VOLUME = normal(2, 3, 11), normal(2, 4, 7, 9), normal(2, 4, 5, 6, 7)
CHANNELS_LAST = IMAGE.contiguous(memory_format=torch.channels_last)
GRID = normal(2, 3, 5, 2)
SLIDING = {"stride": (2, 1, 3), "padding": (1, 0, 2), "dilation": (2, 1, 1), "groups": 2}

DIFFERENTIABLE = {
    "avg_pool2d": (partial(functional.avg_pool2d, kernel_size=3, stride=2, padding=1), IMAGE),
    "avg_pool2d, channels last": (partial(functional.avg_pool2d, kernel_size=2), CHANNELS_LAST),
    "avg_pool2d, ceil": (lambda x: functional.avg_pool2d(x, (2, 4), 2, 1, True, False), IMAGE),
    "avg_pool3d, divisor": (lambda x: functional.avg_pool3d(x, 3, divisor_override=5), VOLUME),
    "adaptive_avg_pool2d": (partial(functional.adaptive_avg_pool2d, output_size=(5, 13)), IMAGE),
    "adaptive_avg_pool3d": (partial(functional.adaptive_avg_pool3d, output_size=4), VOLUME),
    "adaptive_max_pool2d": (partial(functional.adaptive_max_pool2d, output_size=(3, 7)), IMAGE),
    "adaptive_max_pool3d": (partial(functional.adaptive_max_pool3d, output_size=3), VOLUME),
    "nearest": (resize(scale_factor=1.7), LINE),
    "nearest, twice": (resize(scale_factor=2), CHANNELS_LAST),
    "nearest-exact": (resize(size=(3, 20), mode="nearest-exact"), IMAGE),
    "linear": (resize(scale_factor=0.6, mode="linear"), LINE),
    "bilinear": (resize(size=(7, 20), mode="bilinear"), IMAGE),
    "bicubic": (resize(scale_factor=(1.1, 2.3), mode="bicubic"), IMAGE),
    "bicubic, corners": (resize(size=(1, 4), mode="bicubic", align_corners=True), IMAGE),
    "trilinear": (resize(size=8, mode="trilinear", align_corners=True), VOLUME),
    "replicate": (partial(functional.pad, pad=(2, -1, 0, 3), mode="replicate"), IMAGE),
    "grid_sample": (partial(functional.grid_sample, align_corners=False), IMAGE, GRID),
    "grid_sample, border": (
        partial(functional.grid_sample, padding_mode="border", align_corners=True),
        IMAGE,
        GRID,
    ),
    "conv3d": (partial(functional.conv3d, **SLIDING), VOLUME, normal(6, 2, 2, 3, 2), normal(6)),
    "conv_transpose3d": (
        partial(functional.conv_transpose3d, **SLIDING, output_padding=(1, 0, 2)),
        VOLUME,
        normal(4, 3, 2, 3, 2),
        normal(6),
    ),
    "weight_norm": (weight_norm, LINE, normal(1, 1, 11)),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_values_and_gradients(name, device):
    function, *tensors = DIFFERENTIABLE[name]
    assert_as_on_cpu(device, with_gradients(function), *tensors, rtol=1e-4, atol=1e-4)


TIED = torch.tensor([[2, NAN, 1, 2, NAN, 0, 1], [3, 1, 3, 1, 5, 0, 5], [NAN] * 7])
WHOLES = torch.tensor([[2, 2, -7, 2, 5, 5, -(2**63)], [3, 1, 3, 1, 5, 0, 5], [0] * 7])
PLACES = torch.tensor([[0, 2, 2, 0, 2], [1, 1, 6, 1, 0]])


def combined(reduce, include_self):
    return lambda x, index: x.scatter_reduce(1, index, x.flip(1), reduce, include_self=include_self)


EXACT = {
    **{
        f"scatter_reduce {reduce} {own} {x.dtype}": (combined(reduce, own), x, PLACES)
        for reduce in ("sum", "mean", "amax", "amin")
        for own in (False, True)
        for x in (TIED, WHOLES)
    },
    "put": (lambda x, index: x.t().put(index - 3, x[:2, :5], accumulate=True), WHOLES, PLACES),
    "median": (
        lambda x: (
            x.median(1),
            x[:2].nanmedian(1),
            x.nanmedian(1).values,
            x.median(),
            x.nanmedian(),
        ),
        TIED,
    ),
    "kthvalue": (lambda x: x.kthvalue(4, 2, keepdim=True), LINE),
    "cummax": (lambda x: (x.cummax(1), x.cummin(1), x.cummax(0)), TIED),
    "searchsorted": (
        lambda x: [torch.searchsorted(x.sort()[0], x, right=r) for r in (False, True)],
        TIED,
    ),
    "unique": (lambda x: x.unique(return_inverse=True, return_counts=True), WHOLES),
    "unique_consecutive": (lambda x: x.unique_consecutive(True, True), WHOLES),
    "nonzero_static": (lambda x: [x.nonzero_static(size=size) for size in (3, 30)], WHOLES),
    "bincount": (lambda index, x: index[1].bincount(x[0, :5], minlength=9), PLACES, WHOLES),
    "adaptive_max_pool2d": (lambda x: functional.adaptive_max_pool2d(x[None], 2, True), TIED),
}


@pytest.mark.parametrize("name", EXACT)
def test_ties_and_nan(name, device):
    assert_as_on_cpu(device, *EXACT[name])


WRONG = {
    "scatter_reduce": (lambda x, index: x.scatter_reduce(1, index + 1, x, "amax"), TIED, PLACES),
    "put": (lambda x, index: x.put(index * 4, x[:2, :5]), TIED, PLACES),
    "kthvalue": (lambda x: x.kthvalue(8), TIED),
    "avg_pool2d": (partial(functional.avg_pool2d, kernel_size=8), IMAGE),
    "conv3d": (functional.conv3d, VOLUME, normal(2, 4, 6, 1, 1)),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_call_raises_what_pytorch_raises(name, device):
    assert_raises_as_on_cpu(device, *WRONG[name])
