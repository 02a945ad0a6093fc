"""What a trace holds: one record for each call, and one for each copy."""

import threading
import time
from dataclasses import dataclass, field

from ..core.dtypes import DType
from ..core.spec import Spec
from ..device.devices import Device
from ..kernel.acceptance import Refusal
from ..op.schema import Attrs


@dataclass(kw_only=True)
class Span:
    """Time that the host spent, in seconds. A device may do the work later."""

    start: float = field(default_factory=time.perf_counter, repr=False)
    seconds: float = field(default=0.0, repr=False)
    thread: int = field(default_factory=threading.get_native_id, repr=False)


@dataclass
class CallRecord(Span):
    """One call: the `device` that was asked for, and the `backend` that ran it.

    `fallback` is the reason if that was the host's. A call that is `decomposed` is followed by
    its parts, whose `depth` is one more. `bytes_copied` leaves out what its parts copied.

    In a model, `module` is the name of the module that made the call, which is empty for the model
    itself, and `phase` is "forward", "backward" or "optimizer".
    """

    op: str
    device: Device
    backend: str
    dtype: DType
    inputs: tuple[Spec, ...]
    fallback: str | None
    decomposed: bool = False
    depth: int = 0
    bytes_copied: int = 0
    attrs: Attrs = field(default_factory=dict)
    variant: str | None = None
    refusals: tuple[Refusal, ...] = ()
    input_names: tuple[str, ...] = ()
    outputs: tuple[Spec, ...] = ()
    module: str | None = None
    phase: str | None = None


@dataclass
class CopyRecord(Span):
    """One copy, "to_device" or "to_host". `op` names the call that needed it, if one did."""

    direction: str
    device: Device
    nbytes: int
    op: str | None
