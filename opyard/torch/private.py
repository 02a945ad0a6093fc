"""Every private name of PyTorch's that the device uses. A new PyTorch version is checked here."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import torch
from torch._decomp import decomposition_table
from torch._prims_common import suggest_memory_format
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

__all__ = ["suggest_memory_format", "tree_leaves", "tree_map"]

# One overload of an operator, such as `torch.ops.aten.add.Tensor`.
Overload: TypeAlias = Any
Kernel: TypeAlias = Callable[..., Any]

# The dispatch keys of the slot for an outside device.
DEVICE_KEY = "PrivateUse1"
AUTOGRAD_KEY = "AutogradPrivateUse1"
AUTOCAST_KEY = "AutocastPrivateUse1"
# The keys of kernels that are written in terms of other ops, and so serve any device.
DIFFERENTIABLE_COMPOSITE = "CompositeImplicitAutograd"
COMPOSITE = "CompositeExplicitAutograd"
# This one checks the arguments, allocates the results and calls the `out=` overload.
STRUCTURED = "CompositeExplicitAutogradNonFunctional"

# `reinterpret(tensor, shape, strides, extra_offset)` is a plain tensor on the same storage. It
# checks nothing.
reinterpret = torch._C._dynamo.guards._reinterpret_tensor
storage_at_address = torch._C._construct_storage_from_data_pointer
# It exchanges the addresses and sizes of two storages, one of which must be empty.
swap_addresses = torch.UntypedStorage._swap_data_ptr_

SLOT_TYPE = torch._C._autograd.DeviceType.PrivateUse1
# The virtual methods of c10/core/impl/DeviceGuardImplInterface.h: how many there are, and the
# places of type, exchangeDevice, getDevice, getStream, getNewStream and exchangeStream.
GUARD_METHOD_COUNT = 26
GUARD_QUERIES = (0, 1, 2, 5, 8, 9)


class DeviceGuard(torch._C._acc.DeviceGuard):  # type: ignore[misc]
    def type_(self) -> Any:
        return SLOT_TYPE


def cpp_address(instance: Any) -> int:
    """The address of the C++ object behind a pybind11 instance, which follows Python's header."""
    return ctypes.c_size_t.from_address(id(instance) + object.__basicsize__).value


# The methods of a storage that use its address, for pickle and `torch.load`.
WRITE_FILE, READ_FILE, SWAP_BYTES = "_write_file", "_set_from_file", "_byteswap"


class _Shell(torch.Tensor):  # type: ignore[misc]
    """PyTorch makes a tensor without memory, on any device index, only for a subclass."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        raise NotImplementedError


# `shell(dtype, layout, device)` is a tensor with a new, empty storage, fit only for `reinterpret`.
shell = functools.partial(torch.Tensor._make_wrapper_subclass, _Shell, (0,), None, None, None)


def slot_owner() -> str | None:
    """The name under which PyTorch's slot for an outside device is taken, if it is."""
    name: str = torch._C._get_privateuse1_backend_name()
    return name if name != "privateuseone" or hasattr(torch, name) else None


def take_slot(name: str, module: Any, guard: Any) -> None:
    _setup_privateuseone_for_python_backend(name, module, device_guard=guard)
    # `nn.Transformer` and `nn.MultiheadAttention` read this to choose fused kernels on nested
    # tensors. Without it they use ordinary ops. Everything else asks C++ for the name.
    torch.utils.backend_registration._privateuse1_backend_name = "privateuseone"


def overload(name: str) -> Overload:
    """The ATen overload of a name such as "add.Tensor" or "relu"."""
    packet, _, variant = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), variant or "default")


def names_with_kernel(key: str) -> set[str]:
    """The names of the ATen overloads that have a kernel on exactly this dispatch key."""
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return {name.removeprefix("aten::") for name in names if name.startswith("aten::")}


def has_kernel(op: Overload, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key))


def kernel_on(op: Overload, key: str) -> Kernel:
    """The op's C++ kernel on a dispatch key, to be called with tensors of any device."""
    return functools.partial(op._op_dk, getattr(torch._C.DispatchKey, key))


def decomposition_of(op: Overload) -> Kernel | None:
    found: Kernel | None = decomposition_table.get(op)
    return found


def schema_of(op: Overload) -> Any:
    return op._schema


def takes_numbers_as_tensors(op: Overload) -> bool:
    return bool(torch._C._should_allow_numbers_as_tensors(op.overloadpacket.__name__))


def negated_view(tensor: torch.Tensor) -> torch.Tensor:
    return tensor._neg_view()


def is_transforming() -> bool:
    """Whether a dispatch mode, a `torch.func` transform or forward-mode autograd is at work."""
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


@contextmanager
def plain_dispatch() -> Iterator[None]:
    """Keep autocast and the user's function modes away from the calls that a kernel makes."""
    with torch._C._DisableAutocast(), torch._C.DisableTorchFunction():
        yield


def without_autocast() -> Any:
    """A context manager that turns off this device's autocast alone."""
    key = getattr(torch._C.DispatchKey, AUTOCAST_KEY)
    return torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key))


def format_values_with(prepare: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Pass each tensor through a function before its values are printed."""
    format_values = torch._tensor_str._tensor_str
    torch._tensor_str._tensor_str = lambda tensor, indent: format_values(prepare(tensor), indent)


def introduce_to_inductor(device_type: str) -> None:
    """Inductor must have been imported already, which is slow."""
    common = torch._inductor.codegen.common
    common.register_device_op_overrides(device_type, common.DeviceOpOverrides())


def autograd_engine() -> Any:
    return torch.autograd.Variable._execution_engine


def set_autograd_engine(engine: Any) -> None:
    torch.autograd.Variable._execution_engine = engine


def example_size(size: Any) -> int:
    """The number that a symbolic size has in the call being compiled, without fixing it to that."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


# The autograd node that the backward pass is running, or None.
running_node = torch._C._current_autograd_node
# Each thread numbers the autograd nodes that it makes. This gives the number of its next one.
next_node_number = torch._C._autograd._get_sequence_nr


def number_of_node(node: Any) -> int:
    return int(node._sequence_nr())
