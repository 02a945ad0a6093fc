"""PyTorch's own samples of its ops. Each test prints its figures."""

import pytest
import torch

import opyard.torch
from tests.torch import opinfo

# The device holds no sparse tensors, and says so.
SPARSE = {"sparse.sampled_addmm", "sparse.mm.reduce", "to_sparse"}
# PyTorch leaves the order of equal values open.
UNSTABLE = {"topk", "sort", "argsort", "kthvalue"}


@pytest.fixture
def cpu():
    return opyard.torch.device("cpu")


@pytest.fixture
def tally(request, capsys):
    tally = opinfo.Tally()
    yield tally
    with capsys.disabled():
        print(f"\n{request.node.name}: {tally}")


def unexpected(tally, expected):
    return {name: error for name, error in tally.first_errors.items() if name not in expected}


def test_every_float32_sample(cpu, tally):
    for info in opinfo.OPS:
        for sample in opinfo.samples_of(info, torch.float32):
            tally.add(info, opinfo.check_values, sample, cpu)
    assert unexpected(tally, SPARSE) == {}
    assert tally.samples > 18_000
    assert tally.wrong.total() <= 0.005 * tally.samples
    assert tally.without_fallback >= 0.65 * tally.samples


def test_gradients(sim, tally):
    for info in filter(lambda info: info.supports_autograd, opinfo.OPS):
        for sample in opinfo.samples_of(info, torch.float32, 3, requires_grad=True):
            tally.add(info, opinfo.check_gradients, sample, sim)
    assert unexpected(tally, SPARSE) == {}
    assert tally.samples > 1400


def test_in_place_variants(sim, tally):
    for info in filter(lambda info: info.inplace_variant, opinfo.OPS):
        for sample in opinfo.samples_of(info, torch.float32, 4):
            tally.add(info, opinfo.check_values, sample, sim, torch.float32, "inplace_variant")
    assert unexpected(tally, ()) == {}
    assert tally.samples > 400


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool], ids=str)
def test_other_dtypes(dtype, tally):
    device = opyard.torch.device("numpy")  # which compiles nothing
    for info in opinfo.OPS:
        for sample in opinfo.samples_of(info, dtype, 2):
            tally.add(info, opinfo.check_values, sample, device, dtype)
    assert unexpected(tally, SPARSE | UNSTABLE) == {}
    assert tally.samples > 600


def test_error_inputs(sim, tally):
    for info in opinfo.OPS:
        for wrong in opinfo.error_inputs(info):
            tally.add(info, opinfo.check_error, wrong.sample_input, sim, wrong.error_type)
    assert unexpected(tally, ()) == {}
    assert tally.samples > 600
