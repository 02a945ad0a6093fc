"""One call of an op, with its values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..registry import Array, Kernel, Spec, schema_of
from ..registry.kernel.acceptance import reason_to_decline, show
from ..registry.op.inference import Call, infer
from ..registry.tensor.interop import as_host_array
from .layouts import CONTIGUOUS, LAYOUTS, Arrangement, guarded, laid_out

# A case of more elements than this is there for its size, and is run fewer times.
LARGE_CASE = 1 << 16
# The key in `layouts` that stands for all of the outputs.
OUT = "out"


def parameter_of(name: str) -> str:
    """The op's parameter that holds a tensor: `xs` for the list entry `xs[0]`."""
    return name.partition("[")[0]


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """The tensors that are present and the attributes that are given, by name.

    Attributes:
        tensors: The entries of a tensor list are named `xs[0]`, `xs[1]` and so on, and may be
            given as a list under `xs`.
        layouts: For each tensor that is not "contiguous", a name such as "transposed", or strides
            in bytes. The key "out" is for the outputs.
        aliases: For each tensor that is the very same array as another, the other's name.
        on_stream: Whether it runs on a new stream, while the default one is busy.
        alongside: A call that is made just before and just after this one, with no wait between.
        tile: A smaller case that this one repeats along an axis. It only makes checking quicker.
    """

    op: str
    tensors: Mapping[str, Any]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    layouts: Mapping[str, Arrangement] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    on_stream: bool = False
    alongside: "Case | None" = None
    tile: "Case | None" = None

    def __post_init__(self) -> None:
        schema = schema_of(self.op)
        object.__setattr__(self, "op", schema.name)
        if schema.tensor_list and schema.tensor_list in self.tensors:
            object.__setattr__(self, "tensors", _flattened(self.tensors, schema.tensor_list))
        names = self._names()
        for name in {*self.tensors, *self.layouts} - {*names, OUT}:
            raise TypeError(f"{schema.name}: there is no tensor {name!r}")
        for layout in set(self.layouts.values()) - set(LAYOUTS):
            if not isinstance(layout, tuple):
                raise ValueError(f"There is no layout {layout!r}; there are {', '.join(LAYOUTS)}")
        present = {name: self._stored(name) for name in names if name in self.tensors}
        aliases = {new: old for new, old in self.aliases.items() if {new, old} <= present.keys()}
        present.update({new: present[old] for new, old in aliases.items()})
        object.__setattr__(self, "tensors", present)
        object.__setattr__(self, "aliases", aliases)

    def __reduce__(self) -> tuple[Any, ...]:
        given = self.tensors, self.attrs, self.layouts, self.aliases, self.on_stream, self.alongside
        return Case, (self.op, *given)

    def _names(self) -> tuple[str, ...]:
        """The names of the call's tensors, absent ones included."""
        schema = schema_of(self.op)
        entries = sum(parameter_of(name) == schema.tensor_list for name in self.tensors)
        return schema.tensor_names(len(schema.tensors) - 1 + entries)

    def _stored(self, name: str) -> Array:
        values = as_host_array(self.tensors[name], name)
        layout = self.layout_of(name)
        if layout == "broadcast" and values.ndim:
            values = np.broadcast_to(values[:1], values.shape)
        elif isinstance(layout, tuple) and len(layout) == values.ndim:
            shown = guarded(values, 0, layout).array  # Its elements may overlap.
            shown[...] = values
            values = shown
        return np.asarray(values, order="C")

    def layout_of(self, name: str) -> Arrangement:
        return self.layouts.get(name, CONTIGUOUS)

    @cached_property
    def call(self) -> Call:
        """What the op infers. Raises TypeError or ValueError if the op refuses the case."""
        schema = schema_of(self.op)
        given = set(map(parameter_of, self.tensors))
        for name in set(schema.tensors[: schema.required_tensors]) - given:
            raise TypeError(f"{self.op}: the tensor {name} is required")
        layouts = {name: laid_out(x, self.layout_of(name)) for name, x in self.tensors.items()}
        call = infer(schema, [layouts.get(name) for name in self._names()], self.attrs)
        for name in call.checks:
            call.check_values(name, self.tensors[name])
        return call

    @property
    def key(self) -> str | None:
        """The name of the tensor whose dtype picks the kernel, if the op takes tensors."""
        parameter = self.call.schema.key
        return next((name for name in self.tensors if parameter_of(name) == parameter), None)

    @property
    def size(self) -> int:
        """The number of elements in the largest input or output."""
        return max(x.size for x in (*self.call.inputs.values(), *self.call.outputs))

    def objection(self, kernel: Kernel) -> str | None:
        """Why the op refuses the case or this kernel declines it; None if the kernel would run."""
        try:
            call = self.call
        except (TypeError, ValueError) as error:
            return str(error)
        if call.dtype != kernel.dtype:
            return f"the case is not of the kernel's dtype: {self}"
        return reason_to_decline(kernel, call)

    def __repr__(self) -> str:
        tensors = [
            f"{name}: {Spec(x.shape, x.dtype)} {self.layouts.get(name, '')}".rstrip()
            for name, x in self.tensors.items()
        ]
        attrs = [f"{name}={show(value)}" for name, value in self.attrs.items()]
        out = [f"out: {self.layouts[OUT]}"] if OUT in self.layouts else []
        text = f"{self.op}({', '.join([*tensors, *attrs, *out])})"
        remarks = [f"where {new} is {old}" for new, old in self.aliases.items()]
        if self.on_stream:
            remarks.append("on a stream other than the default one")
        if self.alongside:
            remarks.append(f"between two calls of {self.alongside}")
        return ", ".join([text, *remarks])


def _flattened(tensors: Mapping[str, Any], listed: str) -> dict[str, Any]:
    entries = {f"{listed}[{index}]": entry for index, entry in enumerate(tensors[listed])}
    return {name: tensor for name, tensor in tensors.items() if name != listed} | entries
