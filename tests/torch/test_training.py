"""Backward passes, optimizers, autocast, and the rest of PyTorch around the device."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import opyard as oy
import opyard.torch
from tests.torch.comparing import assert_as_on_cpu

X = torch.linspace(-2, 2, 24).view(6, 4)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.LayerNorm(8), nn.Dropout(), nn.Linear(8, 3))


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9),
        lambda parameters: torch.optim.AdamW(parameters),
        lambda parameters: torch.optim.AdamW(parameters, foreach=False),
        lambda parameters: torch.optim.AdamW(parameters, fused=True),
        lambda parameters: torch.optim.RMSprop(parameters),
    ],
)
def test_optimizer_steps(device, model, optimizer):
    def train(model, x):
        stepper = optimizer(model.parameters())
        for _ in range(3):
            stepper.zero_grad()
            model(x).square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            stepper.step()
        return dict(model.state_dict())

    assert_as_on_cpu(device, train, model, X)


def test_fused_adamw_is_one_call(sim):
    weight = torch.ones(3, device=sim, requires_grad=True)
    weight.grad = torch.ones_like(weight)
    with oy.trace() as log:
        torch.optim.AdamW([weight], fused=True).step()
    assert "adamw" in [call.op for call in log.calls]


def test_a_trace_covers_backward_in_any_thread(device):
    def differentiate():
        loss = torch.ones(2, device=device, requires_grad=True).sin().sum()
        with oy.trace() as log:
            loss.backward()
        return [call.op for call in log.calls]

    with ThreadPoolExecutor() as pool:
        assert "cos" in differentiate()
        assert "cos" in pool.submit(differentiate).result()


def test_verify_covers_backward():
    with oy.simulate("bad_cosine"), oy.use_device(fallback="allow"):
        oy.register_kernel("cos", "bad_cosine", ["float32"])(lambda x: x * 0)
        x = torch.ones(2, device=opyard.torch.device("bad_cosine"), requires_grad=True)
        with oy.use_device(verify=True), pytest.raises(oy.VerificationError, match="cos"):
            x.sin().sum().backward()


@pytest.mark.parametrize("on_leaf", [True, False])
def test_an_error_in_a_hook_arrives_intact(device, on_leaf):
    x = torch.ones(2, device=device, requires_grad=True)
    y = x * 2
    (x if on_leaf else y).register_hook(lambda grad: {}["missing"])
    with pytest.raises(KeyError, match="missing"):
        y.sum().backward()
    assert (x + 1).tolist() == [2, 2]


def test_a_saved_tensor_that_was_changed_is_noticed(device):
    y = torch.ones(2, device=device, requires_grad=True).exp()
    y.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_draws_the_same_dropout_again(device, model, reentrant):
    def gradient(model, x):
        checkpoint(model, x.requires_grad_(), use_reentrant=reentrant).square().sum().backward()
        return x.grad

    assert_as_on_cpu(device, gradient, model, X)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_function_transforms(device, model):
    def transformed(model, x):
        model.eval().requires_grad_(False)
        per_row = torch.func.vmap(torch.func.grad(lambda row: model(row).sum()))(x)
        return per_row, torch.func.jvp(model, (x,), (x,))[1]

    assert_as_on_cpu(device, transformed, model, X)


def test_autocast_casts_what_the_cpu_casts(device, model):
    def step(model, x):
        with torch.autocast(x.device.type, torch.bfloat16):
            logits = model(x)
            loss = nn.functional.mse_loss(logits, torch.zeros_like(logits))
            joined = torch.cat([logits, x], 1)
        loss.backward()
        return logits, loss, joined, model[0].weight.grad

    assert_as_on_cpu(device, step, model, X, rtol=0.02, atol=0.02)


def test_tied_weights_stay_tied(device):
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5))
    model[1].weight = model[0].weight
    for where in (device, opyard.torch.device("sim:0"), "cpu"):
        model.to(where)
        assert model[1].weight is model[0].weight
        assert model[0].weight.device == torch.device(where)


def test_a_data_loader_may_pin_its_batches(sim):
    loader = torch.utils.data.DataLoader(list(range(4)), batch_size=2, pin_memory=True)
    assert [batch.to(sim, non_blocking=True).tolist() for batch in loader] == [[0, 1], [2, 3]]


def test_the_device_may_be_the_default(device):
    with device:
        layer = nn.Linear(2, 2)
        assert layer(torch.rand(2)).device == device


def test_a_generator_for_the_device_is_the_cpus(device):
    generator = torch.Generator(device).manual_seed(3)
    expected = torch.randn(4, generator=torch.Generator().manual_seed(3))
    assert torch.randn(4, generator=generator, device=device).cpu().equal(expected)


def test_compile_without_code_generation(device, model):
    compiled = torch.compile(model.eval().to(device), backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(X.to(device)).cpu(), model(X.to(device)).cpu())


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 3, 2, bidirectional=True),
        lambda: nn.GRU(4, 3, 2),
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2),
    ],
    ids=["lstm", "gru", "transformer"],
)
def test_modules_that_look_at_the_device(device, make):
    def run(model, x):
        model(x)[0].sin().sum().backward()
        with torch.no_grad():
            return model.eval()(x)[0].contiguous(), [p.grad for p in model.parameters()]

    assert_as_on_cpu(device, run, make(), X.view(2, 3, 4), rtol=1e-4, atol=1e-4)


def test_the_accelerator_functions_and_the_legacy_constructor(device):
    assert torch.ones(1, device=device).new([1, 2]).device == device
    with oy.simulate("withdrawn"):
        opyard.torch.device("withdrawn")
    torch.accelerator.synchronize()
    torch.accelerator.empty_cache()
