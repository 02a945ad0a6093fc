"""From what a caller passes to arrays, and to the device that the call runs on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import holds_numbers
from ..core.errors import DeviceError
from ..core.spec import Layout, layout_of
from ..device.arrays import DeviceArray
from ..device.devices import Device, as_device
from ..device.scope import Scope, default_device
from ..op.inference import name_the_op, with_defaults
from ..op.schema import Attrs, OpSchema
from ..tensor.interop import as_host_array
from ..tensor.literals import PYTHON_LITERALS, literal_converter, natural_array
from .keys import reader_for


class Arguments(NamedTuple):
    """A call's flat tensors, each an ndarray, a DeviceArray, a Spec or None.

    `literals` names those given as numbers or lists, which are welcome on any device. `converters`
    turn the values of later calls into such arrays, by position among the tensors that are present.
    """

    schema: OpSchema
    values: tuple[Any, ...]
    literals: frozenset[str]
    converters: tuple[tuple[int, Callable[[Any], Any]], ...]

    @property
    def resident(self) -> bool:
        """Whether the inputs, and so the results, are DeviceArrays."""
        return DeviceArray in map(type, self.values)

    def layouts(self) -> list[Layout | None]:
        return [None if value is None else layout_of(value) for value in self.values]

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
    named = _by_name(schema, given, attrs)
    values = dict(zip(named, present, strict=True))
    literals = [name for name, x in named.items() if isinstance(x, (*PYTHON_LITERALS, np.generic))]
    # np.float64 is also a Python float, but it has said which dtype it is.
    untyped = [name for name in literals if not isinstance(named[name], np.generic)]
    converters: dict[str, Callable[[Any], Any]] = {}
    try:
        for name, x in values.items():
            if type(x) is np.ndarray and not _is_ready(x):
                converters[name] = partial(as_host_array, name=name)
                values[name] = as_host_array(x, name)
        # Numbers and lists go last, since their dtype may follow from the other tensors.
        for index, name in enumerate(untyped):
            dtype = None
            if schema.literals is not None:
                known = {k: layout_of(x) for k, x in values.items() if k not in untyped[index:]}
                dtype = schema.literals(name, known, with_defaults(schema, attrs))
            dtype = natural_array(values[name], name).dtype if dtype is None else dtype
            converters[name] = literal_converter(name, dtype)
            values[name] = converters[name](values[name])
    except (TypeError, ValueError) as error:
        name_the_op(error, schema.name)
        raise
    by_position = [(k, converters[name]) for k, name in enumerate(values) if name in converters]
    flat = tuple(map(values.get, schema.tensor_names(len(given))))
    return Arguments(schema, flat, frozenset(literals), tuple(by_position))


def _is_ready(array: Any) -> bool:
    return bool(array.dtype.isnative) and holds_numbers(array.dtype)


def _by_name(schema: OpSchema, given: Sequence[Any], attrs: Attrs) -> dict[str, Any]:
    """The tensors that are present, if they are the ones that the op needs."""
    names = schema.tensor_names(len(given))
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
