"""PyTorch's own CPU kernels pass every model op's error bound, on the conformance kit's cases."""

import pytest
import torch
from torch.nn import functional
from torch.optim.adamw import adamw

import opyard as oy
from opyard.ops.dtype_groups import MODEL_DTYPES
from opyard.ops.elementwise import ROWS
from opyard.ops.formats import BFLOAT16, FLOATS
from tests.model_ops.cases import arguments_of, cases_of, mismatch
from tests.model_ops.names import MODEL_OPS


class NotInPyTorchError(Exception):
    """PyTorch has no kernel for this case."""


def torch_dtype(dtype):
    if dtype not in MODEL_DTYPES:
        raise NotInPyTorchError
    return getattr(torch, dtype.name)


def to_torch(value):
    if isinstance(value, list):
        return [*map(to_torch, value)]
    if value is None:
        return None
    dtype = torch_dtype(value.dtype)
    return torch.from_numpy(value.view(f"i{value.itemsize}")).view(dtype)


def to_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy()


def elementwise(name):
    spelling = {"less_than": "lt", "greater_than": "gt", "equal": "eq"}.get(name, name)
    function = getattr(torch, spelling, None) or getattr(functional, spelling)

    def peer(x, *others):
        if not others or others[0].dtype == x.dtype or ROWS[name].truth:
            return function(x, *others)
        # PyTorch takes a factor as a Python number, in the precision of its arithmetic.
        (y,) = others
        if x.element_size() > 2 or y.dtype != torch.float32 or name not in ("multiply", "divide"):
            raise NotInPyTorchError
        return function(x, y.item()).reshape(torch.broadcast_shapes(x.shape, y.shape))

    return peer


def cast(x, *, dtype, **_):
    if x.dtype == torch.float64 and dtype in FLOATS and dtype.itemsize == 2:
        raise NotInPyTorchError  # It rounds twice, by way of float32.
    return x.to(torch_dtype(dtype))


def reduction(function):
    def peer(x, *, axis, keepdims):
        # No axis at all means every axis to PyTorch.
        return function(x, axis, keepdims) if axis else function(x[None], (0,), False)

    return peer


def wide(x):
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def moments(x, axis, keepdims):
    if x.numel() == 0:
        raise NotInPyTorchError
    return torch.var_mean(wide(x), axis, correction=0, keepdim=keepdims)[::-1]


def strided_view(x, shape, strides, offset):
    if min(strides, default=0) < 0:
        raise NotInPyTorchError
    return x.as_strided(shape, strides, offset)


def strided_update(x, values, *, strides, offset):
    strided_view(x, values.shape, strides, offset).copy_(values)
    return x


def arange(*, count, start, step, dtype):
    if dtype not in FLOATS or step == 0 or count == 0:
        return (torch.arange(count) * step + start).to(torch_dtype(dtype))
    return torch.arange(start, start + (count - 0.5) * step, step, dtype=torch_dtype(dtype))


def gather(x, index, *, axis):
    return x.index_select(axis, index.flatten()).reshape(
        (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    )


def scatter(x, index, values, *, axis, reduce):
    slices = values.reshape((*x.shape[:axis], index.numel(), *x.shape[axis + 1 :]))
    update = x.index_add_ if reduce == "add" else x.index_copy_
    return update(axis, index.flatten().long(), slices)


def put_along_axis(x, index, values, *, axis, reduce):
    return (x.scatter_add_ if reduce == "add" else x.scatter_)(axis, index.long(), values)


def topk(x, *, k, axis, largest):
    # PyTorch's `topk` leaves the order of equal elements open.
    values, indices = torch.sort(x, dim=axis, descending=largest, stable=True)
    if x.dtype != torch.bool:
        expected = torch.topk(x, k, axis, largest).values
        torch.testing.assert_close(values.narrow(axis, 0, k), expected, equal_nan=True)
    return values.narrow(axis, 0, k), indices.narrow(axis, 0, k)


def matmul(x, y, *, transpose_x, transpose_y):
    return (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)


def rms_norm(x, weight, *, epsilon):
    if weight is not None and weight.dtype != x.dtype:
        raise NotInPyTorchError
    return functional.rms_norm(x, x.shape[-1:], weight, epsilon)


def attention(query, key, value, mask, *, scale, causal):
    if causal and mask is not None:
        seen = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool).tril()
        mask = mask & seen if mask.dtype == torch.bool else mask.where(seen, -torch.inf)
    return functional.scaled_dot_product_attention(
        query, key, value, mask, is_causal=causal and mask is None, scale=scale, enable_gqa=True
    )


