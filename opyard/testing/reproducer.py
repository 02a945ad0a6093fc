"""Writes a case as a Python program. Names and values go in only as literals."""

import base64
import lzma
import math
import textwrap
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from ..registry import Array, Device, as_dtype, dtype_name
from .case import Case
from .modules import from_anywhere

_MOST_VALUES_SPELT_OUT = 300
_WIDTH = 88
_HEADER = """\
import numpy as np

import opyard as oy
from opyard import testing
"""


def write_reproducer(
    device: Device, case: Case, imports: Sequence[str], repeat: int, **options: Any
) -> str:
    """A program that raises AssertionError for as long as the kernel fails the case.

    `options` are further keywords for `check_case`.
    """
    sources = list(map(from_anywhere, imports))
    if repeat > 1:
        options["repeat"] = repeat
    if options.get("isolated"):
        options["imports"] = sources
    keywords = "".join(f", {name}={_literal(value)}" for name, value in options.items())
    lines = [
        _HEADER,
        *(f"testing.load_module({source!r})" for source in sources),
        *(_definition("other", case.alongside) if case.alongside else ()),
        *_definition("case", case),
        f"testing.check_case({str(device)!r}, case{keywords})",
    ]
    return "\n".join(lines) + "\n"


def _definition(variable: str, case: Case) -> list[str]:
    tensors = [f"    {name!r}: {_tensor(x)}," for name, x in case.tensors.items()]
    details = {"layouts": case.layouts, "aliases": case.aliases, "on_stream": case.on_stream}
    arguments = [
        repr(case.op),
        "tensors",
        _literal(case.attrs),
        *(f"{name}={_literal(value)}" for name, value in details.items() if value),
        *(["alongside=other"] if case.alongside else []),
    ]
    return ["tensors = {", *tensors, "}", f"{variable} = testing.Case({', '.join(arguments)})"]


def unpack(dtype: str, shape: tuple[int, ...], text: str) -> Array:
    """A tensor that a reproducer holds compressed."""
    data = bytearray(lzma.decompress(base64.b64decode(text)))
    return np.frombuffer(data, np.uint8).view(as_dtype(dtype)).reshape(shape)


def _tensor(x: Array) -> str:
    name = repr(dtype_name(x.dtype))
    if x.size > _MOST_VALUES_SPELT_OUT or x.dtype.kind == "c":
        text = base64.b64encode(lzma.compress(x.tobytes(), preset=1)).decode()
        chunks = [repr(text[start : start + _WIDTH]) for start in range(0, len(text), _WIDTH)]
        return f"testing.unpack({name}, {x.shape},{_indented(chunks)})"
    flat = x.reshape(-1)
    if (numbers := _exact_numbers(flat)) is not None:
        array = f"np.array({_list(list(map(_literal, numbers)))}, {name})"
    else:
        bits = flat.view(f"u{x.itemsize}")
        codes = _list(list(map(hex, bits.tolist())))
        array = f"np.array({codes}, {bits.dtype.name!r}).view(oy.as_dtype({name}))"
    return array if x.ndim == 1 else f"{array}.reshape({x.shape})"


def _exact_numbers(flat: Array) -> list[Any] | None:
    """The values as Python numbers, if these give the same bits back. A NaN's payload doesn't."""
    if flat.dtype.names is not None:
        return None
    with np.errstate(all="ignore"):
        numbers = [math.nan if number != number else number for number in flat.tolist()]
        return numbers if np.array(numbers, flat.dtype).tobytes() == flat.tobytes() else None


def _list(items: Sequence[str]) -> str:
    lines = textwrap.wrap(", ".join(items), _WIDTH, break_on_hyphens=False)
    return f"[{''.join(lines)}]" if len(lines) <= 1 else f"[{_indented(lines)}]"


def _indented(lines: Sequence[str]) -> str:
    return "".join(f"\n        {line}" for line in lines) + "\n    "


def _literal(value: Any) -> str:
    """An expression for an attribute's value."""
    match value:
        case Enum():
            return f"{_reference(type(value))}[{value.name!r}]"
        case np.dtype():
            return f"oy.as_dtype({dtype_name(value)!r})"
        case np.ndarray():
            return _tensor(np.asarray(value, order="C"))
        case np.number() | np.bool():
            return f"{_tensor(np.array([value]))}[0]"
        case float() if not math.isfinite(value):
            return {"nan": "np.nan", "inf": "np.inf", "-inf": "-np.inf"}[float.__repr__(value)]
        case complex():
            return f"complex({_literal(value.real)}, {_literal(value.imag)})"
        case list():
            return f"[{', '.join(map(_literal, value))}]"
        case tuple():
            return f"({''.join(f'{_literal(each)}, ' for each in value).rstrip()})"
        case Mapping():
            return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
        case _ if hasattr(value, "__qualname__") and hasattr(value, "__module__"):
            return _reference(value)
    if type(value) in (type(None), bool, int, float, str, bytes):
        return repr(value)
    # An object's own repr could be any code at all.
    return repr(f"put the value here: {value!r}")


def _reference(definition: Any) -> str:
    """An expression for a class or function, by its module and name."""
    name = f"{definition.__module__}:{definition.__qualname__}"
    return f"__import__('pkgutil').resolve_name({name!r})"
