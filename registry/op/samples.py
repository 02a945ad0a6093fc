"""How an op declares its test cases. The conformance kit reads this table."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.errors import RegistrationError, nearest
from ..core.functions import Function
from .catalog import schema_of

Choices = Mapping[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Sampler:
    """A function that builds an op's tensors, and the choices to build them for."""

    build: Callable[..., Any]
    settings: Choices
    values: Choices
    shapes: tuple[Any, ...] | None
    large: tuple[Any, ...] | None
    budget: int


# By the op's full name and then the function's, so that a definition can replace itself.
samplers: dict[str, dict[str, Sampler]] = {}


def samplers_of(op: Any) -> list[Sampler]:
    """The samplers that have been registered for an op."""
    return list(samplers.get(schema_of(op).full_name, {}).values())


def register_samples(
    op: Any,
    *,
    settings: Mapping[str, Iterable[Any]] | None = None,
    values: Mapping[str, Iterable[Any]] | None = None,
    shapes: Iterable[Any] | None = None,
    large: Iterable[Any] | None = None,
    budget: int = 24,
) -> Callable[[Function], Function]:
    """A decorator for a function `(dtype, rng, **choices)` that builds the tensors of one case.

    The function gets the kernel's dtype, a seeded generator, and the choices that it names, of
    which `shape` is one. It returns the op's tensors, or raises ValueError if the choices make no
    sense together. A choice that is named like one of the op's attributes is also that attribute.

    - `settings` lists the options for attributes, dtypes and optional tensors.
    - `values` lists options that only change the numbers in the tensors.
    - `shapes` and `large` replace the usual shapes, and those that are tried only once or twice.
    - `budget` is how many combinations of settings to try. Each option is tried in any case.

    An option may be a dict that makes several choices at once. List the most telling one first.
    """
    schema = schema_of(op)

    def register(build: Function) -> Function:
        sampler = Sampler(
            build,
            _listed(schema.name, settings or {}),
            _listed(schema.name, values or {}),
            None if shapes is None else _listed(schema.name, {"shapes": shapes})["shapes"],
            None if large is None else tuple(large),
            budget,
        )
        _refuse_unused_choices(schema.name, sampler, schema.attrs)
        by_function = samplers.setdefault(schema.full_name, {})
        by_function[f"{build.__module__}.{build.__qualname__}"] = sampler
        return build

    return register


def _listed(op: str, choices: Mapping[str, Iterable[Any]]) -> Choices:
    listed = {name: tuple(options) for name, options in choices.items()}
    for name, options in listed.items():
        if not options or isinstance(choices[name], str):
            raise RegistrationError(f"{op}: the samples need a list of options for {name!r}")
    return listed


def _refuse_unused_choices(op: str, sampler: Sampler, attrs: Iterable[str]) -> None:
    """A misspelt attribute would otherwise stay at its default in every case."""
    parameters = inspect.signature(sampler.build).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    known = [*attrs, *parameters]
    for name, options in {**sampler.settings, **sampler.values}.items():
        for option in options:
            for choice in option if isinstance(option, Mapping) else (name,):
                if choice not in known:
                    raise RegistrationError(
                        f"{op}: the samples choose {choice!r}, which is neither an attribute nor "
                        f"a parameter of {sampler.build.__name__}.{nearest(choice, known)}"
                    )
