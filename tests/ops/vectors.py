"""Load and check the calls in tests/vectors, whose results came from other projects' code."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import opyard as oy
from tests.ops.compare import assert_same_bits, outputs_of

FOLDER = Path(__file__).parents[1] / "vectors"
OPS = sorted(path.stem for path in FOLDER.glob("*.jsonl"))


class Vector(NamedTuple):
    """One call, `ops.<op>(*inputs, **attrs)`. An output is None where its producer gave none."""

    op: str
    line: int
    inputs: list
    attrs: dict
    outputs: list
    rtol: float | None

    def __str__(self):
        return f"{self.op}-{self.line}"


def _arrays(reference, stored):
    if reference is None:
        return None
    if isinstance(reference, list):
        return [_arrays(each, stored) for each in reference]
    key, dtype = reference.split(":")
    array = stored[key].view(oy.as_dtype(dtype))
    array.flags.writeable = False
    return array


@cache
def load(op):
    """Every vector of one op."""
    lines = (FOLDER / f"{op}.jsonl").read_text(encoding="utf-8").splitlines()
    with np.load(FOLDER / f"{op}.npz") as stored:
        return [
            Vector(
                op,
                number,
                _arrays(call["inputs"], stored),
                call["attrs"],
                _arrays(call["outputs"], stored),
                call.get("rtol"),
            )
            for number, call in enumerate(map(json.loads, lines), start=1)
        ]


def _compare(actual, expected, rtol):
    if isinstance(expected, list):
        for one, other in zip(actual, expected, strict=True):
            _compare(one, other, rtol)
    elif expected is None:
        return
    elif rtol is None:
        assert_same_bits(actual, expected)
    else:
        np.testing.assert_allclose(actual, expected, rtol=rtol, strict=True)


def check(vector, device):
    """Run a vector on a device, and compare what comes back."""
    result = getattr(oy.ops, vector.op)(*vector.inputs, **vector.attrs, device=device)
    _compare(outputs_of(result), vector.outputs, vector.rtol)
