"""Planted faults, each of which must be traced to its op and module, and caught by the workload."""

import numpy as np
import pytest
import torch

import opyard as oy
import opyard.torch
from opyard import ops
from opyard.testing import check_backend
from opyard.torch.probing.inputs import inputs_for, predict
from opyard.workloads import WorkloadCases
from tests.torch.tiny_models import build


def right(op, *tensors, **attrs):
    return np.array(oy.dispatch(op, *tensors, **attrs, device="numpy"))


def drops_a_tail(x, weight, bias=None):
    whole = x.shape[-1] // 16 * 16
    return right("linear", x[..., :whole], weight[:, :whole], bias)


def wrong_for_one_row(x, weight, bias=None):
    return right("linear", x, weight, bias) * np.float32(1.01 if x.size == x.shape[-1] else 1)


def forgets_the_bias(x, weight, bias=None):
    return right("linear", x, weight)


def multiplies_in_float16(x, y, **attrs):
    return right("matmul", *(z.astype("f2").astype("f4") for z in (x, y)), **attrs)


def has_a_narrow_index(x, index, *, axis):
    return np.take(x, index % 256, axis)


def ignores_causal(query, key, value, mask=None, *, scale, causal):
    return right("attention", query, key, value, mask, scale=scale)


def has_another_epsilon(x, weight=None, bias=None, *, epsilon):
    return right("layer_norm", x, weight, bias, epsilon=1e-3)


def approximates(x, *, approximate):
    return right("gelu", x, approximate=True)


def wrong_when_strided(x, weight, bias=None, **attrs):
    is_shortcut = weight.shape[2] == 1 and attrs["stride"] == (2, 2)
    return right("conv2d", np.roll(x, int(is_shortcut), -1), weight, bias, **attrs)


def leaves_a_tail(x, *, out):
    whole = x.size // 64 * 64
    out.reshape(-1)[:whole] = right("silu", x).reshape(-1)[:whole]


def raises_when_long(x):
    if x.size > 1000:
        raise RuntimeError("the queue is full")
    return right("exp", x)


def ignores_the_offset(x, *, shape, strides, offset):
    return right("strided_copy", x, shape=shape, strides=strides)


def assigns_in_place_of_adding(x, index, values, *, axis, reduce):
    ops.scatter(x, index, values, axis=axis, device="numpy")


def does_not_decay(param, grad, moment1, moment2, **attrs):
    ops.adamw(param, grad, moment1, moment2, **attrs | {"weight_decay": 0}, device="numpy")


LAYER = "model.layers.0"
# The model, the op, its kernel, and the module and phase of the first call that is wrong.
FAULTS = [
    ("llama", "linear", drops_a_tail, f"{LAYER}.mlp.down_proj", "forward"),
    ("llama", "linear", wrong_for_one_row, f"{LAYER}.self_attn.q_proj", "forward"),
    ("llama", "gather", has_a_narrow_index, "model.embed_tokens", "forward"),
    ("llama", "attention", ignores_causal, f"{LAYER}.self_attn", "forward"),
    ("llama", "silu", leaves_a_tail, f"{LAYER}.mlp.act_fn", "forward"),
    ("llama", "exp", raises_when_long, f"{LAYER}.self_attn", "forward"),
    ("llama", "strided_copy", ignores_the_offset, f"{LAYER}.self_attn", "forward"),
    ("llama", "scatter", assigns_in_place_of_adding, "model.embed_tokens", "backward"),
    ("llama", "adamw", does_not_decay, None, "optimizer"),
    ("whisper", "gelu", approximates, "model.encoder", "forward"),
    (
        "whisper",
        "layer_norm",
        has_another_epsilon,
        "model.encoder.layers.0.self_attn_layer_norm",
        "forward",
    ),
    ("resnet", "linear", forgets_the_bias, "classifier.1", "forward"),
    ("resnet", "matmul", multiplies_in_float16, "resnet.embedder.embedder.convolution", "forward"),
    (
        "resnet",
        "conv2d",
        wrong_when_strided,
        "resnet.encoder.stages.1.layers.0.shortcut.convolution",
        "forward",
    ),
]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[2].__name__)
def test_a_fault_is_traced_to_its_op_and_module(fault):
    name, op, kernel, module, phase = fault
    model, train = build(name), phase != "forward"
    options = {"train": True} if train else {"forward": predict}
    with oy.simulate("faulty", "sim_primitives"):
        oy.register_kernel(op, "faulty", ["float32"], replace=True)(kernel)
        inputs = inputs_for(model, 1, 67)
        report = opyard.torch.probe(model, inputs, "faulty", verify=True, **options)
        assert (report.fault.op, report.fault.module, report.fault.phase) == (op, module, phase)
        assert report.complete == bool(report.outputs)
        with pytest.raises(AssertionError):
            exec(report.fault.reproducer, {})
        cases = WorkloadCases(report.workload, "faulty")
        assert [each.op for each in check_backend("faulty", ops=op, cases=cases).failures] == [op]


@pytest.mark.parametrize("train", [False, True], ids=["predict", "train"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("name", "device"), [("llama", "sim_primitives"), ("whisper", "sim"), ("resnet", "sim")]
)
def test_a_sound_chip_gets_no_alarm(name, device, dtype, train):
    model = build(name).to(dtype)
    options = {"train": True} if train else {"forward": predict}
    report = opyard.torch.probe(model, inputs_for(model, 2, 9), device, verify=True, **options)
    assert report.ok, report
    assert not report.missing
    assert report.verified_calls > 20
    assert report.outputs[0].relative_error < (1e-5 if dtype == torch.float32 else 0.1)


def test_a_kernel_that_raises_is_named_without_verify():
    model = build("llama")
    with oy.simulate("faulty", "sim_primitives"):
        oy.register_kernel("exp", "faulty", ["float32"], replace=True)(raises_when_long)
        report = opyard.torch.probe(model, inputs_for(model, 1, 67), "faulty")
    assert (report.fault.op, report.fault.part_of, report.complete) == ("exp", "attention", False)
    assert "the queue is full" in str(report)
