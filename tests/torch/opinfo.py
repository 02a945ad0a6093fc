"""Runs PyTorch's own OpInfo samples on a device, and compares the results with the CPU's."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch.utils._pytree import tree_leaves, tree_map

import opyard as oy
from tests.torch.comparing import significant_strides

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

OPS = op_db
# Their values are undefined.
UNINITIALISED = ("empty", "new_empty", "resize_", "resize_as_")
# On a GPU too, these take their further tensors on the host.
HOST_ARGUMENTS = ("tensor_split",)
TOLERANCES = {
    torch.float16: {"rtol": 1e-2, "atol": 1e-2},
    torch.bfloat16: {"rtol": 5e-2, "atol": 5e-2},
    torch.float64: {"rtol": 1e-7, "atol": 1e-7},
}


@dataclass
class Tally:
    samples: int = 0
    without_fallback: int = 0
    wrong: Counter = field(default_factory=Counter)
    first_errors: dict = field(default_factory=dict)
    fallbacks: Counter = field(default_factory=Counter)

    def add(self, info, check, *arguments):
        self.samples += 1
        with warnings.catch_warnings(), oy.use_device(fallback="allow"), oy.trace() as log:
            warnings.simplefilter("ignore")
            try:
                check(info, *arguments)
            except Exception as error:
                self.wrong[info.full_name] += 1
                self.first_errors.setdefault(info.full_name, error)
            else:
                self.without_fallback += not log.fallbacks
        self.fallbacks.update({call.op for call in log.fallbacks})

    def __str__(self):
        right = self.samples - self.wrong.total()
        return (
            f"{self.samples} samples: {right / self.samples:.2%} right, "
            f"{self.without_fallback / self.samples:.1%} right with no fallback"
        )


def samples_of(info, dtype, limit=None, **options):
    if dtype not in info.supported_dtypes("cpu"):
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        return list(islice(info.sample_inputs("cpu", dtype, **options), limit))


def arguments_on(device, info, sample):
    """A copy of a sample on a device, with the same strides and the same shared storages."""
    storages, tensors = {}, {}

    def move(x):
        if isinstance(x, str | torch.device) and str(x) == "cpu":
            return device
        if not isinstance(x, torch.Tensor):
            return x
        if x.layout != torch.strided:
            return x.to(device)
        if id(x) not in tensors:
            storage = x.untyped_storage()
            if id(storage) not in storages:
                storages[id(storage)] = storage.clone().to(device=torch.device(device))
            copy = torch.empty(0, dtype=x.dtype, device=device)
            copy.set_(storages[id(storage)], x.storage_offset(), x.shape, x.stride())
            copy = copy.conj() if x.is_conj() else copy
            tensors[id(x)] = copy.requires_grad_(x.requires_grad)
        return tensors[id(x)]

    rest = sample.args if info.name in HOST_ARGUMENTS else tree_map(move, sample.args)
    return (tree_map(move, sample.input), *rest), tree_map(move, sample.kwargs)


def call(function, arguments):
    torch.manual_seed(0)
    return function(*arguments[0], **arguments[1])


def assert_same(info, actual, expected, tolerance, strides=False):
    actual, expected = tree_leaves(actual), tree_leaves(expected)
    for got, want in zip(actual, expected, strict=True):
        if not isinstance(want, torch.Tensor):
            assert got == want or (got != got and want != want)
        elif info.name.startswith(UNINITIALISED):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
        else:
            torch.testing.assert_close(got.cpu(), want, equal_nan=True, **tolerance)
            assert not strides or significant_strides(got) == significant_strides(want)


def check_values(info, sample, device, dtype=torch.float32, variant="op"):
    """The results, and the arguments afterwards, must be the CPU's."""
    on_cpu = arguments_on("cpu", info, sample)
    function = info if variant == "op" else getattr(info, variant)
    try:
        expected = call(function, on_cpu)
    except Exception as error:
        return check_error(info, sample, device, type(error), function)
    on_device = arguments_on(device, info, sample)
    actual = call(function, on_device)
    tolerance = TOLERANCES.get(dtype, {"rtol": 1e-4, "atol": 1e-4})
    assert_same(info, (actual, on_device[0][0]), (expected, on_cpu[0][0]), tolerance, strides=True)
    return None


def check_gradients(info, sample, device):
    def gradients(where):
        arguments = arguments_on(where, info, sample)
        leaves = [x for x in tree_leaves(arguments) if getattr(x, "requires_grad", False)]
        outputs = tree_leaves(sample.output_process_fn_grad(call(info, arguments)))
        outputs = [x for x in outputs if getattr(x, "requires_grad", False)]
        if not outputs:
            return []
        torch.manual_seed(1)
        weights = [torch.randn(x.shape, dtype=x.dtype).to(x.device) for x in outputs]
        return torch.autograd.grad(outputs, leaves, weights, allow_unused=True)

    assert_same(info, gradients(device), gradients("cpu"), {"rtol": 1e-3, "atol": 1e-3})


def check_error(info, sample, device, kind, function=None):
    try:
        call(function or info, arguments_on(device, info, sample))
    except kind:
        return
    raise AssertionError(f"no {kind.__name__}")


def error_inputs(info):
    if info.error_inputs_func is None:
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        inputs = list(info.error_inputs("cpu"))
        return [each for each in inputs if raises_on_cpu(info, each)]


def raises_on_cpu(info, error_input):
    try:
        call(info, arguments_on("cpu", info, error_input.sample_input))
    except error_input.error_type:
        return True
    return False
