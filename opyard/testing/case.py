"""One call of an op, with its values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..registry import Array, Kernel, Spec
from ..registry.kernel.acceptance import reason_to_decline, show
from ..registry.op.catalog import schema_of
from ..registry.op.inference import Call, infer
from ..registry.tensor.interop import as_host_array
from .layouts import CONTIGUOUS, LAYOUTS, laid_out

# A case of more elements than this is there for its size, and is run fewer times.
LARGE_CASE = 1 << 16


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """The tensors that are present and the attributes that are given, by name.

    `layouts` names the tensors that a back end on host memory gets in another layout than
    "contiguous", such as "transposed".
    """

    op: str
    tensors: Mapping[str, Array]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    layouts: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        schema = schema_of(self.op)
        for name in {*self.tensors, *self.layouts} - set(schema.tensors):
            raise TypeError(f"{schema.name}: there is no tensor {name!r}")
        for layout in set(self.layouts.values()) - set(LAYOUTS):
            raise ValueError(f"There is no layout {layout!r}; there are {', '.join(LAYOUTS)}")
        present = [name for name in schema.tensors if name in self.tensors]
        object.__setattr__(self, "op", schema.name)
        object.__setattr__(self, "tensors", {name: self._stored(name) for name in present})

    def _stored(self, name: str) -> Array:
        values = as_host_array(self.tensors[name], name)
        if self.layout_of(name) == "broadcast" and values.ndim:
            values = np.broadcast_to(values[:1], values.shape)
        return np.asarray(values, order="C")

    def layout_of(self, name: str) -> str:
        return self.layouts.get(name, CONTIGUOUS)

    @cached_property
    def call(self) -> Call:
        """What the op infers. Raises TypeError or ValueError if the op refuses the case."""
        schema = schema_of(self.op)
        for name in set(schema.tensors[: schema.required_tensors]) - set(self.tensors):
            raise TypeError(f"{self.op}: the tensor {name} is required")
        layouts = {name: laid_out(x, self.layout_of(name)) for name, x in self.tensors.items()}
        call = infer(schema, [layouts.get(name) for name in schema.tensors], self.attrs)
        for name in call.checks:
            call.check_values(name, self.tensors[name])
        return call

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
        return f"{self.op}({', '.join([*tensors, *attrs])})"
