"""What an op declares: its tensors, its attributes and the function that infers its outputs."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict, Unpack

from ..core.dtypes import DType
from ..core.errors import RegistrationError
from ..core.spec import Array, Spec
from .names import full_name_of, shortest_name

# An ndarray, a DeviceArray, another library's CPU tensor, a number or a list. Which of them an op
# returns depends on what it is given, so a narrower type would only force casts on callers.
Tensor: TypeAlias = Any
Attrs: TypeAlias = Mapping[str, Any]
LiteralRule: TypeAlias = Callable[[str, Mapping[str, Spec], Attrs], DType | None]

REQUIRED: Any = inspect.Parameter.empty


class Placement(TypedDict, total=False):
    """The keywords that every op takes besides its own."""

    device: Any
    out: Any


class OpOptions(TypedDict, total=False):
    """The keywords that describe an op; see `define_op`."""

    key: str | None
    literals: LiteralRule | None
    in_place: Sequence[str]
    tensor_list: str | None


@dataclass(frozen=True)
class Inferred:
    """What an op's body returns when it has more to say than its outputs' Specs.

    `attrs` holds the canonical value of each attribute that has several spellings. `checks` maps
    a tensor's name to a function that raises ValueError if that tensor's values are wrong.
    """

    outputs: Any
    attrs: Attrs = field(default_factory=dict)
    checks: Mapping[str, Callable[[Array], None]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class OpSchema:
    """An op's name, arguments and inference. `attrs` maps names to defaults, or to REQUIRED.

    `key` is None for an op with no tensor. Inside a call, the entries of a `tensor_list` follow
    the other tensors in one flat sequence.
    """

    full_name: str
    body: Callable[..., Any]
    tensors: tuple[str, ...]
    required_tensors: int
    attrs: Attrs
    key: str | None
    literals: LiteralRule | None
    in_place: tuple[str, ...]
    tensor_list: str | None

    @property
    def name(self) -> str:
        """The shortest name that means this op."""
        return shortest_name(self.full_name)

    def tensor_names(self, count: int) -> tuple[str, ...]:
        """The names of a call's `count` flat tensors. A list's entries are `xs[0]` and so on."""
        if self.tensor_list is None:
            return self.tensors
        entries = range(count - len(self.tensors) + 1)
        return (*self.tensors[:-1], *(f"{self.tensor_list}[{index}]" for index in entries))

    def grouped(self, flat: Sequence[Any]) -> Sequence[Any]:
        """One value for each tensor parameter, from a call's flat tensors."""
        if self.tensor_list is None:
            return flat
        start = len(self.tensors) - 1
        return [*flat[:start], list(flat[start:])]


def read_schema(body: Callable[..., Any], **options: Unpack[OpOptions]) -> OpSchema:
    """The schema that a function's signature and the options of `define_op` spell out."""
    if not hasattr(body, "__name__"):
        raise TypeError(f"define_op takes a function, which gives the op its name, not {body!r}")
    parameters = list(inspect.signature(body).parameters.values())
    tensors = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = [p.name for p in tensors if p.default is REQUIRED]
    _check_parameters(body.__name__, parameters, optional=tensors[len(required) :])
    if tensors and not required:
        raise RegistrationError(f"{body.__name__}: the first tensor can't be optional")
    in_place = options.get("in_place", ())
    schema = OpSchema(
        full_name=full_name_of(body),
        body=body,
        tensors=tuple(p.name for p in tensors),
        required_tensors=len(required),
        attrs={p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY},
        key=options.get("key") or next(iter(required), None),
        literals=options.get("literals"),
        in_place=(in_place,) if isinstance(in_place, str) else tuple(in_place),
        tensor_list=options.get("tensor_list"),
    )
    for option in options.keys() - OpOptions.__annotations__.keys():
        raise TypeError(f"{schema.name}: define_op has no option {option!r}")
    _check_options(schema, required)
    return schema


def _check_parameters(
    name: str, parameters: Sequence[inspect.Parameter], optional: Sequence[inspect.Parameter]
) -> None:
    for p in parameters:
        if p.name in Placement.__annotations__:
            raise RegistrationError(f"{name}: every op takes {p.name}= already; rename yours")
        if p.kind is p.VAR_POSITIONAL:
            raise RegistrationError(
                f"{name}: name each tensor; for *{p.name}, take a list and name it in tensor_list="
            )
    for p in optional:
        if p.default is not None:
            raise RegistrationError(
                f"{name}: {p.name} is positional, so it is a tensor and can only default to "
                "None. If it is an attribute, put it after a * in the signature."
            )


def _check_options(schema: OpSchema, required: list[str]) -> None:
    name, listed = schema.name, schema.tensor_list
    if schema.key not in (None, *required):
        raise RegistrationError(f"{name}: key={schema.key!r} must be one of the tensors {required}")
    if listed is not None and (listed not in required or listed != schema.tensors[-1]):
        raise RegistrationError(f"{name}: tensor_list={listed!r} must be the last tensor")
    single = [tensor for tensor in required if tensor != listed]
    if list(schema.in_place) != [tensor for tensor in single if tensor in schema.in_place]:
        raise RegistrationError(
            f"{name}: in_place must name some of the tensors {single}, in order"
        )
