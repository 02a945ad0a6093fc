"""The mechanism: op schemas, the kernel table, devices, selection and dispatch."""

if __name__ == "registry":
    raise ImportError("Import opyard.registry: as plain `registry` it would be a second table")

from .arrays import DeviceArray, to_host
from .backend import INTERFACE, Backend
from .definition import define_op
from .devices import Device, as_device, declare_host, devices, failed_backends
from .dispatch import dispatch
from .dtypes import DType, as_dtype, dtype_name, hifloat8
from .errors import (
    DeviceError,
    DuplicateKernelError,
    FallbackWarning,
    KernelNotFoundError,
    KernelResultError,
    OpyardError,
    OutOfMemoryError,
    RegistrationError,
    UnknownOpError,
)
from .explain import Explanation, explain
from .hooks import register_decomposition, register_error_bound
from .kernel import Kernel, Tolerance
from .plugins import declare_backend
from .registration import kernels, register_backend, register_kernel
from .runtime import Runtime
from .schema import Inferred, Placement, Tensor, get_op, op_names
from .scope import current_device, set_device, use_device
from .spec import Array, Layout, Spec
from .table import Registration

__all__ = [
    "INTERFACE",
    "Array",
    "Backend",
    "DType",
    "Device",
    "DeviceArray",
    "DeviceError",
    "DuplicateKernelError",
    "Explanation",
    "FallbackWarning",
    "Inferred",
    "Kernel",
    "KernelNotFoundError",
    "KernelResultError",
    "Layout",
    "OpyardError",
    "OutOfMemoryError",
    "Placement",
    "Registration",
    "RegistrationError",
    "Runtime",
    "Spec",
    "Tensor",
    "Tolerance",
    "UnknownOpError",
    "as_device",
    "as_dtype",
    "current_device",
    "declare_backend",
    "declare_host",
    "define_op",
    "devices",
    "dispatch",
    "dtype_name",
    "explain",
    "failed_backends",
    "get_op",
    "hifloat8",
    "kernels",
    "op_names",
    "register_backend",
    "register_decomposition",
    "register_error_bound",
    "register_kernel",
    "set_device",
    "to_host",
    "use_device",
]
