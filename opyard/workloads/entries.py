"""A distinct call, and how often it is made."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..registry import CallRecord, Layout, schema_of
from ..registry.kernel.acceptance import show
from ..registry.op.inference import Call, infer
from ..registry.op.schema import Attrs


@dataclass(frozen=True, repr=False)
class Entry:
    """A call without values, and its count.

    A `view_copy` is no call of the model's own: the registry made it, to read or write a view for
    a runtime that takes none.
    """

    call: Call
    count: int
    view_copy: bool = False

    def __repr__(self) -> str:
        return f"{self.count} x {self.call.schema.name}({arguments_of(self.call)})"


def make_call(op: Any, tensors: Mapping[str, Layout], attrs: Attrs) -> Call:
    """The call with these tensors, by name. Raises TypeError or ValueError if the op refuses it."""
    schema = schema_of(op)
    listed = sum(name.partition("[")[0] == schema.tensor_list for name in tensors)
    names = schema.tensor_names(len(schema.tensors) - 1 + max(listed, 1))
    for name in tensors.keys() - set(names):
        raise TypeError(f"{schema.name}: there is no tensor {name!r}")
    for name in names if schema.tensor_list else names[: schema.required_tensors]:
        if name not in tensors:
            raise TypeError(f"{schema.name}: the tensor {name} is required")
    return infer(schema, [tensors.get(name) for name in names], attrs)


def call_of(record: CallRecord) -> Call:
    """The call that a trace's record describes."""
    layouts = [Layout(x.shape, x.dtype, getattr(x, "strides", None)) for x in record.inputs]
    return make_call(record.op, dict(zip(record.input_names, layouts, strict=True)), record.attrs)


def identity(op: str, tensors: Iterable[tuple[str, Any]], attrs: Attrs) -> Hashable:
    """What two calls share if they are the same call. Layouts alone compare without strides."""
    return op, *((name, x, x.strides) for name, x in tensors), repr(attrs)


def merged(entries: Iterable[Entry]) -> list[Entry]:
    """One entry for each distinct call, in the order in which they first come."""
    found: dict[Hashable, Entry] = {}
    for entry in entries:
        call = entry.call
        key = identity(call.schema.full_name, call.inputs.items(), call.attrs), entry.view_copy
        found[key] = replace(entry, count=entry.count + (found[key].count if key in found else 0))
    return list(found.values())


def arguments_of(call: Call) -> str:
    """The tensors, with their strides if they are views, and the attributes that are set."""
    tensors = [
        f"{name}: {x}" if x.contiguous else f"{name}: {x} strides {list(x.strides)}"
        for name, x in call.inputs.items()
    ]
    defaults = call.schema.attrs
    shown = {name: show(value) for name, value in call.attrs.items()}
    attrs = [f"{name}={text}" for name, text in shown.items() if text != show(defaults[name])]
    return ", ".join([*tensors, *attrs])
