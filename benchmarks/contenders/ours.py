"""opyard, through the public call on the default device, with plain NumPy arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

from opyard import ops

from ..calls import Call
from . import Contender, Spelling


def public_call(call: Call) -> Callable[[], Any]:
    tensors = call.viewed([tensor.copy() for tensor in call.tensors])
    arguments = [list(tensors)] if call.op == "clip_by_global_norm" else tensors
    return partial(getattr(ops, call.op), *arguments, **call.attrs)


CONTENDER = Contender("", lambda call: [Spelling("public call", partial(public_call, call))])
