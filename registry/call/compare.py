"""The one comparison of a result with the reference's, for `verify`, the kit and tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.dtypes import DType
from ..core.float_mode import default_float_mode
from ..core.spec import Array, Spec
from ..kernel.kernel import Tolerance
from ..op.catalog import schema_of
from ..op.hooks import error_bounds
from ..op.inference import infer
from ..op.schema import Attrs
from .arguments import read_arguments

_code_values: dict[DType, Callable[[], Array]] = {}


def declare_code_values(dtype: DType, load: Callable[[], Array]) -> None:
    """Promise the values of the 256 codes of a one-byte dtype that NumPy can't convert."""
    _code_values[dtype] = load


@dataclass(frozen=True)
class Element:
    """One wrong element, with both values as text."""

    index: tuple[int, ...]
    actual: str
    expected: str

    def __str__(self) -> str:
        return f"at {list(self.index)}: got {self.actual}, expected {self.expected}"


@dataclass(frozen=True)
class Mismatch:
    """How an output is wrong. It has no elements if the fault is its shape or dtype."""

    output: str
    summary: str
    count: int = 0
    first: Element | None = None
    worst: Element | None = None

    def __str__(self) -> str:
        text = f"{self.output}: {self.summary}."
        if self.worst:
            text += f" The worst is {self.worst}."
        return text if self.first == self.worst else f"{text} The first is {self.first}."


@default_float_mode()
def compare(
    actual: Any,
    expected: Any,
    *,
    bound: Any = None,
    tolerance: Tolerance | None = None,
    output: str = "out",
) -> Mismatch | None:
    """None if two host arrays have the same shape, dtype and bits; any NaN equals any NaN.

    Finite elements may also differ by `bound`, an absolute error that broadcasts to them, or by
    `tolerance`.
    """
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        specs = Spec(actual.shape, actual.dtype), Spec(expected.shape, expected.dtype)
        return Mismatch(output, "got {}, expected {}".format(*specs))
    places = np.flatnonzero((_bits(actual) != _bits(expected)).any(axis=1))
    if places.size == 0:
        return None
    with np.errstate(all="ignore"):
        got, wanted = _numbers(actual, places), _numbers(expected, places)
        error = np.abs(got - wanted)
        excused = _same_nans(got, wanted)
        if bound is not None:
            allowed = np.broadcast_to(bound, expected.shape).reshape(-1)[places]
            excused |= np.isfinite(error) & (error <= allowed)
        if tolerance is not None:
            allowed = tolerance.atol + tolerance.rtol * np.abs(wanted)
            excused |= np.isfinite(error) & (error <= allowed)
    wrong = places[~excused]
    if wrong.size == 0:
        return None
    first, worst = wrong[0], wrong[error[~excused].argmax()]  # argmax takes NaN for the greatest
    summary = f"{wrong.size:,} of {expected.size:,} elements are wrong"
    elements = _element(actual, expected, first), _element(actual, expected, worst)
    return Mismatch(output, summary, wrong.size, *elements)


@default_float_mode()
def compare_call(
    op: Any,
    tensors: Sequence[Any],
    attrs: Attrs,
    actual: Any,
    expected: Any,
    tolerance: Tolerance | None = None,
) -> Mismatch | None:
    """The first wrong output of `op(*tensors, **attrs)`, allowing for the op's error bound.

    The arguments and both results are on the host.
    """
    schema, attrs = schema_of(op), dict(attrs)
    arguments = read_arguments(schema, tensors, attrs)
    call = infer(schema, arguments.layouts(), attrs)
    bounds: Sequence[Any] = [None] * len(call.outputs)
    if error_bound := error_bounds.get(schema.full_name):
        bounds = call.unpack(error_bound(*schema.grouped(arguments.values), **call.attrs))
    outputs = zip(
        call.output_names, call.unpack(actual), call.unpack(expected), bounds, strict=True
    )
    for name, got, wanted, bound in outputs:
        if mismatch := compare(got, wanted, bound=bound, tolerance=tolerance, output=name):
            return mismatch
    return None


def _bits(array: Array) -> Array:
    """One row of unsigned words for each element."""
    word = np.dtype(f"u{np.gcd(array.dtype.itemsize, 8)}")
    flat = np.ascontiguousarray(array).reshape(-1)
    return flat.view(word).reshape(flat.size, array.dtype.itemsize // word.itemsize)


def _numbers(array: Array, places: Any) -> Any:
    values = array.reshape(-1)[places]
    if array.dtype in _code_values:
        return _code_values[array.dtype]()[values.view(np.uint8)].astype(np.float64)
    return values.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _same_nans(got: Array, wanted: Array) -> Any:
    """Where both are NaN. The other half of a complex number must still agree."""
    same = np.isnan(got) & np.isnan(wanted)
    for ours, theirs in ((got.real, wanted.real), (got.imag, wanted.imag)):
        same &= (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return same


def _element(actual: Array, expected: Array, place: int) -> Element:
    index = tuple(map(int, np.unravel_index(place, expected.shape)))
    pair = [array[(*index, None)] for array in (actual, expected)]
    texts = [_text(value) for value in pair]
    if texts[0] == texts[1]:
        texts = [f"{texts[0]} (bytes {value.tobytes().hex()})" for value in pair]
    return Element(index, *texts)


def _text(value: Array) -> str:
    if value.dtype.kind in "biufc" and value.dtype.type.__module__ == "numpy":
        return str(value[0])
    # ml_dtypes prints too few digits to tell neighbours apart.
    with np.errstate(all="ignore"):
        number = _numbers(value, slice(None)).item()
    return str(int(number) if "int" in value.dtype.name else number)
