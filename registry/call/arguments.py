"""From what a caller passes to arrays, and to the device that the call runs on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import DeviceError
from ..core.spec import Layout, Spec, layout_of
from ..device.arrays import DeviceArray
from ..device.devices import Device, as_device
from ..device.scope import Scope, default_device
from ..op.inference import name_the_op, with_defaults
from ..op.schema import Attrs, OpSchema
from ..tensor.interop import as_host_array
from ..tensor.literals import PYTHON_LITERALS, literal_array


@dataclass(frozen=True)
class Arguments:
    """One value per tensor parameter: an ndarray, a DeviceArray, a Spec or None.

    `literals` names those given as numbers or lists, which are welcome on any device.
    """

    schema: OpSchema
    values: tuple[Any, ...]
    literals: frozenset[str]

    @property
    def resident(self) -> bool:
        """Whether the inputs, and so the results, are DeviceArrays."""
        return any(isinstance(value, DeviceArray) for value in self.values)

    def layouts(self) -> list[Layout | None]:
        return [None if value is None else layout_of(value) for value in self.values]

    def place(self, requested: Any, scope: Scope) -> Device:
        """The call's device: as requested, else that of its inputs, else the default."""
        device = None if requested is None else as_device(requested)
        named = dict(zip(self.schema.tensors, self.values, strict=True))
        first = next((name for name in named if isinstance(named[name], DeviceArray)), None)
        if first is None:
            return device or default_device(scope)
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


def bind_tensors(
    schema: OpSchema, tensors: Sequence[Any], keywords: Attrs
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """One value per tensor parameter, whether given by position or by name, and the attributes."""
    if len(tensors) > len(schema.tensors):
        raise TypeError(
            f"{schema.name}: takes the tensors ({', '.join(schema.tensors)}) but was given "
            f"{len(tensors)} positional arguments; attributes go by keyword"
        )
    attrs = dict(keywords)
    for name in attrs.keys() & schema.tensors[: len(tensors)]:
        raise TypeError(f"{schema.name}: {name} is given twice")
    values = (*tensors, *[attrs.pop(name, None) for name in schema.tensors[len(tensors) :]])
    for name, value in zip(schema.tensors[: schema.required_tensors], values, strict=False):
        if value is None:
            raise TypeError(f"{schema.name}: the tensor {name} is required")
    return values, attrs


def read_arguments(schema: OpSchema, tensors: Sequence[Any], attrs: Attrs) -> Arguments:
    """Make arrays of the arguments. Numbers and lists go last: their dtype may follow the rest."""
    values = dict(zip(schema.tensors, tensors, strict=True))
    literals = [name for name, value in values.items() if isinstance(value, PYTHON_LITERALS)]
    scalars = [name for name, value in values.items() if isinstance(value, np.generic)]
    # np.float64 is also a Python float, but it has said which dtype it is.
    untyped = [name for name in literals if name not in scalars]
    known: dict[str, Any] = {}
    try:
        for name, value in values.items():
            if value is not None and name not in untyped:
                ready = isinstance(value, DeviceArray | Spec)
                known[name] = value if ready else as_host_array(value, name)
        for name in untyped:
            dtype = None
            if schema.literals is not None:
                specs = {other: Spec(known[other].shape, known[other].dtype) for other in known}
                dtype = schema.literals(name, specs, with_defaults(schema, attrs))
            known[name] = literal_array(values[name], name, dtype)
    except (TypeError, ValueError) as error:
        name_the_op(error, schema.name)
        raise
    return Arguments(schema, tuple(map(known.get, values)), frozenset(literals + scalars))
