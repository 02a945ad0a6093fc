"""Promotion, strides, errors, fallbacks and random numbers."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F

import opyard as oy
import opyard.torch
from tests.torch.comparing import assert_as_on_cpu, assert_raises_as_on_cpu

DTYPES = [torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.float16, torch.float64]
EXACT = {"rtol": 0, "atol": 0}
X = torch.linspace(-3, 4, 24).view(2, 3, 4)


@pytest.mark.parametrize(
    "op", [torch.add, torch.mul, torch.div, torch.lt], ids=lambda f: f.__name__
)
def test_types_are_promoted_as_on_the_cpu(sim, op):
    values = torch.tensor([0, 1, 3, 100])
    for a, b in itertools.product(DTYPES, repeat=2):
        assert_as_on_cpu(sim, op, values.to(a), values.flip(0).to(b), **EXACT)
        assert_as_on_cpu(sim, op, values.to(a), torch.tensor(3.3).to(b), **EXACT)
    for dtype, number in itertools.product(DTYPES, [True, 300, 0.1]):
        assert_as_on_cpu(sim, op, values.to(dtype), number, **EXACT)


def test_numbers_that_compare_equal_are_not_confused(device):
    x = torch.tensor([1], device=device)
    assert [(x * n).dtype for n in (1, 1.0)] == [torch.int64, torch.float32]
    assert [(x / n).item() for n in (0.0, -0.0)] == [math.inf, -math.inf]
    assert [(x * torch.tensor(n)).item() for n in (2, 3)] == [2, 3]


def test_the_default_dtype_is_followed(device):
    x = torch.tensor([1], device=device)
    assert x.exp().dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert x.exp().dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x[0].t() * 2).t().view(-1),
        lambda x: x.permute(2, 0, 1).relu(),
        lambda x: torch.where(x.mT > 0, x.mT, 0.0),
        lambda x: x.mT.to(torch.bfloat16),
        lambda x: x[None].contiguous(memory_format=torch.channels_last).clone(),
        lambda x: F.conv2d(
            x[None].to(memory_format=torch.channels_last), x[:, :2, None, :2, None][:, :, 0]
        ),
        lambda x: x.nonzero(),
    ],
)
def test_results_have_the_cpus_strides(device, function):
    assert_as_on_cpu(device, function, X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x[0, :2],
        lambda x: x[0] @ x[0],
        lambda x: x[0] @ x[0].t().double(),
        lambda x: F.linear(x, x[0].t()),
        lambda x: x.sum(3),
        lambda x: x.long().softmax(0),
        lambda x: x.long().add_(0.5),
        lambda x: x[0].add_(x),
        lambda x: x[:1].expand(2, 3, 4).add_(1),
        lambda x: x.view(-1)[1:].copy_(x.view(-1)[:-1]),
        lambda x: x.long() // x.long(),
        lambda x: x.to(torch.int8).fill_(300),
        lambda x: F.embedding(x.long(), x[0]),
        lambda x: x[x.long()],
        lambda x: x.gather(0, x.long()),
        lambda x: F.cross_entropy(x[0], x[1, :, 3].long() + 1),
        lambda x: F.layer_norm(x, (3,)),
        lambda x: F.conv2d(x[None], x[None]).view(5),
        lambda x: x.new_empty(-1),
        lambda x: x.half().masked_fill(x > 0, -1e9),
        lambda x: x.half().index_fill(0, x[0, 0, :1].long() + 3, -1e9),
        lambda x: x.half().scatter(0, torch.zeros_like(x).long(), -1e9),
        lambda x: F.threshold(x.half(), 0, -1e9),
        lambda x: F.pad(x.half(), (1, 1), value=-1e9),
        lambda x: torch.full_like(x.half(), -1e9),
    ],
)
def test_wrong_calls_raise_the_cpus_error(device, function):
    assert_raises_as_on_cpu(device, function, X)


def test_a_wrong_index_changes_nothing_and_leaves_the_device_usable(device):
    x = torch.zeros(3, device=device)
    x[torch.tensor([0, -1])] = 1
    with pytest.raises(IndexError):
        x[torch.tensor([1, 3])] = 2
    assert x.tolist() == [1, 0, 1]


def test_a_fallback_obeys_the_policy_and_is_traced(sim):
    x = torch.eye(3, device=sim) * 4
    with pytest.raises(oy.KernelNotFoundError, match="aten::linalg_cholesky_ex"):
        torch.linalg.cholesky_ex(x)
    with oy.use_device(fallback="warn"), pytest.warns(oy.FallbackWarning, match="aten::lgamma"):
        x.lgamma()
    with oy.use_device(fallback="allow"), oy.trace() as log:
        factor, _ = torch.linalg.cholesky_ex(x)
    (call,) = log.fallbacks
    assert (call.op, call.device, call.bytes_copied) == ("aten::linalg_cholesky_ex", "sim:0", 76)
    assert factor.diagonal().tolist() == [2, 2, 2]


def test_a_fallback_writes_through_views_and_keeps_running_statistics(device):
    def in_place(x):
        x[:, 1].lgamma_()
        return x, torch.fmod(x.to(torch.complex64).real, 2), torch.copysign(x, -1)

    def one_value_for_each_channel(x):
        mean, variance = x.new_zeros(4), x.new_ones(4)
        torch.native_batch_norm(x[0, :1], None, None, mean, variance, True, 0.1, 1e-5)
        return mean

    with oy.use_device(fallback="allow"):
        assert_as_on_cpu(device, in_place, X)
        assert_as_on_cpu(device, one_value_for_each_channel, X)


def test_another_librarys_op_falls_back(sim):
    @torch.library.custom_op("somebody::twice", mutates_args=(), device_types="cpu")
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    with oy.use_device(fallback="allow"), oy.trace() as log:
        assert twice(torch.ones(1, device=sim)).tolist() == [2]
    assert [call.op for call in log.fallbacks] == ["somebody::twice"]


def test_a_kernels_own_error_is_no_reason_to_fall_back():
    with oy.simulate("failing"):

        @oy.register_kernel("exp", "failing", ["float32"])
        def exp(x):
            raise ValueError("the kernel's own")

        x = torch.ones(2).to(opyard.torch.device("failing"))
        with pytest.raises(Exception, match="the kernel's own"):
            x.exp().cpu()


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: torch.randn(40, device=x.device),
        lambda x: torch.randint(9, (5,), device=x.device),
        lambda x: torch.randperm(9, device=x.device),
        lambda x: x.mT.uniform_(),
        lambda x: torch.multinomial(x[0].softmax(-1), 2),
        lambda x: F.dropout(x, 0.3),
        lambda x: F.dropout(x.mT, 0.3),
        lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.5),
        lambda x: torch.rand(3, device=x.device, generator=torch.Generator().manual_seed(5)),
    ],
)
def test_random_numbers_are_the_cpus_and_no_fallback(device, draw):
    assert_as_on_cpu(device, draw, X)


def test_a_number_is_uploaded_once(sim):
    x = torch.ones(4, device=sim)
    x * 1.25
    with oy.trace() as log:
        x * 1.25
    assert ([call.op for call in log.calls], log.bytes_copied) == (["multiply"], 0)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("linear", lambda x: F.linear(x, x[0], x[0, 0, :3])),
        ("linear", lambda x: F.linear(x, x[0].detach().requires_grad_())),
        ("softmax", lambda x: x.softmax(-1)),
        ("layer_norm", lambda x: F.layer_norm(x, (4,))),
        ("rms_norm", lambda x: F.rms_norm(x, (4,))),
        ("gelu", F.gelu),
        ("silu", F.silu),
        ("attention", lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True)),
        ("batch_norm", lambda x: F.batch_norm(x, x[0, 0, :3], x[1, 2, :3])),
    ],
)
def test_fused_ops_reach_the_registry_whole(sim, name, function):
    assert_as_on_cpu(sim, function, X)
    x = X.to(sim)
    with oy.trace() as log:
        function(x)
    assert [call.op for call in log.calls if call.depth == 0 and "strided" not in call.op] == [name]
