"""`verify=True`: each call is repeated on the reference, and must agree with it."""

import warnings
from typing import Any

from ..core.acceleration import Plan
from ..core.dtypes import dtype_name
from ..core.errors import VerificationError, user_frame
from ..device.arrays import DeviceArray
from ..device.devices import Device, host
from ..device.scope import NEUTRAL, run_in
from ..op.inference import Call
from ..op.schema import get_op
from ..tensor.transfers import download, to_host
from .compare import compare_call
from .selection import Selection, select


def verified(call: Call, device: Device, selection: Selection, plan: Plan) -> Plan:
    """The plan, followed by a comparison. It waits for the device."""
    name, reference, kernel = call.schema.name, Device(host.reference), selection.kernel
    if selection.backend == host.reference:
        return plan
    if not select(call, reference, NEUTRAL).found:
        return _unverified(call, plan)
    op = get_op(name)
    author = f"the {kernel.backend} kernel at {kernel.source}" if kernel else "its decomposition"

    def require_agreement(inputs: list[Any], result: Any) -> None:
        actual = call.pack([to_host(each) for each in call.unpack(result)])
        expected = op(*inputs, **call.attrs, device=reference)
        tolerance = kernel.tolerance if kernel else None
        if mismatch := compare_call(op, inputs, call.attrs, actual, expected, tolerance):
            raise VerificationError(
                f"{name}: on {device}, for {dtype_name(call.dtype)}, {author} disagrees with "
                f"{reference}.\n  {mismatch}"
            )

    def run_and_compare(tensors: tuple[Any, ...], out: Any) -> Any:
        inputs = call.spread(run_in(NEUTRAL, _host_copies, tensors))
        result = plan(tensors, out)
        run_in(NEUTRAL, require_agreement, inputs, result)
        return result

    return run_and_compare


def _host_copies(tensors: tuple[Any, ...]) -> list[Any]:
    """Copies, since `out` may overlap an input, and a faulty kernel may change one."""
    return [download(x) if isinstance(x, DeviceArray) else x.copy() for x in tensors]


def _unverified(call: Call, plan: Plan) -> Plan:
    message = (
        f"{call.schema.name} for {dtype_name(call.dtype)} is not verified: "
        f"{host.reference} can't run this call"
    )

    def warn_and_run(tensors: tuple[Any, ...], out: Any) -> Any:
        warnings.warn(message, stacklevel=user_frame()[1])
        return plan(tensors, out)

    return warn_and_run
