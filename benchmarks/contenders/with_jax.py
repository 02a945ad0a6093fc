"""JAX, under jit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from ..calls import Call, aligned_copy
from . import Contender, Spelling
from .formulas import formulas
from .library import FLOAT8S, Function, Library

jax.config.update("jax_enable_x64", True)
# Every call is waited for, so handing it to another thread would only add to its time.
jax.config.update("jax_cpu_enable_async_dispatch", False)

LIBRARY = Library(
    module=jnp,
    native=FLOAT8S | {"float4_e2m1fn", "int4"},
    from_numpy=lambda array: jax.device_put(aligned_copy(array)),
    astype=lambda x, dtype: x.astype(dtype),
    bitcast=lambda x, dtype: jax.lax.bitcast_convert_type(x, jnp.dtype(dtype)),
    take=lambda x, indices, axis: jnp.take(x, indices, axis, mode="clip"),
    lookup=lambda table, codes: table.at[codes.astype("int32")].get(mode="promise_in_bounds"),
    pad_last_axis=lambda x, count: jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, count)]),
)


def _jitted(function: Function, call: Call, lib: Library) -> Callable[[], Any]:
    tensors = [lib.tensor(tensor) for tensor in call.tensors]
    jitted = jax.jit(function)
    if isinstance(jax.eval_shape(jitted, *tensors), tuple | list):
        # One executable makes all the outputs, so they are ready together.
        return lambda: _after_first(jitted(*tensors))
    return lambda: jitted(*tensors).block_until_ready()


def _after_first(outputs: Any) -> Any:
    first = outputs[0]
    while isinstance(first, tuple | list):
        first = first[0]
    first.block_until_ready()
    return outputs


def _spellings(call: Call) -> Iterator[Spelling]:
    for name, lib, function in formulas(LIBRARY, call):
        yield Spelling(name, partial(_jitted, function, call, lib))
    if call.op == "squared_l2_norm":
        widest = "float64" if call.source == "float64" else "float32"
        dot = partial(jnp.vdot, preferred_element_type=widest)
        yield Spelling("vdot", partial(_jitted, lambda x: dot(x, x), call, LIBRARY))


CONTENDER = Contender(jax.__version__, _spellings)
