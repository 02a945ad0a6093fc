"""The mechanism: op schemas, the kernel table, devices, selection and dispatch."""

if __name__ == "registry":
    raise ImportError("Import opyard.registry: as plain `registry` it would be a second table")

from .call.definition import define_op
from .call.dispatch import dispatch
from .call.explain import Explanation, explain, infer
from .call.fallbacks import record_fallback
from .call.watching import WatchedCall, watching
from .core.dtypes import OPAQUE_DTYPES, DType, as_dtype, dtype_name, float4_e1m2, hifloat8
from .core.errors import (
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
    nearest,
)
from .core.exits import cancel_wait_at_exit, wait_at_exit
from .core.float_mode import default_float_mode
from .core.forks import delaying_forks
from .core.signals import delaying_signals
from .core.spec import Array, Layout, Spec
from .device.arrays import DeviceArray
from .device.devices import Device, as_device, devices, failed_backends
from .device.scope import current_device, set_device, use_device, use_kernel
from .device.streams import (
    Event,
    Stream,
    current_stream,
    default_stream,
    memory_stats,
    synchronize,
    use_stream,
)
from .kernel.backend import INTERFACE, Backend, Registration
from .kernel.kernel import Kernel, Tolerance
from .kernel.numerics import Numerics
from .kernel.plugins import declare_backend, declare_host
from .kernel.registration import kernels, register_backend, register_kernel
from .kernel.runtime import Launch, MemoryStats, Operand, Runtime
from .op.catalog import get_op, op_names, schema_of
from .op.hooks import (
    declare_view_ops,
    decomposition_of,
    error_bound_of,
    register_decomposition,
    register_error_bound,
    register_summation,
)
from .op.names import declare_ops
from .op.samples import register_samples, samplers_of
from .op.schema import Inferred, Placement, Tensor
from .tensor.allocation import release_memory
from .tensor.interop import to_dlpack
from .tensor.transfers import copy, empty, to_device, to_host
from .tensor.views import as_strided
from .trace.locating import declare_locator
from .trace.records import CallRecord
from .trace.tracing import Trace, trace

__all__ = [
    "INTERFACE",
    "OPAQUE_DTYPES",
    "Array",
    "Backend",
    "CallRecord",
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
    "Numerics",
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
    "WatchedCall",
    "as_device",
    "as_dtype",
    "as_strided",
    "cancel_wait_at_exit",
    "copy",
    "current_device",
    "current_stream",
    "declare_backend",
    "declare_host",
    "declare_locator",
    "declare_ops",
    "declare_view_ops",
    "decomposition_of",
    "default_float_mode",
    "default_stream",
    "define_op",
    "delaying_forks",
    "delaying_signals",
    "devices",
    "dispatch",
    "dtype_name",
    "empty",
    "error_bound_of",
    "explain",
    "failed_backends",
    "float4_e1m2",
    "get_op",
    "hifloat8",
    "infer",
    "kernels",
    "memory_stats",
    "nearest",
    "op_names",
    "record_fallback",
    "register_backend",
    "register_decomposition",
    "register_error_bound",
    "register_kernel",
    "register_samples",
    "register_summation",
    "release_memory",
    "samplers_of",
    "schema_of",
    "set_device",
    "synchronize",
    "to_device",
    "to_dlpack",
    "to_host",
    "trace",
    "use_device",
    "use_kernel",
    "use_stream",
    "wait_at_exit",
    "watching",
]
