"""How much arithmetic and memory a call needs, by its shapes alone."""

import math
from collections.abc import Callable
from typing import Any

from ..registry import Layout
from ..registry.core.strides import extent
from ..registry.op.inference import Call
from ..registry.op.names import BUILT_IN_PREFIX

# These read only as much of `x` as they return.
_PICKING = ("gather", "strided_copy", "take_along_axis")
# These write only as much of `x` as they are given.
_UPDATING = ("put_along_axis", "scatter", "strided_update")
_MOVING = ("assign", "concat", "full", *_PICKING, *_UPDATING)


def _scores(query: Layout, key: Layout) -> int:
    return math.prod(query.shape[:-1]) * key.shape[-2]


# The number of products that each op adds up, from its result's size and its arguments.
_PRODUCTS: dict[str, Callable[..., Any]] = {
    "matmul": lambda size, x, transpose_x, **_: size * x.shape[-2 if transpose_x else -1],
    "linear": lambda size, x, **_: size * x.shape[-1],
    "scaled_matmul": lambda size, x, **_: size * x.shape[-1],
    "conv2d": lambda size, weight, **_: size * math.prod(weight.shape[1:]),
    "conv2d_transpose": lambda size, x, weight, **_: x.size * math.prod(weight.shape[1:]),
    "conv2d_weight_grad": lambda size, out_grad, **_: (
        size * out_grad.shape[0] * math.prod(out_grad.shape[2:])
    ),
    "attention": lambda size, query, key, value, **_: (
        _scores(query, key) * (query.shape[-1] + value.shape[-1])
    ),
}


def built_in_name(call: Call) -> str | None:
    """The op's name, unless it is a program's own op, which may have a built-in op's name."""
    name = call.schema.full_name
    return name.removeprefix(BUILT_IN_PREFIX) if name.startswith(BUILT_IN_PREFIX) else None


def sums_products(call: Call) -> bool:
    """Whether the call's speed is limited by arithmetic, and not by memory."""
    return built_in_name(call) in _PRODUCTS


def arithmetic(call: Call) -> int:
    """Two operations for each product in a sum, none for a copy, and else one for each element."""
    name, size = built_in_name(call), call.outputs[0].size
    if name in _PRODUCTS:
        return int(2 * _PRODUCTS[name](size, **call.inputs, **call.attrs))
    if name == "max_pool2d":
        return int(size * math.prod(call.attrs["kernel_size"]))
    return 0 if name in _MOVING else max(x.size for x in (*call.inputs.values(), *call.outputs))


def bytes_moved(call: Call) -> int:
    """The bytes that a kernel must read and write."""
    read = {name: min(x.nbytes, span(x)) for name, x in call.inputs.items()}
    written = sum(x.nbytes for x in call.outputs)
    if built_in_name(call) in _PICKING:
        read["x"] = written
    elif built_in_name(call) in _UPDATING:
        read["x"], written = 0, read["values"]
    return sum(read.values()) + written


def elements(call: Call) -> int:
    """The elements of all its tensors, with the gaps in views, and attention's scores."""
    inputs = call.inputs
    count = sum(max(x.size, span(x) // x.dtype.itemsize) for x in inputs.values())
    if built_in_name(call) == "attention":
        count += _scores(inputs["query"], inputs["key"])
    return count + sum(x.size for x in call.outputs)


def span(layout: Layout) -> int:
    """The bytes from a view's lowest element to the end of its highest."""
    low, high = extent(layout)
    return high - low
