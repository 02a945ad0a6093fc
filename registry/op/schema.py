"""What an op declares, and the catalog of ops."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict

from ..core.dtypes import DType
from ..core.errors import RegistrationError, UnknownOpError, nearest
from ..core.spec import Array, Spec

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
    """An op's name, arguments and inference. `attrs` maps names to defaults, or to REQUIRED."""

    name: str
    body: Callable[..., Any]
    tensors: tuple[str, ...]
    required_tensors: int
    attrs: Attrs
    key: str
    literals: LiteralRule | None


def read_schema(
    body: Callable[..., Any], key: str | None, literals: LiteralRule | None
) -> OpSchema:
    """The schema that a function's signature spells out."""
    if not hasattr(body, "__name__"):
        raise TypeError(f"define_op takes a function, which gives the op its name, not {body!r}")
    name = body.__name__
    parameters = inspect.signature(body).parameters.values()
    tensors = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = [p.name for p in tensors if p.default is REQUIRED]
    for p in parameters:
        if p.name in Placement.__annotations__:
            raise RegistrationError(f"{name}: every op takes {p.name}= already; rename yours")
        if p.kind is p.VAR_POSITIONAL:
            raise RegistrationError(f"{name}: name each tensor; *{p.name} is not supported")
    for p in tensors[len(required) :]:
        if p.default is not None:
            raise RegistrationError(
                f"{name}: {p.name} is positional, so it is a tensor and can only default to "
                "None. If it is an attribute, put it after a * in the signature."
            )
    if not required:
        raise RegistrationError(f"{name}: an op needs at least one required tensor")
    if key is not None and key not in required:
        raise RegistrationError(f"{name}: key={key!r} must be one of the tensors {required}")
    attrs = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    names = tuple(p.name for p in tensors)
    return OpSchema(name, body, names, len(required), attrs, key or names[0], literals)


catalog: dict[str, Callable[..., Any]] = {}
_loaders: list[Callable[[], object]] = []


def declare_ops(load: Callable[[], object]) -> None:
    """Promise ops that `load` will define. It is called whenever ops are looked up by name."""
    _loaders.append(load)


def _load_declared_ops() -> None:
    for load in _loaders:
        load()


def get_op(op: Any) -> Callable[..., Any]:
    """The op with this name; an op is returned as it is."""
    if isinstance(getattr(op, "schema", None), OpSchema):
        found: Callable[..., Any] = op
        return found
    if not isinstance(op, str):
        raise TypeError(f"{op!r} is neither an op made by define_op nor the name of one")
    _load_declared_ops()
    if op not in catalog:
        raise UnknownOpError(f"There is no op {op!r}.{nearest(op, catalog)}")
    return catalog[op]


def schema_of(op: Any) -> OpSchema:
    """The schema of an op, given as the op or by name."""
    schema: OpSchema = vars(get_op(op))["schema"]
    return schema


def op_names() -> list[str]:
    """The names of all defined ops, sorted."""
    _load_declared_ops()
    return sorted(catalog)
