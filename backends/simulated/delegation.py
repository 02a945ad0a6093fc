"""Kernels that hand their arithmetic to the host's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...registry import Array, Spec, get_op


@dataclass(frozen=True)
class HostOp:
    """One call of an op on the host. It takes the tensors that are present, then the outputs."""

    op: Callable[..., Any]
    present: tuple[bool, ...]
    several_outputs: bool
    attrs: dict[str, Any]

    def __call__(self, *arrays: Array) -> None:
        remaining = iter(arrays)
        tensors = [next(remaining) if present else None for present in self.present]
        out = tuple(remaining) if self.several_outputs else next(remaining)
        self.op(*tensors, **self.attrs, out=out, device="cpu")


def host_kernel(op: str) -> Callable[..., HostOp]:
    """A staged kernel that takes every tensor and attribute of the op."""

    def stage(*tensors: Spec | None, out: Any, **attrs: Any) -> HostOp:
        present = tuple(spec is not None for spec in tensors)
        return HostOp(get_op(op), present, isinstance(out, tuple), attrs)

    return stage
