"""Tensors, their storages and views, and copies."""

import copy
import gc
import io
import pickle

import pytest
import torch

import opyard as oy
import opyard.torch
from tests.torch.comparing import assert_as_on_cpu

DTYPES = [torch.bool, torch.uint8, torch.int16, torch.uint32, torch.int64, torch.float16]
DTYPES += [torch.bfloat16, torch.float64, torch.complex128, torch.float8_e4m3fn]


def test_a_tensor_is_plain(device):
    x = torch.tensor([[1.0, 2.0]], device=device)
    assert type(x) is torch.Tensor
    assert x.tolist() == [[1.0, 2.0]]
    assert repr(x) == f"tensor([[1., 2.]], device='{device}')"


def test_each_device_string_has_one_index():
    first, second = opyard.torch.device("sim"), opyard.torch.device("sim:1")
    assert first == opyard.torch.device(" SIM:0 ") != second
    assert opyard.torch.opyard_device(second) == "sim:1"
    with pytest.raises(oy.DeviceError, match="no device 'smi'"):
        opyard.torch.device("smi")
    with pytest.raises(RuntimeError, match="no opyard device opyard:100"):
        torch.ones(2, device="opyard:100")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_moved_bit_for_bit(device, dtype):
    x = torch.arange(24).view(2, 3, 4).to(dtype)
    back = x.to(device).permute(2, 0, 1)[1:].contiguous().cpu()
    assert back.dtype == dtype
    assert back.view(torch.uint8).equal(x.permute(2, 0, 1)[1:].contiguous().view(torch.uint8))


def write_through_views(x):
    row, column = x[1], x[:, 2]
    row += 10
    x.mul_(2)
    column.fill_(-1)
    x.view(torch.int32)[0, :2] = 0
    x.diagonal().copy_(x[0, 1:].clone())
    return x, row, column


def change_metadata(x):
    y = x.clone()
    y.t_()
    x.data = y + 1
    return x, torch.add(x, 1, out=x.new_empty(0)), y.unsqueeze_(0).squeeze_()


def grow_under_a_view(x):
    view = x[0]
    x.resize_(5, 4)[3:] = 7
    x[0, 0] = -5
    return x, view


def alias_then_part(x):
    return x * x, x * (x + 1)


@pytest.mark.parametrize(
    "function", [write_through_views, change_metadata, grow_under_a_view, alias_then_part]
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_views_and_writes(device, function, mode):
    with mode():
        assert_as_on_cpu(device, function, torch.arange(12.0).view(3, 4))


def test_a_result_never_shares_memory_with_an_input_or_a_constant(device):
    x = torch.arange(3, device=device)
    for _ in range(2):
        for result in (x.floor(), x.clone(), x.pow(1), torch.cat([x]), x.sum(()).expand(3) + x):
            result.zero_()
        torch.empty((), device=device).copy_(torch.tensor(2.0)).add_(1)
    assert x.tolist() == [0, 1, 2]
    assert (x * 2.0).tolist() == [0, 2, 4]


def test_a_copy_to_or_from_the_host_shares_nothing(device):
    source = torch.ones(3)
    x = source.to(device)
    source.zero_()
    x.to("cpu", non_blocking=True).zero_()
    assert x.tolist() == [1, 1, 1]


def test_lazily_negated_and_conjugated_tensors(device):
    z = torch.tensor([1 + 2j, 3 - 4j])
    assert z.conj().to(device).cpu().equal(z.conj())
    with oy.use_device(fallback="allow"):
        assert z.to(device).conj().cpu().equal(z.conj())
        assert (z.to(device).conj().imag + 1).tolist() == [-1, 5]


def test_two_devices_at_once():
    first, second = opyard.torch.device("sim:0"), opyard.torch.device("sim:1")
    x = torch.ones(2, device=first, requires_grad=True)
    with oy.trace() as log:
        (x.exp().to(second).tanh()).sum().backward()
    devices = {call.op: call.device for call in log.calls}
    assert (devices["exp"], devices["tanh"], x.grad.device) == ("sim:0", "sim:1", first)
    for other in (torch.ones(2, device=second), torch.ones(2)):
        with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
            x + other
    assert (x + torch.tensor(2)).tolist() == [3, 3]


def test_memory_is_the_devices_and_is_freed_without_the_collector():
    with oy.simulate("freeing"), oy.use_device(fallback="allow"):
        device = opyard.torch.device("freeing")

        def in_use():
            oy.synchronize("freeing")
            return oy.memory_stats("freeing").used

        gc.disable()
        try:
            x = torch.ones(1000, device=device, requires_grad=True)
            assert 4000 <= in_use() < 8000
            (x * 2).sum().backward()
            view = x.grad[:1]
            del x
            assert 4000 <= in_use() < 8000
            del view
            assert in_use() == 0
        finally:
            gc.enable()


def saved_and_loaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    file.seek(0)
    return torch.load(file)


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        saved_and_loaded,
        lambda value: saved_and_loaded(value, _use_new_zipfile_serialization=False),
    ],
    ids=["deepcopy", "save", "older format"],
)
def test_duplicates_keep_shared_storages(device, duplicate):
    x = torch.arange(6.0, device=device)
    whole, part = duplicate([x, x[2:4]])
    part.zero_()
    assert whole.device == device
    assert whole.tolist() == [0, 1, 0, 0, 4, 5]
    assert x.tolist() == [0, 1, 2, 3, 4, 5]


