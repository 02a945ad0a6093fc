"""Which elements of a result are wrong, and how to say so."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.dtypes import DType
from ..core.spec import Array, Spec
from ..kernel.kernel import Tolerance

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


def same_bits(first: Array, second: Array) -> bool:
    """Whether two arrays of one shape and dtype hold the same bytes. Neither is copied."""
    word = f"u{math.gcd(first.itemsize, 8)}"
    return np.array_equal(first[..., None].view(word), second[..., None].view(word))


@np.errstate(all="ignore")
def wrong_places(actual: Array, expected: Array, bound: Any, tolerance: Tolerance | None) -> Array:
    """The flat indices of the elements that differ by more than is allowed."""
    places = np.flatnonzero((_bits(actual) != _bits(expected)).any(axis=1))
    if places.size == 0:
        return places
    got, wanted = _numbers(actual, places), _numbers(expected, places)
    error = np.abs(got - wanted)
    excused = _same_nans(got, wanted)
    if bound is not None:
        allowed = np.broadcast_to(bound, expected.shape).reshape(-1)[places]
        excused |= np.isfinite(error) & (error <= allowed)
    if tolerance is not None:
        allowed = tolerance.atol + tolerance.rtol * np.abs(wanted)
        excused |= np.isfinite(error) & (error <= allowed)
    return np.asarray(places[~excused])


@np.errstate(all="ignore")
def mismatch_at(places: Array | None, actual: Array, expected: Array, output: str) -> Mismatch:
    """The record of these wrong elements, or with None, of a wrong shape or dtype."""
    if places is None:
        specs = Spec(actual.shape, actual.dtype), Spec(expected.shape, expected.dtype)
        return Mismatch(output, "got {}, expected {}".format(*specs))
    error = np.abs(_numbers(actual, places) - _numbers(expected, places))
    first, worst = places[0], places[error.argmax()]  # argmax takes NaN for the greatest.
    summary = f"{places.size:,} of {expected.size:,} elements are wrong"
    elements = _element(actual, expected, first), _element(actual, expected, worst)
    return Mismatch(output, summary, places.size, *elements)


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
