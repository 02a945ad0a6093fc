import gc

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import opyard as oy
from opyard import ops

FLOATS = ["float16", "bfloat16", "float32", "float64"]
FP8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
DTYPES = [*FLOATS, *FP8, "bool", "uint8", "int8", "int16", "int32", "int64"]
VIEWS = {
    "whole": lambda t: t,
    "transposed": lambda t: t.T,
    "sliced": lambda t: t[1:, ::2],
    "expanded": lambda t: t[1].expand(5, 4),
    "0-d": lambda t: t[1, 2],
}


def powers_of_two(dtype):
    return (2.0 ** (torch.arange(12).reshape(3, 4) % 5)).to(getattr(torch, dtype))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tensor_goes_in_and_comes_back_without_a_copy(as_a_kernel_sees, dtype, view):
    tensor = VIEWS[view](powers_of_two(dtype))
    array = as_a_kernel_sees(tensor)
    assert (array.dtype.name, array.ctypes.data) == (dtype, tensor.data_ptr())
    assert array.astype(np.float64).tolist() == tensor.double().tolist()
    back = torch.from_dlpack(oy.to_dlpack(array))
    assert (back.dtype, back.data_ptr()) == (tensor.dtype, tensor.data_ptr())
    assert back.double().tolist() == tensor.double().tolist()


@pytest.mark.parametrize("device", ["cpu", "numpy", "sim:0"])
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_a_cast_agrees_with_torch_s_own(device, dtype):
    tensor = torch.randn(64, 33, generator=torch.Generator().manual_seed(0)).bfloat16().T
    result = torch.from_dlpack(oy.to_dlpack(ops.cast(tensor, dtype=dtype, device=device)))
    gc.collect()
    assert torch.equal(result.float(), tensor.to(getattr(torch, dtype)).float())


def test_an_empty_tensor():
    result = ops.cast(torch.empty(0, 3, dtype=torch.bfloat16), dtype="float8_e5m2")
    assert torch.from_dlpack(oy.to_dlpack(result)).shape == (0, 3)


def test_tensors_mix_with_arrays_and_go_by_keyword():
    for _ in range(3):
        codes = ops.quantize_linear(torch.tensor([1.0, -2]), scale=torch.tensor(2.0), qmax=100)
        assert ops.multiply(codes, torch.tensor([2.0, 3])).tolist() == [100, -300]


def test_gradients_can_be_clipped():
    gradients = [torch.tensor([3.0]), torch.tensor([[4.0]], dtype=torch.bfloat16)]
    clipped, norm = ops.clip_by_global_norm(gradients, 2.5)
    assert (norm, [each.item() for each in clipped]) == (5, [1.5, 2])
    assert ops.clip_by_norm(gradients[1], 2.0).dtype == "bfloat16"


def test_lazy_negation_and_conjugation_are_honoured(as_a_kernel_sees):
    conjugate = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert (conjugate.is_conj(), conjugate.imag.is_neg()) == (True, True)
    assert as_a_kernel_sees(conjugate).tolist() == [1 - 2j, 3 + 4j]
    assert as_a_kernel_sees(conjugate.imag).tolist() == [-2, 4]
    with pytest.raises(ValueError, match="out is a negated or conjugated view"):
        ops.multiply(np.ones(2, np.float32), 2.0, out=conjugate.imag)


class Hollow(torch.Tensor):
    """A wrapper with no storage, as quantized and distributed tensor classes are."""

    def __new__(cls):
        return torch.Tensor._make_wrapper_subclass(cls, (4,), dtype=torch.float32)

    @classmethod
    def __torch_dispatch__(cls, *arguments, **keywords):
        return NotImplemented


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: torch.ones(2, requires_grad=True), ValueError, r"detach\(\)"),
        (lambda: torch.nn.Parameter(torch.ones(2).bfloat16()), ValueError, r"detach\(\)"),
        (lambda: torch.ones(2, device="meta"), oy.DeviceError, r"not in host memory.*\.cpu\(\)"),
        (lambda: torch.ones(2).to_sparse(), ValueError, "strided"),
        (lambda: torch.empty(2, dtype=torch.float4_e2m1fn_x2), ValueError, "can't be shared"),
        (Hollow, ValueError, "can't be shared"),
    ],
)
def test_what_cannot_be_shared_is_refused_with_advice(make, error, message):
    for _ in range(3):
        ops.logical_not(torch.ones(2))
        with pytest.raises(error, match=f"^logical_not: x .*{message}"):
            ops.logical_not(make())


@pytest.mark.parametrize("device", ["cpu", "numpy", "sim:0"])
def test_a_tensor_may_be_out(device):
    x, out = torch.tensor([[448.0, -224], [1, 2]]), torch.zeros(2, 2, dtype=torch.bfloat16).T
    assert ops.cast(x, dtype="bfloat16", out=out, device=device) is out
    assert out.tolist() == x.tolist()

    outs = (torch.empty(2, 2, dtype=torch.float8_e4m3fn), torch.empty(2, 1))
    result = ops.dynamic_block_quant(x, dst_type="float8_e4m3fn", out=outs, device=device)
    assert result.y is outs[0]
    assert result.y.float().tolist() == [[448, -224], [224, 448]]


