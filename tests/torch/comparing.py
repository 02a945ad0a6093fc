"""Running one function on PyTorch's CPU and on a device."""

import copy

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map


def moved(value, device):
    def move(x):
        if isinstance(x, torch.nn.Module):
            return copy.deepcopy(x).to(device)
        return x.to(device, copy=True) if isinstance(x, torch.Tensor) else x

    return tree_map(move, value)


def assert_as_on_cpu(device, function, *arguments, **tolerance):
    """The values, dtypes and strides are the CPU's, also when the recorded call is replayed."""
    for _ in range(2):
        torch.manual_seed(0)
        expected = tree_leaves(function(*moved(arguments, "cpu")))
        torch.manual_seed(0)
        actual = tree_leaves(function(*moved(arguments, device)))
        for got, want in zip(actual, expected, strict=True):
            if isinstance(want, torch.Tensor):
                assert got.device == device
                torch.testing.assert_close(got.cpu(), want, equal_nan=True, **tolerance)
                assert significant_strides(got) == significant_strides(want)
            else:
                assert got == want


def significant_strides(x):
    axes = zip(x.shape, x.stride(), strict=True)
    return [stride for size, stride in axes if size > 1 and x.numel()]


def assert_raises_as_on_cpu(device, function, *arguments):
    with pytest.raises(Exception) as expected:  # noqa: PT011
        function(*moved(arguments, "cpu"))
    with pytest.raises(expected.type) as actual:
        function(*moved(arguments, device))
    assert str(actual.value) == str(expected.value)
