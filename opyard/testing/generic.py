"""Cases for an op that declares none, guessed from its signature. The op refuses wrong guesses."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from ..ops.formats import FLOATS
from ..ops.layout import Shape
from ..ops.sampling.shapes import LARGE
from ..ops.sampling.values import VALUE_KINDS, Rng, sample_values
from ..registry import Array, DType
from ..registry.op.samples import Sampler
from ..registry.op.schema import REQUIRED, OpSchema

_GUESSES: dict[Any, tuple[Any, ...]] = {
    bool: (False, True),
    int: (1, 0, 2, -1, 3, 8),
    float: (0.5, 0.0, 0.3, 2.0, -1.5),
}
_OTHER_DTYPES = (None, *map(np.dtype, ("float32", "int32", "int64", "bool")))
_FORMS = ("same", "scalar", "one", "row", "column", "leading", "transposed")
_MODERATE_KINDS = ("ordinary", "positive", "large", "not finite")
# Every axis of these is past the usual tile widths, and no multiple of one.
_PAST_TILES = ((131, 131), (259, 130), (130, 259), (3, 131, 67), (67, 5, 259))
_LIST_LENGTHS = (2, 1, 3, 9)
_SIZES = (300, 70_001)
_KINDS = ("ordinary", *(kind for kind in VALUE_KINDS if kind != "ordinary"), "positive")


def generic_sampler(schema: OpSchema, *, moderate: bool = False) -> Sampler:
    """Each tensor besides the key takes a shape that is related to the key's, or is left out.

    `moderate` values are for a sum, which may overflow in one order of adding and not in another.
    """
    others = [name for name in schema.tensors if name != schema.key]
    optional = schema.tensors[schema.required_tensors :]
    # The kit itself chooses `shape`, and the `dtype` of an op that has no tensor.
    chosen = ("shape",) if schema.tensors else ("shape", "dtype")
    guessed = [name for name in schema.attrs if name not in chosen]
    settings = {name: _attribute_guesses(schema, name) for name in guessed}
    if schema.tensor_list:
        settings["length of the list"] = _LIST_LENGTHS
        settings["form of later entries"] = _FORMS
    for name in others:
        settings[f"form of {name}"] = (*_FORMS, *([None] if name in optional else []))
        settings[f"dtype of {name}"] = _OTHER_DTYPES

    # The two leading names must not be those of any attribute.
    def build(_dtype: DType, _rng: Rng, **choices: Any) -> list[Array | None]:
        def tensor(name: str, form: str | None) -> Array | None:
            if form is None:
                return None
            dtype = choices.get(f"dtype of {name}") or _dtype
            shape = _related(choices["shape"], form)
            return _values(_rng, dtype, shape, choices["kind of values"])

        tensors = [tensor(name, choices.get(f"form of {name}", "same")) for name in schema.tensors]
        if listed := schema.tensor_list:
            later = range(1, choices["length of the list"])
            tensors += [tensor(listed, choices["form of later entries"]) for _ in later]
        return tensors

    if not schema.tensors:
        shapes = None if "shape" in schema.attrs else ((),)
        return Sampler(build, settings, {}, shapes, shapes and (), budget=24)
    values = {"kind of values": _MODERATE_KINDS if moderate else _KINDS}
    return Sampler(build, settings, values, None, (*_PAST_TILES, *LARGE), budget=24)


def _values(rng: Rng, dtype: DType, shape: Shape, kind: str) -> Array:
    """The "positive" kind suits an op whose tensors are scales, counts or indices."""
    if kind in ("large", "not finite"):
        values = sample_values(rng, dtype, shape, "ordinary")
        if dtype in FLOATS and kind == "large":
            values *= dtype.type(8 if dtype == np.float16 else 64)
        elif dtype in FLOATS and values.size:
            values.flat[rng.integers(values.size, size=2)] = np.nan, np.inf
        return values
    if kind != "positive":
        return sample_values(rng, dtype, shape, kind)
    if dtype in FLOATS or dtype.kind in "iu":
        return np.asarray(rng.uniform(0.1, 3, shape)).astype(dtype)
    return sample_values(rng, dtype, shape, "ordinary")


def _related(shape: Shape, form: str) -> Shape:
    """A "transposed" tensor can follow the key in a matrix product."""
    columns = shape[-2] + 4 if len(shape) > 1 and shape[-2] < 300 else 7
    return {
        "same": shape,
        "scalar": (),
        "one": (1,),
        "row": shape[-1:],
        "column": (*shape[:-1], 1),
        "leading": shape[:1],
        "transposed": (*shape[:-2], *shape[-1:], columns),
    }[form]


def _attribute_guesses(schema: OpSchema, name: str) -> tuple[Any, ...]:
    """The default, and then values of its type or of the annotated one."""
    default = schema.attrs[name]
    guesses = [] if default is REQUIRED else [default]
    hint = inspect.signature(schema.body).parameters[name].annotation
    with suppress(NameError, TypeError):  # an annotation that only a type checker can read
        hint = get_type_hints(schema.body).get(name, hint)
    if "dtype" in name:
        guesses += FLOATS
    elif hint not in (REQUIRED, Any) and not isinstance(hint, str):
        guesses += _of_type(schema, hint)
    elif default is REQUIRED or default is None:
        guesses += [*_GUESSES[int], *_GUESSES[float], *_of_type(schema, str)]
    else:
        guesses += _of_type(schema, type(default))
    if not schema.tensors and any(type(guess) is int for guess in guesses):
        guesses += _SIZES  # With no tensor, only an attribute can make a case large.
    return tuple({repr(guess): guess for guess in guesses}.values()) or (None,)


def _of_type(schema: OpSchema, hint: Any) -> list[Any]:
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    if get_origin(hint) in (Union, UnionType):
        return [guess for member in get_args(hint) for guess in _of_type(schema, member)]
    if isinstance(hint, type) and issubclass(hint, Enum):
        return list(hint)
    if hint is str:
        # The words that the body checks a mode against are among its constants or its globals.
        variables = inspect.getclosurevars(schema.body)
        named = [*variables.globals.values(), *variables.nonlocals.values()]
        collections = [each for each in named if isinstance(each, tuple | list | set | dict)]
        return sorted(set(_words([*schema.body.__code__.co_consts, *collections])))
    return list(_GUESSES.get(hint, ()))


def _words(constants: Any) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, tuple | list | set | frozenset | dict):
            yield from _words(constant)
        elif isinstance(constant, str) and constant.replace("-", "_").isidentifier():
            yield constant
