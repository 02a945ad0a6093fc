"""From what a caller passes to arrays, and to the device that the call runs on."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import DType, as_dtype, holds_numbers
from ..core.errors import DeviceError
from ..core.spec import Layout, Spec, layout_of
from ..device.arrays import DeviceArray
from ..device.devices import Device, as_device
from ..device.scope import Scope, default_device
from ..op.inference import name_the_op, with_defaults
from ..op.schema import Attrs, OpSchema
from ..tensor.interop import as_host_array
from ..tensor.literals import PYTHON_LITERALS, literal_converter, natural_array
from .keys import reader_for

_LITERALS = (*PYTHON_LITERALS, np.generic)


class Arguments(NamedTuple):
    """A call's flat tensors, each an ndarray, a DeviceArray, a Spec or None.

    `literals` names those given as numbers or lists, which are welcome on any device. `converters`
    turn the values of later calls into such arrays, by position among the tensors that are present.
    The call is `resident` if it has a DeviceArray, and `abstract` if it has a Spec.
    """

    schema: OpSchema
    values: tuple[Any, ...]
    literals: Collection[str]
    converters: Sequence[tuple[int, Callable[[Any], Any]]]
    resident: bool
    abstract: bool

    def layouts(self) -> list[Layout | None]:
        return [None if x is None else layout_of(x) for x in self.values]

    def place(self, requested: Any, scope: Scope) -> Device:
        """The call's device: as requested, else that of its inputs, else the default."""
        device = None if requested is None else as_device(requested)
        if not self.resident:
            return device or default_device(scope)
        named = dict(zip(self.schema.tensor_names(len(self.values)), self.values, strict=True))
        first = next(name for name in named if isinstance(named[name], DeviceArray))
        home: Device = named[first].device
        problem = f"device={str(device)!r}" if device not in (None, home) else None
        for name, value in named.items():
            if isinstance(value, DeviceArray) and value.device != home:
                problem = f"{name} is on {value.device}"
            elif isinstance(value, np.ndarray) and name not in self.literals:
                problem = f"{name} is a host array"
        if problem:
            raise DeviceError(
                f"{self.schema.name}: {first} is on {home}, but {problem}. "
                "Bring them together with oy.to_device or oy.to_host."
            )
        return home


def bind_tensors(schema: OpSchema, tensors: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The flat tensors, whether given by position or by name. Those named leave `keywords`."""
    for name in schema.tensors[len(tensors) :]:
        if not keywords and len(tensors) >= schema.required_tensors:
            break
        tensors += (keywords.pop(name, None),)
    if schema.tensor_list is None:
        return tensors
    _require_few_enough(schema, tensors)
    listed = tensors[-1]
    if not isinstance(listed, list | tuple):
        raise TypeError(
            f"{schema.name}: {schema.tensor_list} must be a list of tensors, "
            f"not {type(listed).__name__}"
        )
    if not listed:
        raise ValueError(f"{schema.name}: {schema.tensor_list} must hold at least one tensor")
    return (*tensors[:-1], *listed)


def _require_few_enough(schema: OpSchema, tensors: Sequence[Any]) -> None:
    if len(tensors) > len(schema.tensors):
        raise TypeError(
            f"{schema.name}: takes the tensors ({', '.join(schema.tensors)}) but was given "
            f"{len(tensors)} positional arguments; attributes go by keyword"
        )


def read_tensor(schema: OpSchema, tensors: Sequence[Any], position: int) -> Any:
    """One of a call's flat tensors as its reader gives it, with errors that name it."""
    if schema.tensor_list is None:
        _require_few_enough(schema, tensors)
    value, name = tensors[position], schema.tensor_names(len(tensors))[position]
    try:
        return reader_for(type(value))(value, name)[0]
    except (TypeError, ValueError) as error:
        name_the_op(error, schema.name)
        raise


def read_arguments(schema: OpSchema, tensors: Sequence[Any], keywords: dict[str, Any]) -> Arguments:
    """Bind and read a call that is not going to be run. Only attributes stay in `keywords`."""
    given = bind_tensors(schema, tuple(tensors), keywords)
    present = [read_tensor(schema, given, k) for k, value in enumerate(given) if value is not None]
    return check_arguments(schema, given, present, keywords)


def check_arguments(
    schema: OpSchema, given: Sequence[Any], present: Sequence[Any], attrs: Attrs
) -> Arguments:
    """Check the flat tensors as `given`, and make arrays of those `present`, as they were read."""
    names = schema.tensor_names(len(given))
    named = _by_name(schema, names, given, attrs)
    values = dict(zip(named, present, strict=True))
    converters: list[tuple[int, Callable[[Any], Any]]] = []
    literals, untyped, resident, abstract = [], [], False, False
    try:
        for position, (name, x) in enumerate(values.items()):
            if type(x) is DeviceArray:
                resident = True
            elif isinstance(x, Spec):
                abstract = True
            elif isinstance(named[name], _LITERALS):
                literals.append(name)
                # np.float64 is also a Python float, but it has said which dtype it is.
                untyped += [] if isinstance(named[name], np.generic) else [(position, name)]
            elif not (x.dtype.isnative and holds_numbers(x.dtype)):
                converters.append((position, partial(as_host_array, name=name)))
                values[name] = as_host_array(x, name)
        # Numbers and lists go last, since their dtype may follow from the other tensors.
        unknown = {name: values.pop(name) for _, name in untyped}
        for position, name in untyped:
            convert = literal_converter(name, _literal_dtype(schema, name, unknown, values, attrs))
            converters.append((position, convert))
            values[name] = convert(unknown[name])
    except (TypeError, ValueError) as error:
        name_the_op(error, schema.name)
        raise
    return Arguments(schema, (*map(values.get, names),), literals, converters, resident, abstract)


def _literal_dtype(
    schema: OpSchema, name: str, literals: Attrs, arrays: Attrs, attrs: Attrs
) -> DType:
    """The dtype that the op's rule gives a number or a list, else the one that NumPy does."""
    dtype = None
    if schema.literals is not None:
        known = {other: layout_of(x) for other, x in arrays.items()}
        dtype = schema.literals(name, known, with_defaults(schema, attrs))
    return natural_array(literals[name], name).dtype if dtype is None else as_dtype(dtype)


def _by_name(
    schema: OpSchema, names: Sequence[str], given: Sequence[Any], attrs: Attrs
) -> dict[str, Any]:
    """The tensors that are present, if they are the ones that the op needs."""
    if schema.tensor_list is None:
        _require_few_enough(schema, given)
    named = {name: value for name, value in zip(names, given, strict=False) if value is not None}
    for name in attrs:
        if name in schema.tensors:
            raise TypeError(f"{schema.name}: {name} is given twice")
    for name in names if schema.tensor_list else names[: schema.required_tensors]:
        if name not in named:
            raise TypeError(f"{schema.name}: the tensor {name} is required")
    return named