def conv2d_weight_grad(x, out_grad, *, kernel_size, groups, **window):
    shape = (out_grad.shape[1], x.shape[1] // groups, *kernel_size)
    return torch.nn.grad.conv2d_weight(x, shape, out_grad, groups=groups, **window)


def max_pool2d(x, **attrs):
    if any(
        pad > size // 2 for pad, size in zip(attrs["padding"], attrs["kernel_size"], strict=True)
    ):
        raise NotInPyTorchError
    images = x.reshape(x.shape[:-2].numel(), 1, *x.shape[-2:])
    results = functional.max_pool2d(images, **attrs, return_indices=True)
    return tuple(each.reshape(*x.shape[:-2], *each.shape[-2:]) for each in results)


def adamw_step(param, grad, moment1, moment2, *, step, learning_rate, epsilon, **attrs):
    # On 16-bit tensors only the fused kernel keeps float32 between its steps.
    tensors = [param], [grad], [moment1], [moment2], [], [torch.tensor(step - 1.0)]
    options = {"amsgrad": False, "maximize": False, "fused": param.element_size() == 2}
    adamw(*tensors, lr=learning_rate, eps=epsilon, **attrs, **options)
    return param, moment1, moment2


PEERS = {
    **{name: elementwise(name) for name in ROWS},
    "cast": cast,
    "where": torch.where,
    "assign": torch.clone,
    "strided_copy": strided_view,
    "strided_update": strided_update,
    "concat": lambda xs, *, axis: torch.cat(xs, axis),
    "full": lambda *, shape, value, dtype: torch.full(shape, value, dtype=torch_dtype(dtype)),
    "arange": arange,
    "gather": gather,
    "scatter": scatter,
    "take_along_axis": lambda x, index, *, axis: x.gather(axis, index.long()),
    "put_along_axis": put_along_axis,
    "wrap_index": lambda index, *, size: index.long() % size,
    "reduce_sum": reduction(lambda x, axis, keepdims: wide(x).sum(axis, keepdims)),
    "reduce_max": reduction(torch.amax),
    "reduce_min": reduction(torch.amin),
    "reduce_mean": reduction(torch.mean),
    "moments": reduction(moments),
    "cumsum": lambda x, *, axis: x.cumsum(axis),
    "argmax": lambda x, *, axis, keepdims: (x + 0).argmax(axis, keepdims),
    "argmin": lambda x, *, axis, keepdims: (x + 0).argmin(axis, keepdims),
    "argsort": lambda x, *, axis, descending: x.argsort(
        dim=axis, descending=descending, stable=True
    ),
    "topk": topk,
    "gelu": lambda x, *, approximate: functional.gelu(
        x, approximate="tanh" if approximate else "none"
    ),
    "softmax": lambda x, *, axis: x.softmax(axis),
    "log_softmax": lambda x, *, axis: x.log_softmax(axis),
    "rms_norm": rms_norm,
    "layer_norm": lambda x, weight, bias, *, epsilon: functional.layer_norm(
        x, x.shape[-1:], weight, bias, epsilon
    ),
    "batch_norm": lambda *tensors, epsilon: functional.batch_norm(*tensors, eps=epsilon),
    "matmul": matmul,
    "linear": functional.linear,
    "attention": attention,
    "conv2d": functional.conv2d,
    "conv2d_transpose": functional.conv_transpose2d,
    "conv2d_weight_grad": conv2d_weight_grad,
    "max_pool2d": max_pool2d,
    "adamw": adamw_step,
}

KERNELS = [
    (name, kernel.dtype.name)
    for name in MODEL_OPS
    for kernel in oy.kernels(name, "numpy")
    if kernel.dtype in MODEL_DTYPES
]


@pytest.mark.parametrize(("name", "dtype"), KERNELS)
def test_pytorch_passes_the_bound(name, dtype):
    compared = 0
    for case in cases_of(name, dtype):
        try:
            result = PEERS[name](*map(to_torch, arguments_of(case)), **case.call.attrs)
        except NotInPyTorchError:
            continue
        outputs = case.call.pack([*map(to_numpy, case.call.unpack(result))])
        assert mismatch(case, outputs) is None, case
        compared += 1
    assert compared >= 3
