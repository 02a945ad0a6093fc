"""The mechanism: op schemas, the kernel table, devices, selection and dispatch."""

if __name__ == "registry":
    raise ImportError("Import opyard.registry: as plain `registry` it would be a second table")

from .allocation import release_memory
from .arrays import DeviceArray
from .backend import INTERFACE, Backend
from .definition import define_op
from .devices import Device, as_device, declare_host, devices, failed_backends
from .dispatch import dispatch
from .dtypes import DType, as_dtype, dtype_name, hifloat8
from .errors import (
    DeviceError,
    DuplicateKernelError,
    FallbackWarning,
    HostAccessError,
    KernelNotFoundError,
    KernelResultError,
    OpyardError,
    OutOfMemoryError,
    RegistrationError,
    UnknownOpError,
    VerificationError,
)
from .explain import Explanation, explain
from .hooks import register_decomposition, register_error_bound
from .interop import to_dlpack
from .kernel import Kernel, Tolerance
from .plugins import declare_backend
from .registration import kernels, register_backend, register_kernel
from .runtime import Launch, MemoryStats, Operand, Runtime
from .samples import register_samples
from .schema import Inferred, Placement, Tensor, get_op, op_names
from .scope import current_device, set_device, use_device
from .spec import Array, Layout, Spec
from .streams import (
    Event,
    Stream,
    current_stream,
    default_stream,
    memory_stats,
    synchronize,
    use_stream,
)
from .table import Registration
from .tracing import Trace, trace
from .transfers import empty, to_device, to_host

__all__ = [
    "INTERFACE",
    "Array",
    "Backend",
    "DType",
    "Device",
    "DeviceArray",
    "DeviceError",
    "DuplicateKernelError",
    "Event",
    "Explanation",
    "FallbackWarning",
    "HostAccessError",
    "Inferred",
    "Kernel",
    "KernelNotFoundError",
    "KernelResultError",
    "Launch",
    "Layout",
    "MemoryStats",
    "Operand",
    "OpyardError",
    "OutOfMemoryError",
    "Placement",
    "Registration",
    "RegistrationError",
    "Runtime",
    "Spec",
    "Stream",
    "Tensor",
    "Tolerance",
    "Trace",
    "UnknownOpError",
    "VerificationError",
    "as_device",
    "as_dtype",
    "current_device",
    "current_stream",
    "declare_backend",
    "declare_host",
    "default_stream",
    "define_op",
    "devices",
    "dispatch",
    "dtype_name",
    "empty",
    "explain",
    "failed_backends",
    "get_op",
    "hifloat8",
    "kernels",
    "memory_stats",
    "op_names",
    "register_backend",
    "register_decomposition",
    "register_error_bound",
    "register_kernel",
    "register_samples",
    "release_memory",
    "set_device",
    "synchronize",
    "to_device",
    "to_dlpack",
    "to_host",
    "trace",
    "use_device",
    "use_stream",
]
