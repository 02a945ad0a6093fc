"""From an op and the Specs of its arguments to a checked, canonical call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.dtypes import DType
from ..core.errors import KernelResultError, nearest
from ..core.spec import Array, Layout, Spec
from .schema import REQUIRED, Attrs, Inferred, OpSchema


@dataclass(frozen=True, eq=False)
class Call:
    """One call without its values. `tensors` has None for each absent optional tensor."""

    schema: OpSchema
    tensors: tuple[Layout | None, ...]
    attrs: Attrs
    outputs: tuple[Spec, ...]
    result_type: Any  # None for a single output, else the type of tuple that holds them
    checks: Mapping[str, Callable[[Array], None]]

    @property
    def inputs(self) -> dict[str, Layout]:
        """The tensors that are present, by name and in order."""
        named = zip(self.schema.tensors, self.tensors, strict=True)
        return {name: layout for name, layout in named if layout is not None}

    @property
    def dtype(self) -> DType:
        """The dtype that picks the kernel."""
        return self.inputs[self.schema.key].dtype

    @property
    def output_names(self) -> tuple[str, ...]:
        if self.result_type is None:
            return ("out",)
        numbered = tuple(f"out{index}" for index in range(len(self.outputs)))
        return getattr(self.result_type, "_fields", numbered)

    def pack(self, outputs: Sequence[Any]) -> Any:
        """The op's result, from one value per output."""
        if self.result_type is None:
            return outputs[0]
        return tuple.__new__(self.result_type, outputs)

    def unpack(self, result: Any) -> tuple[Any, ...]:
        """One value per output, from the op's result."""
        if self.result_type is None:
            return (result,)
        if not isinstance(result, tuple | list) or len(result) != len(self.outputs):
            names = ", ".join(self.output_names)
            raise KernelResultError(f"{self.schema.name}: expected a tuple of ({names})")
        return tuple(result)

    def spread(self, present: Sequence[Any]) -> list[Any]:
        """One value per tensor parameter, from those of the tensors that are present."""
        values = iter(present)
        return [None if layout is None else next(values) for layout in self.tensors]

    def check_values(self, name: str, values: Array) -> None:
        """Run the op's check of one tensor's values."""
        try:
            self.checks[name](values)
        except (TypeError, ValueError) as error:
            name_the_op(error, self.schema.name)
            raise


def name_the_op(error: Exception, name: str) -> None:
    """Make an error's message begin with the op's name."""
    if not str(error).startswith(f"{name}:"):
        error.args = (f"{name}: {error}",)


def with_defaults(schema: OpSchema, given: Attrs) -> dict[str, Any]:
    """Every attribute of the op, as given or at its default."""
    for name in given.keys() - schema.attrs.keys():
        hint = nearest(name, [*schema.attrs, *schema.tensors, "device", "out"])
        raise TypeError(f"{schema.name}: there is no argument {name!r}.{hint}")
    attrs = {**schema.attrs, **given}
    for name, value in attrs.items():
        if value is REQUIRED:
            raise TypeError(f"{schema.name}: the keyword argument {name!r} is required")
    return attrs


def infer(schema: OpSchema, tensors: Sequence[Layout | None], given: Attrs) -> Call:
    """Run the op's body, which raises if an argument is wrong."""
    attrs = with_defaults(schema, given)
    try:
        inferred = schema.body(*tensors, **attrs)
    except (TypeError, ValueError) as error:
        name_the_op(error, schema.name)
        raise
    if not isinstance(inferred, Inferred):
        inferred = Inferred(inferred)
    several = isinstance(inferred.outputs, tuple)
    outputs = inferred.outputs if several else (inferred.outputs,)
    if not outputs or not all(isinstance(output, Spec) for output in outputs):
        raise TypeError(f"{schema.name}: the op's body must return a Spec or a tuple of Specs")
    for name in (inferred.attrs.keys() - attrs.keys()) | (inferred.checks.keys() - schema.tensors):
        raise TypeError(f"{schema.name}: Inferred names {name!r}, which the op doesn't have")
    present = {name for name, spec in zip(schema.tensors, tensors, strict=True) if spec}
    return Call(
        schema,
        tuple(tensors),
        {**attrs, **inferred.attrs},
        tuple(Spec(output.shape, output.dtype) for output in outputs),
        type(inferred.outputs) if several else None,
        {name: check for name, check in inferred.checks.items() if name in present},
    )
