"""`define_op`: makes an op of a function that checks arguments and infers outputs."""

import inspect
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, Unpack, overload

from ..core.errors import RegistrationError
from ..core.functions import Function
from ..core.origin import has_same_origin, source_of
from ..kernel.backend import all_kernels, changes_table, remove_kernels
from ..op.catalog import schema_of
from ..op.hooks import decompositions, error_bounds, summations
from ..op.names import ops_by_full_name
from ..op.samples import samplers
from ..op.schema import OpOptions, OpSchema, read_schema
from .dispatch import make_caller


@overload
def define_op(body: Function, /) -> Function: ...


@overload
def define_op(**options: Unpack[OpOptions]) -> Callable[[Function], Function]: ...


def define_op(body: Any = None, /, **options: Unpack[OpOptions]) -> Any:
    """Define an op: tensors are positional parameters, and attributes keyword-only ones.

    The body gets a Spec for each tensor, raises ValueError or TypeError if an argument is wrong,
    and returns a Spec, a named tuple of Specs, or an `Inferred`. The op also takes `device=` and
    `out=`. Type checkers see the body's signature, so annotate it as callers use it: tensors and
    results as `Tensor`, and `**_: Unpack[Placement]` at the end.

    - `key` names the tensor whose dtype picks the kernel, by default the first. For an op with no
      tensor, the dtype of its first output does.
    - `literals` is a function `(tensor name, Specs of the others, attributes)` that gives the dtype
      for a tensor passed as a Python number or list, or None to leave that to NumPy.
    - `in_place` names the tensors that the op changes and returns. The body returns their Specs.
    - `tensor_list` names the last tensor parameter, if that takes a list of tensors.
    """
    if body is None:
        return partial(define_op, **options)
    schema = read_schema(body, **options)
    op = update_wrapper(make_caller(schema), body)
    vars(op).update(schema=schema, name=body.__name__, __signature__=_public_signature(body))
    _add_op(schema, op)
    return op


@changes_table
def _add_op(new: OpSchema, op: Callable[..., Any]) -> None:
    """A definition that is run again, in a reloaded module or a notebook cell, replaces itself."""
    name = new.full_name
    if name in ops_by_full_name:
        old = schema_of(ops_by_full_name[name])
        if not has_same_origin(old.body, new.body):
            raise RegistrationError(f"{old.name}: an op of this name is at {source_of(old.body)}")
        # What was written for other parameters can't be called with the new ones.
        if _parameters(old) != _parameters(new):
            remove_op(name)
    ops_by_full_name[name] = op


def _parameters(schema: OpSchema) -> tuple[Any, ...]:
    return schema.tensors, schema.attrs.keys(), schema.in_place, schema.tensor_list


@changes_table
def remove_op(full_name: str) -> None:
    """Withdraw an op, with its kernels and all else that was registered for it."""
    remove_kernels(all_kernels(lambda kernel: kernel.full_op_name == full_name))
    for table in (decompositions, error_bounds, summations, samplers, ops_by_full_name):
        table.pop(full_name, None)


def _public_signature(body: Callable[..., Any]) -> inspect.Signature:
    signature = inspect.signature(body)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
    return signature.replace(parameters=[*own, keyword("device"), keyword("out")])
