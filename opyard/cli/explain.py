"""`opyard explain`."""

import re
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from ..registry import Explanation, Spec, explain, use_device
from ..registry.op.catalog import schema_of
from .arguments import read_call
from .display import print_json, print_text

_SPEC = re.compile(r"(\w+)(?:\[((?:\s*+\d++\s*+[,x]?)*+)\])?")


def run(options: Namespace) -> int:
    keywords = read_call(schema_of(options.op), options.arguments, _read_spec)
    with use_device(options.device, fallback=options.fallback):
        explanation = explain(options.op, **keywords)
    if options.json:
        print_json(_record(explanation))
    else:
        print_text(str(explanation))
    return 0 if explanation.selection.found else 1


def _read_spec(text: str) -> Spec:
    match = _SPEC.fullmatch(text.strip())
    if match is None:
        raise ValueError(f"{text!r} is no tensor; write one as in float32[4,8]")
    return Spec(map(int, re.findall(r"\d+", match[2] or "")), match[1])


def _record(explanation: Explanation) -> dict[str, Any]:
    call, selection, kernel = explanation.call, explanation.selection, explanation.kernel
    return {
        "op": call.schema.name,
        "device": str(explanation.device),
        "inputs": call.inputs,
        "attrs": call.attrs,
        "outputs": dict(zip(call.output_names, call.outputs, strict=True)),
        "backend": explanation.backend,
        "kernel": kernel and kernel.source,
        "variant": kernel and kernel.variant,
        "numerics": kernel and kernel.numerics and asdict(kernel.numerics),
        "decomposition": selection.parts,
        "fallback": selection.fallback,
        "refusals": list(map(asdict, selection.refusals)),
    }
