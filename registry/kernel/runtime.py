"""What a back end with memory of its own supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

from ..core.spec import Array, Layout
from ..op.schema import Attrs
from .kernel import Kernel

MOST_DEVICES = 1024


class Operand(NamedTuple):
    """One tensor of a launch. It fills its buffer in C order, unless the kernel takes views.

    A view begins `offset` bytes into its buffer, and has the strides of `spec`.
    """

    name: str
    buffer: Any
    spec: Layout
    offset: int = 0


class Launch(NamedTuple):
    """One run of a kernel. No output shares a buffer with another operand.

    `fill` is the kernel with its attributes bound. It takes one argument for each input and then
    each output, in whatever form the runtime and its kernels agree on. `check` is set only for a
    runtime that `checks_values`: it takes the inputs as NumPy arrays, and raises if one is wrong.
    If the op works `in_place`, the outputs are the tensors that it changes, so it reads them too.
    `attrs` are the call's canonical attributes. `kernel` is None if the launch only checks values.
    """

    op: str
    fill: Callable[..., object]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    check: Callable[..., None] | None = None
    in_place: bool = False
    kernel: Kernel | None = None
    attrs: Attrs = MappingProxyType({})


@dataclass(frozen=True)
class MemoryStats:
    """A device's memory, in bytes."""

    used: int
    peak: int
    capacity: int


class Runtime(ABC):
    """The driver of a back end's devices, which are numbered from 0.

    Buffers, streams and events are whatever objects the runtime likes. Work on one stream happens
    in order. Host data comes as one-dimensional, contiguous uint8 arrays of the buffer's size,
    which may be 0. Any thread may call any method.
    """

    # Whether `launch` runs `Launch.check`. If not, tensors such as scales are downloaded for it.
    checks_values = False
    # Whether it has `copy_view`, and hands views to the kernels that are registered with `views`.
    takes_views = False
    # Whether it copes with a dropped target of `copy_out`, and reports failures at exit, by itself.
    tracks_unfinished_work = False

    @abstractmethod
    def device_count(self) -> int:
        """How many devices there are. It is asked once, when the back end is loaded."""

    @abstractmethod
    def allocate(self, device: int, nbytes: int) -> Any:
        """A new buffer. Raises OutOfMemoryError if there is no room."""

    @abstractmethod
    def free(self, buffer: Any) -> None:
        """Give a buffer up, once the work that is already queued is done with it.

        A finaliser calls this, possibly in the middle of another method: it must take no lock.
        """

    @abstractmethod
    def memory_stats(self, device: int) -> MemoryStats:
        """The bytes in buffers now and at most, and the device's capacity."""

    @abstractmethod
    def copy_in(self, buffer: Any, source: Array) -> None:
        """Fill a new buffer. On return any stream may use it, and `source` may change."""

    @abstractmethod
    def copy_out(self, stream: Any, buffer: Any, target: Array, wait: bool) -> None:
        """Queue a copy to the host, and if `wait` is set, wait for it."""

    @abstractmethod
    def copy(self, stream: Any, source: Any, target: Any) -> None:
        """Queue a copy between two buffers of one size on one device."""

    def copy_view(self, stream: Any, source: Operand, target: Operand) -> None:
        """Queue a copy between views of one shape and dtype, in two buffers on one device."""
        raise NotImplementedError(f"{type(self).__name__} takes views, so it needs copy_view")

    @abstractmethod
    def launch(self, stream: Any, launch: Launch) -> None:
        """Queue a kernel."""

    @abstractmethod
    def create_stream(self, device: int) -> Any:
        """A new stream, unordered with every other. Its work goes on if it is dropped."""

    @abstractmethod
    def record_event(self, stream: Any) -> Any:
        """An event that happens when all that is now queued on the stream is done."""

    @abstractmethod
    def wait_event(self, stream: Any, event: Any) -> None:
        """Hold the stream's later work back until an event of the same device has happened."""

    @abstractmethod
    def poll_event(self, event: Any, wait: bool) -> bool:
        """Whether the event has happened. If `wait` is set, wait until it has."""

    @abstractmethod
    def synchronize(self, device: int) -> None:
        """Wait for every stream of the device."""
