"""From a row of options to a case that one kernel takes."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..ops.sampling.shapes import LARGE, SHAPES
from ..ops.sampling.values import Rng
from ..registry import Kernel, schema_of
from ..registry.kernel.acceptance import show
from ..registry.op.samples import Sampler
from ..registry.op.schema import REQUIRED
from .case import Case, parameter_of
from .covering import Row
from .faults import UncheckableError
from .trial import reference_outputs

SHAPE = "shape"
_LONGEST_RANGE_TRIED_WHOLE = 16
# A guess, or an attribute that the kernel forces, may make an output far larger than was meant.
_LARGEST_CASE = 1 << 23


class Builder:
    """A sampler's options, joined by the attribute values that the kernel's limits name.

    If the options are only `guessed`, a case must also be one that the reference can run.
    """

    def __init__(self, kernel: Kernel, sampler: Sampler, rng: Rng, *, guessed: bool) -> None:
        self.guessed = guessed
        self.kernel, self.schema = kernel, schema_of(kernel.op)
        self.build, self.rng = sampler.build, rng
        self.limits = {
            name: _values_within(allowed)
            for name, allowed in kernel.limits.items()
            if name in self.schema.attrs
        }
        unlimited = {
            name: options for name, options in sampler.settings.items() if name not in self.limits
        }
        self.settings = {**unlimited, **self.limits}
        self.values = {
            name: options for name, options in sampler.values.items() if name not in self.limits
        }
        self.shapes = SHAPES if sampler.shapes is None else sampler.shapes
        self.large = LARGE if sampler.large is None else sampler.large
        self.factors = {**self.settings, **self.values, SHAPE: (*self.shapes, *self.large)}
        self.parameters = list(inspect.signature(self.build).parameters.values())
        self.first_objection: str | None = None

    def __call__(self, row: Row) -> Case | None:
        """The row's case or, if the kernel won't take that, the part of it that it implements."""
        chosen: dict[str, Any] = {}
        for factor, options in self.factors.items():
            option = options[row[factor]]
            chosen.update(option if isinstance(option, Mapping) else {factor: option})
        if case := self._accepted(chosen):
            return case
        ignored = self.schema.attrs.keys() - self.kernel.signature.attrs
        trimmed = {name: value for name, value in chosen.items() if name not in ignored}
        trimmed.update({name: options[row[name]] for name, options in self.limits.items()})
        same = all(trimmed.get(name) is value for name, value in chosen.items())
        return None if same else self._accepted(trimmed)

    def _accepted(self, chosen: Mapping[str, Any]) -> Case | None:
        try:
            tensors, derived = self._built(chosen)
        except ValueError as error:
            self.first_objection = self.first_objection or str(error)
            return None
        attrs = {name: value for name, value in chosen.items() if name in self.schema.attrs}
        if self.schema.key is None and "dtype" in self.schema.attrs:
            attrs.setdefault("dtype", self.kernel.dtype)
        case = Case(self.kernel.op, tensors, {**attrs, **derived})
        objection = case.objection(self.kernel)
        if objection is None and case.size > max(_LARGEST_CASE, _largest_input(case)):
            objection = f"the result of {case} is too large"
        objection = objection or (_unanswered(case) if self.guessed else None)
        self.first_objection = self.first_objection or objection
        return None if objection else case

    def _built(self, chosen: Mapping[str, Any]) -> tuple[dict[str, Any], Mapping[str, Any]]:
        """The sampler's tensors, and the attributes that it has worked out."""
        defaults = {
            name: value for name, value in self.schema.attrs.items() if value is not REQUIRED
        }
        named = {parameter.name for parameter in self.parameters[2:]}
        takes_all = self.parameters[-1].kind is inspect.Parameter.VAR_KEYWORD
        positional = {parameter.name for parameter in self.parameters[:2]}
        choices = {
            name: value
            for name, value in {**defaults, **chosen}.items()
            if name in named or (takes_all and name not in positional)
        }
        with np.errstate(all="ignore"):
            built = self.build(self.kernel.dtype, self.rng, **choices)
        listed = (
            list(built) if isinstance(built, list | tuple) else [] if built is None else [built]
        )
        derived = listed.pop() if listed and isinstance(listed[-1], Mapping) else {}
        if self.schema.tensor_list and listed and isinstance(listed[-1], list | tuple):
            listed += listed.pop()
        names = self.schema.tensor_names(len(listed))
        if len(listed) > len(names):
            raise TypeError(f"{self.build.__name__} returned more tensors than the op takes")
        tensors = {
            name: tensor
            for name, tensor in zip(names, listed, strict=False)
            if tensor is not None and parameter_of(name) in self.kernel.signature.tensors
        }
        return tensors, derived


def _largest_input(case: Case) -> int:
    return max((spec.size for spec in case.call.inputs.values()), default=0)


def _unanswered(case: Case) -> str | None:
    try:
        reference_outputs(case)
    except UncheckableError as reason:
        return str(reason)
    return None


def _values_within(allowed: Collection[Any]) -> tuple[Any, ...]:
    """All the values of a limit; of a long range, its ends and some between."""
    if not isinstance(allowed, range):
        return tuple(sorted(allowed, key=show))
    last = (allowed[-1] - allowed.start) // allowed.step if allowed else -1
    if last < _LONGEST_RANGE_TRIED_WHOLE:
        return tuple(allowed)
    places = (7, 0, 1, 2, 4, 15, 31, 32, 127, 128, last // 2, last - 1, last)
    return tuple(dict.fromkeys(allowed[place] for place in places if place <= last))
