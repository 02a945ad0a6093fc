"""The record of one kernel, read from its function and the options it is registered with."""

import inspect
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict, Unpack

from ..core.dtypes import DType, as_dtype, dtype_name
from ..core.errors import RegistrationError, nearest
from ..core.origin import source_of
from ..core.spec import Spec
from ..op.catalog import schema_of
from ..op.names import shortest_name
from ..op.schema import OpSchema, Tensor
from .numerics import Numerics
from .signature import KernelSignature, read_signature, read_supports

# The op's full name, the back end, the dtype and the variant.
KernelKey: TypeAlias = tuple[str, str, DType, str | None]


@dataclass(frozen=True)
class Tolerance:
    """How far a kernel may be from the reference: `atol + rtol * abs(reference)`."""

    rtol: float = 0.0
    atol: float = 0.0


class KernelOptions(TypedDict, total=False):
    """The keywords that describe a kernel; see `register_kernel`."""

    limits: Mapping[str, Collection[Any]]
    supports: Callable[..., str | None] | None
    staged: bool
    views: bool
    variant: str | None
    priority: int
    numerics: Numerics | None
    tolerance: Tolerance | None
    expected_failure: str | None


_VARIANT_NAME = re.compile(r"[\w.-]+", re.ASCII)
_OPTION_TYPES: dict[str, type] = {
    "limits": Mapping,
    "numerics": Numerics,
    "tolerance": Tolerance,
    "variant": str,
}


@dataclass(frozen=True, eq=False, repr=False)
class Kernel:
    """A function that computes one op on one back end, for one dtype."""

    full_op_name: str
    backend: str
    dtype: DType
    function: Callable[..., Any]
    signature: KernelSignature
    limits: Mapping[str, Collection[Any]] = field(default_factory=dict)
    supports: Callable[..., str | None] | None = None
    staged: bool = False
    views: bool = False
    variant: str | None = None
    priority: int = 0
    numerics: Numerics | None = None
    tolerance: Tolerance | None = None
    expected_failure: str | None = None
    # Kernels are numbered as they are made, to order variants of equal priority.
    number: int = field(default_factory=itertools.count().__next__)

    @property
    def op(self) -> str:
        """The shortest name that means the kernel's op."""
        return shortest_name(self.full_op_name)

    @property
    def key(self) -> KernelKey:
        return self.full_op_name, self.backend, self.dtype, self.variant

    @property
    def label(self) -> str:
        """The back end's name, followed by the variant's if there is one."""
        return self.backend if self.variant is None else f"{self.backend}/{self.variant}"

    @property
    def source(self) -> str:
        """The file and line of the function."""
        return source_of(self.function)

    def __repr__(self) -> str:
        return f"Kernel({self.op}, {self.label}, {dtype_name(self.dtype)})"


def make_kernels(
    op: Any, backend: str, dtypes: Any, function: Any, **options: Unpack[KernelOptions]
) -> list[Kernel]:
    """One record per dtype. Anything misspelt fails here."""
    schema = schema_of(op)
    for name in options.keys() - KernelOptions.__annotations__.keys():
        hint = nearest(name, KernelOptions.__annotations__)
        raise TypeError(f"{schema.name}: a kernel has no option {name!r}.{hint}")
    if not callable(function):
        raise TypeError(f"{schema.name}: the kernel must be a function, not {function!r}")
    signature = read_signature(schema, function)
    if (supports := options.get("supports")) is not None:
        read_supports(schema, supports)
    for name, kind in _OPTION_TYPES.items():
        if not isinstance(value := options.get(name), kind | None):
            raise TypeError(f"{schema.name}: {name} must be a {kind.__name__}, not {value!r}")
    if type(priority := options.get("priority", 0)) is not int:
        raise TypeError(f"{schema.name}: priority must be an integer, not {priority!r}")
    if (variant := options.get("variant")) is not None and not _VARIANT_NAME.fullmatch(variant):
        raise RegistrationError(
            f"{schema.name}: {variant!r} can't name a variant: use letters, digits, _, - and ."
        )
    limits = options.get("limits") or {}
    options["limits"] = {
        name: _read_limit(schema, signature, name, limits[name]) for name in limits
    }
    keys = dict.fromkeys(map(as_dtype, _listed(dtypes)))
    if not keys:
        raise RegistrationError(f"{schema.name}: a kernel needs at least one dtype")
    name = schema.full_name
    return [Kernel(name, backend, dtype, function, signature, **options) for dtype in keys]


def _listed(values: Any) -> tuple[Any, ...]:
    several = isinstance(values, Iterable) and not isinstance(values, str | type)
    return tuple(values) if several else (values,)


def _read_limit(
    schema: OpSchema, signature: KernelSignature, name: str, allowed: Any
) -> Collection[Any]:
    if name in schema.attrs:
        if name not in signature.attrs:
            raise RegistrationError(
                f"{schema.name}: limits names {name!r}, but the kernel has no such parameter, "
                "so it would ignore the value"
            )
        return allowed if isinstance(allowed, range) else _listed(allowed)
    tensors = [*schema.tensors, "out"]
    outputs = _annotated_outputs(schema)
    try:
        if outputs is None or name in tensors or name in outputs:
            return tuple(map(as_dtype, _listed(allowed)))
    except TypeError:
        if name in (*tensors, *(outputs or ())):
            raise
    hint = nearest(name, [*schema.attrs, *tensors, *(outputs or ())])
    raise RegistrationError(
        f"{schema.name}: limits names {name!r}, which is no attribute, tensor or output.{hint}"
    )


def _annotated_outputs(schema: OpSchema) -> tuple[str, ...] | None:
    """The outputs' names; None if the op doesn't annotate them, and only a call will show them."""
    try:
        result = inspect.signature(schema.body, eval_str=True).return_annotation
    except NameError:
        return None
    return ("out",) if result in (Tensor, Spec) else getattr(result, "_fields", None)
