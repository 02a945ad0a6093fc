"""`define_op`: makes an op of a function that checks arguments and infers outputs."""

import inspect
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, overload

from ..core.errors import RegistrationError
from ..core.functions import Function
from ..core.origin import has_same_origin, source_of
from ..kernel import table
from ..op.hooks import decompositions, error_bounds
from ..op.samples import samplers
from ..op.schema import LiteralRule, OpSchema, catalog, read_schema, schema_of
from .dispatch import make_caller


@overload
def define_op(body: Function, /) -> Function: ...


@overload
def define_op(
    *, key: str | None = None, literals: LiteralRule | None = None
) -> Callable[[Function], Function]: ...


def define_op(
    body: Any = None, /, *, key: str | None = None, literals: LiteralRule | None = None
) -> Any:
    """Define an op: tensors are positional parameters, and attributes keyword-only ones.

    The body gets a Spec for each tensor, raises ValueError or TypeError if an argument is wrong,
    and returns a Spec, a named tuple of Specs, or an `Inferred`. The op also takes `device=` and
    `out=`. Type checkers see the body's signature, so annotate it as callers use it: tensors and
    results as `Tensor`, and `**_: Unpack[Placement]` at the end.

    `key` names the tensor whose dtype picks the kernel, by default the first. `literals` is a
    function `(tensor name, Specs of the others, attributes)` that gives the dtype for a tensor
    passed as a Python number or list, or None to leave that to NumPy.
    """
    if body is None:
        return partial(_define, key=key, literals=literals)
    return _define(body, key, literals)


def _define(body: Callable[..., Any], key: str | None, literals: LiteralRule | None) -> Any:
    schema = read_schema(body, key, literals)
    with table.changing():
        if schema.name in catalog:
            _make_way(schema_of(schema.name), schema)
        op = update_wrapper(make_caller(schema), body)
        vars(op).update(schema=schema, name=schema.name, __signature__=_public_signature(body))
        catalog[schema.name] = op
    return op


def _make_way(old: OpSchema, new: OpSchema) -> None:
    """Let a definition that is run again (a reload, a notebook cell) replace itself."""
    if not has_same_origin(old.body, new.body):
        raise RegistrationError(f"{old.name}: an op of this name is at {source_of(old.body)}")
    # What was written for other parameters can't be called with the new ones.
    if (old.tensors, old.attrs.keys()) != (new.tensors, new.attrs.keys()):
        table.remove_kernels(table.all_kernels(lambda kernel: kernel.op == old.name))
        decompositions.pop(old.name, None)
        error_bounds.pop(old.name, None)
        samplers.pop(old.name, None)


def _public_signature(body: Callable[..., Any]) -> inspect.Signature:
    signature = inspect.signature(body)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
    return signature.replace(parameters=[*own, keyword("device"), keyword("out")])