def test_an_out_that_needs_a_gradient_is_refused():
    with pytest.raises(ValueError, match=r"^multiply: out .*detach\(\)"):
        ops.multiply(torch.ones(2), 2.0, out=torch.ones(2, requires_grad=True))


def test_a_tensor_may_be_sent_to_a_device():
    resident = oy.to_device(torch.tensor([3, 4]).bfloat16(), "sim:1")
    assert oy.to_host(ops.squared_l2_norm(resident)) == 25


@pytest.mark.parametrize("device", ["cpu", "numpy", "sim:0"])
@pytest.mark.parametrize(
    "overwrite",
    [
        lambda a, device: ops.multiply(a, 10.0, out=a, device=device),
        lambda a, device: ops.multiply(a[1:], 10.0, out=a.detach()[1:], device=device),
        lambda a, device: ops.scatter(a, [0], np.float32([9]), device=device),
        lambda a, device: ops.moments(a[None], axis=0, out=(a, torch.empty(3)), device=device),
        lambda a, device: oy.copy(oy.to_device(np.float32([7, 8, 9]), device), a),
    ],
)
def test_backward_raises_after_a_saved_tensor_was_overwritten(overwrite, device):
    weights, a = torch.ones(3, requires_grad=True), torch.tensor([1.0, 2, 3])
    loss = (weights * a).sum()
    overwrite(a, device)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("device", ["cpu", "numpy", "sim:0"])
def test_an_expanded_tensor_is_refused_as_out(device):
    with pytest.raises(ValueError, match=r"^multiply: out overlaps itself"):
        ops.multiply(torch.tensor([1.0, 2, 3]), 2.0, out=torch.zeros(1).expand(3), device=device)


def fake():
    with FakeTensorMode():
        return torch.ones(16)[8:]


def shrunk(nbytes):
    tensor = torch.ones(16)[8:]
    tensor.untyped_storage().resize_(nbytes)
    return tensor


def wrapper():
    return torch.Tensor._make_wrapper_subclass(Hollow, (8,), (1,), 8, dtype=torch.float32)


@pytest.mark.parametrize(
    "make",
    [
        fake,
        wrapper,
        lambda: shrunk(0),
        lambda: shrunk(60),
        lambda: torch._efficientzerotensor(16)[8:],
        lambda: torch._to_functional_tensor(torch.ones(16)[8:]),
        lambda: torch.ones(8).to_mkldnn(),
    ],
)
@pytest.mark.parametrize(
    "use",
    [
        ops.squared_l2_norm,
        oy.to_host,
        lambda x: oy.to_device(x, "sim"),
        lambda x: ops.multiply(np.ones(8, np.float32), 2.0, out=x),
        lambda x: ops.concat([np.ones(8, np.float32), x]),
    ],
)
def test_a_tensor_without_memory_is_refused(make, use):
    with pytest.raises(ValueError, match="can't be shared"):
        use(make())


def test_a_tensor_inside_vmap_is_refused():
    with pytest.raises(ValueError, match="can't be shared"):
        torch.vmap(ops.squared_l2_norm)(torch.ones(2, 3))


def test_an_array_over_a_tensor_keeps_its_memory_alive():
    tensor = torch.arange(1 << 20, dtype=torch.float32)
    array = oy.to_host(tensor)
    tensor.set_(torch.zeros(1))
    del tensor
    gc.collect()
    assert array[-1] == (1 << 20) - 1


@pytest.mark.parametrize("device", ["numpy", "sim:0"])
def test_a_tensor_given_as_an_attribute_is_read_on_every_call(device):
    @oy.define_op
    def torch_scaled(x, *, f):
        return oy.Inferred(x, attrs={"f": float(f)})

    oy.register_kernel(torch_scaled, "numpy", "float64", lambda x, *, f: x * f, replace=True)
    f = torch.tensor(2.0)
    with oy.use_device(device, fallback="allow", verify=True):
        for expected in (2, 3, 4):
            assert torch_scaled(np.ones(1), f=f) == expected
            f += 1


@pytest.mark.parametrize("use", [ops.squared_l2_norm, oy.to_host, oy.to_device])
def test_a_tensor_without_memory_is_refused_inside_a_list(use):
    tensor = torch.ones(64)[8:]
    tensor.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="can't be shared"):
        use([[tensor]])


def test_a_list_may_hold_tensors_of_a_narrow_dtype():
    assert oy.to_host([torch.ones(2, dtype=torch.bfloat16)]).tolist() == [[1, 1]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_resizing_a_tensor_cannot_free_the_memory_of_an_array_over_it(dtype):
    tensor = torch.ones(8, dtype=dtype)
    with oy.use_device(verify=True):
        ops.negative(tensor, out=tensor)
    array = oy.to_host(tensor.resize_(16))
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.resize_(32)
    assert array[0] == -1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_tensor_with_a_forward_gradient_is_refused_as_out():
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(3), torch.ones(3))
        with pytest.raises(ValueError, match=r"^multiply: out has a forward-mode gradient"):
            ops.multiply(dual, 2.0, out=dual)
