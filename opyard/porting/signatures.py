"""The start of a missing kernel, ready to paste."""

import inspect
import json
from itertools import count

from ..registry import Device, dtype_name, get_op, kernels
from ..registry.op.inference import Call
from ..workloads.entries import arguments_of


def kernel_stub(call: Call, device: Device) -> str:
    """A decorator and a signature that would take this call, and every other of its dtype."""
    schema = call.schema
    # These are JSON's strings, which Python reads alike, for the sake of their double quotes.
    key = [json.dumps(x) for x in (schema.name, device.backend, [dtype_name(call.dtype)])]
    variants = [
        x.variant for x in kernels(schema.full_name, device.backend) if x.dtype == call.dtype
    ]
    if None in variants:
        names = ("general" if number == 1 else f"general{number}" for number in count(1))
        key += [f'variant="{next(name for name in names if name not in variants)}"', "priority=-1"]
    required, optional = (
        schema.tensors[: schema.required_tensors],
        schema.tensors[schema.required_tensors :],
    )
    keywords = [*schema.attrs, *([] if schema.in_place else ["out"])]
    parameters = [
        *required,
        *(f"{name}=None" for name in optional),
        *(["*"] * bool(keywords)),
        *keywords,
    ]
    comments = [
        (inspect.getdoc(get_op(schema.full_name)) or "").partition("\n")[0],
        f"For example, {arguments_of(call)}.",
        _duty(call),
    ]
    return "\n".join(
        [
            f"@oy.register_kernel({', '.join(key)})",
            f"def {schema.body.__name__}_kernel({', '.join(parameters)}):",
            *(f"    # {' '.join(text.split())}" for text in comments if text),
            "    raise NotImplementedError",
        ]
    )


def _duty(call: Call) -> str:
    if call.schema.in_place:
        return f"Change {', '.join(call.schema.in_place)} in place."
    if call.result_type is None:
        return f"Fill out, which is then {call.outputs[0]}."
    named = zip(call.output_names, call.outputs, strict=True)
    return f"Fill out, which is then a tuple of {', '.join(f'{n}: {x}' for n, x in named)}."
