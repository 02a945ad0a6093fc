"""From an op and the Specs of its arguments to a checked, canonical call."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.dtypes import DType
from ..core.errors import KernelResultError, nearest
from ..core.spec import Array, Layout, Spec
from .schema import REQUIRED, Attrs, Inferred, OpSchema


class Call(NamedTuple):
    """One call without its values.

    `tensors` are flat, with None for each absent optional tensor, and `inputs` holds those that
    are present by name. `result_type` is the type of tuple that holds several outputs, or None.
    """

    schema: OpSchema
    tensors: tuple[Layout | None, ...]
    inputs: dict[str, Layout]
    attrs: Attrs
    outputs: tuple[Spec, ...]
    result_type: Any
    checks: Mapping[str, Callable[[Array], None]]

    @property
    def dtype(self) -> DType:
        """The dtype that picks the kernel. For a list it is that of the first entry."""
        key = self.schema.key
        if key is None:
            return self.outputs[0].dtype
        return self.inputs[f"{key}[0]" if key == self.schema.tensor_list else key].dtype

    @property
    def output_names(self) -> tuple[str, ...]:
        if self.schema.in_place or self.result_type is None:
            return self.schema.in_place or ("out",)
        numbered = tuple(f"out{index}" for index in range(len(self.outputs)))
        return getattr(self.result_type, "_fields", numbered)

    @property
    def changed(self) -> list[int]:
        """The positions among the inputs of the tensors that the op changes in place."""
        return [self.schema.tensors.index(name) for name in self.schema.in_place]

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

    def spread(self, present: Sequence[Any]) -> Sequence[Any]:
        """One value per tensor parameter, from those of the tensors that are present."""
        if len(present) < len(self.tensors):
            values = iter(present)
            present = [None if layout is None else next(values) for layout in self.tensors]
        return self.schema.grouped(present)

    def made_contiguous(self, names: Collection[str] | None = None) -> "Call":
        """The call as a kernel sees it once these inputs, by default all, have been copied."""
        chosen = self.inputs if names is None else names
        strided = [name for name in chosen if not self.inputs[name].contiguous]
        if not strided:
            return self
        inputs = dict(self.inputs)
        for name in strided:
            inputs[name] = Layout(inputs[name].shape, inputs[name].dtype)
        tensors = tuple(map(inputs.get, self.schema.tensor_names(len(self.tensors))))
        return self._replace(tensors=tensors, inputs=inputs)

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
    attrs = {**schema.attrs, **given}
    if len(attrs) > len(schema.attrs):
        name = next(name for name in given if name not in schema.attrs)
        hint = nearest(name, [*schema.attrs, *schema.tensors, "device", "out"])
        raise TypeError(f"{schema.name}: there is no argument {name!r}.{hint}")
    for name, value in attrs.items():
        if value is REQUIRED:
            raise TypeError(f"{schema.name}: the keyword argument {name!r} is required")
    return attrs


def infer(schema: OpSchema, tensors: Sequence[Layout | None], given: Attrs) -> Call:
    """Run the op's body on flat tensors. It raises if an argument is wrong."""
    attrs = with_defaults(schema, given)
    try:
        result = schema.body(*schema.grouped(tensors), **attrs)
    except (TypeError, ValueError) as error:
        name_the_op(error, schema.name)
        raise
    named = zip(schema.tensor_names(len(tensors)), tensors, strict=True)
    inputs, checks = {name: layout for name, layout in named if layout is not None}, {}
    if isinstance(result, Inferred):
        _require_own_names(schema, result)
        attrs.update(result.attrs)
        checks = {name: check for name, check in result.checks.items() if name in inputs}
        result = result.outputs
    result_type = type(result) if isinstance(result, tuple) else None
    outputs = _plain_specs(schema, result if result_type else (result,))
    if schema.in_place and outputs != tuple(inputs[name] for name in schema.in_place):
        names = ", ".join(schema.in_place)
        raise TypeError(f"{schema.name}: the op's body must return the Specs of ({names})")
    return Call(schema, tuple(tensors), inputs, attrs, outputs, result_type, checks)


def _require_own_names(schema: OpSchema, inferred: Inferred) -> None:
    unknown = [name for name in inferred.attrs if name not in schema.attrs]
    unknown += [name for name in inferred.checks if name.partition("[")[0] not in schema.tensors]
    if unknown:
        raise TypeError(f"{schema.name}: Inferred names {unknown[0]!r}, which the op doesn't have")


def _plain_specs(schema: OpSchema, outputs: Sequence[Any]) -> tuple[Spec, ...]:
    """A body may return an input's Layout, whose strides must not pass to the output."""
    specs = [
        spec if type(spec) is Spec else Spec(spec.shape, spec.dtype)
        for spec in outputs
        if isinstance(spec, Spec)
    ]
    if not specs or len(specs) < len(outputs):
        raise TypeError(f"{schema.name}: the op's body must return a Spec or a tuple of Specs")
    return tuple(specs)
