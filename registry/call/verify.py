"""`verify=True`: each call is repeated on the reference, and must agree with it."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.cache import Plan
from ..core.dtypes import dtype_name
from ..core.errors import VerificationError, user_frame
from ..core.spec import Array
from ..device.arrays import DeviceArray
from ..device.devices import Device
from ..device.scope import NEUTRAL, run_in
from ..kernel.numerics import Numerics
from ..kernel.plugins import get_backend, host
from ..op.catalog import get_op
from ..op.inference import Call
from ..tensor.interop import as_host_array, is_foreign
from ..tensor.targets import share_a_byte
from ..tensor.transfers import copy, download, to_host
from .binding import author_of
from .compare import EXACT, Judge, compare, hint, numerics_of
from .mismatches import Mismatch, same_bits
from .selection import Selection, select


def verified(call: Call, device: Device, selection: Selection, plan: Plan) -> Plan:
    """The plan, followed by checks of its inputs and its results. It waits for the device."""
    name, reference, kernel = call.schema.name, Device(host.reference), selection.kernel
    subject = f"{name}: on {device}, for {dtype_name(call.dtype)}, {author_of(kernel)}"
    numerics = numerics_of(kernel) if kernel else _numerics_of_parts(selection)
    is_reference = selection.backend == host.reference
    has_reference = is_reference or select(call, reference, NEUTRAL).found

    def failure(
        fault: str, inputs: list[Array], mismatch: Mismatch, advice: str = ""
    ) -> VerificationError:
        error = VerificationError(f"{subject} {fault}.\n  {mismatch}{advice}")
        error.op, error.inputs, error.attrs = name, call.spread(inputs), call.attrs
        error.device, error.kernel, error.mismatch = device, kernel, mismatch
        return error

    def require_agreement(inputs: list[Array], result: Any) -> None:
        op = get_op(call.schema.full_name)
        actual = [_on_host(each) for each in call.unpack(result)]
        spare = [x.copy() if k in call.changed else x for k, x in enumerate(inputs)]
        expected = op(*call.spread(spare), **call.attrs, device=reference)
        judge = Judge(call, inputs, call.unpack(expected), kernel.tolerance if kernel else None)
        if mismatch := judge.mismatch(actual, numerics):
            habits = judge.explanation(actual, numerics) if kernel else None
            advice = f"\n  {hint(habits)}" if habits else ""
            raise failure(f"disagrees with {reference}", inputs, mismatch, advice)

    def require_unchanged(tensors: Sequence[Any], before: list[Array], out: Any) -> None:
        targets = () if out is None else call.unpack(out)
        for label, x, values in zip(call.inputs, tensors, before, strict=True):
            if _is_written(x, targets) or same_bits(after := to_host(x), values):
                continue
            mismatch = compare(after, values, output=label) or Mismatch(label, "a NaN has changed")
            copy(values, x)
            raise failure(f"changed its input {label}, which has been restored", before, mismatch)

    def run_and_compare(tensors: tuple[Any, ...], out: Any) -> Any:
        if not has_reference:
            unverified = f"{name} for {dtype_name(call.dtype)} is not verified"
            message = f"{unverified}: {reference} can't run this call"
            warnings.warn(message, stacklevel=user_frame()[1])
        before = run_in(NEUTRAL, _host_copies, tensors)
        result = plan(tensors, out)
        run_in(NEUTRAL, require_unchanged, tensors, before, out)
        if has_reference and not is_reference:
            run_in(NEUTRAL, require_agreement, before, result)
        return result

    return run_and_compare


def _numerics_of_parts(selection: Selection) -> Numerics:
    """A decomposition has the habits of the back end that runs its parts."""
    backend = selection.backend
    return EXACT if backend == host.name else get_backend(backend).numerics or EXACT


def _on_host(result: Any) -> Array:
    return download(result) if isinstance(result, DeviceArray) else as_host_array(result, "out")


def _host_copies(tensors: tuple[Any, ...]) -> list[Array]:
    """Copies, since `out` may overlap an input, and a faulty kernel may change one."""
    return [download(x) if isinstance(x, DeviceArray) else x.copy() for x in tensors]


def _is_written(tensor: Any, targets: Sequence[Any]) -> bool:
    """Whether the caller asked for results to be stored over this input."""
    arrays = [as_host_array(each, "out") if is_foreign(each) else each for each in targets]
    alike = [x for x in arrays if isinstance(x, np.ndarray) == isinstance(tensor, np.ndarray)]
    return any(share_a_byte(tensor, target) for target in alike)