def test_pickle_and_map_location(device, tmp_path):
    x = pickle.loads(pickle.dumps(torch.arange(3, device=device)))
    assert (x.device, x.tolist()) == (device, [0, 1, 2])
    torch.save(x, tmp_path / "x")
    torch.save(torch.load(tmp_path / "x", map_location="cpu"), tmp_path / "y")
    y = torch.load(tmp_path / "y", map_location=device)
    assert (y.device, y.tolist()) == (device, [0, 1, 2])


def test_storages_can_be_made_and_resized(device):
    storage = torch.UntypedStorage([1, 2, 3], device=device)
    assert (storage.device, storage.clone().tolist()) == (device, [1, 2, 3])
    assert storage.resize_(2).tolist() == [1, 2]
    assert storage.new().nbytes() == 0
    assert torch.UntypedStorage(4).device.type == "cpu"


def test_a_tensor_whose_storage_was_emptied_is_refused(device):
    x = torch.ones(4, device=device)
    x + x
    x.untyped_storage().resize_(0)
    with pytest.raises((RuntimeError, ValueError)):
        x + x


def test_printing_runs_no_kernel(sim):
    with oy.trace() as log:
        assert repr(torch.empty(3, device=sim)).startswith("tensor([")
    assert log.calls == []


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_every_bfloat16_converts_to_float8_as_on_the_cpu(device, dtype):
    values = torch.arange(-(2**15), 2**15).short().view(torch.bfloat16)
    assert_as_on_cpu(device, lambda x: x.to(dtype).float(), values, rtol=0, atol=0)


def test_rotary_embeddings_in_complex_numbers(device):
    def gradient(x, angles):
        pairs = torch.view_as_complex(x.requires_grad_())
        turned = torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles))
        return turned, torch.autograd.grad(turned.sin().sum(), x)

    assert_as_on_cpu(device, gradient, torch.arange(12.0).view(2, 3, 2), torch.arange(3.0))


def test_a_full_device_raises_pytorchs_error_too(sim):
    row = torch.ones(2**20, device=sim)
    for too_large in (lambda: torch.ones(2**40, device=sim), lambda: row + row[:, None]):
        with pytest.raises(torch.OutOfMemoryError, match=r" out of memory\.") as raised:
            too_large()
        assert isinstance(raised.value, oy.OutOfMemoryError)


def test_views_across_the_edge_of_inference_mode(device):
    def views(x):
        return [x[0], x.t(), x.view(-1), x.view(-1), *x.split(2)]

    outside = torch.ones(4, 6, device=device)
    with torch.inference_mode():
        inside = outside + 1
        assert not any(view.is_inference() for view in views(outside))
        assert (outside.t() @ inside)[0].tolist() == [8] * 6
    assert all(view.is_inference() for view in views(inside))
