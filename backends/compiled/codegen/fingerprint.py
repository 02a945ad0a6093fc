"""The registry's key for a call, read straight from the arguments' memory."""

from dataclasses import dataclass
from types import NoneType

import numpy as np

from ....registry.core.acceleration import Fingerprint
from .control import Variable, for_range, if_else, if_then
from .memory import scratch, words
from .objects import (
    array_fields,
    built_in_function,
    each_item,
    new_reference,
    tuple_item,
    tuple_size,
    type_of,
)
from .values import I64, Value, call, minimum

_MOST_WORDS = 128
# Of a tensor that is None or a float, a plan depends on the type alone.
_KNOWN = (None, np.ndarray, NoneType, float)


def fingerprinter() -> Fingerprint:
    return built_in_function(TakeFingerprint(), _KNOWN)


@dataclass(frozen=True)
class TakeFingerprint:
    """Objects are written as their addresses, which only mean something while they live."""

    def emit(self, known: Value, arguments: Value, _count: Value) -> Value:
        none, ndarray, none_type, float_type = (tuple_item(known, k) for k in range(len(_KNOWN)))
        tensors, attrs, device, scope = (words(arguments).load(k) for k in range(4))
        written, length = scratch(I64, _MOST_WORDS + 1), Variable(0)

        def write(*values: Value) -> None:
            for value in values:
                written.store(minimum(length.get(), _MOST_WORDS), value)
                length.set(length.get() + 1)

        count = tuple_size(tensors)
        write(scope, device, count)
        with for_range(0, count) as index:
            tensor = tuple_item(tensors, index)
            kind = type_of(tensor)
            with if_then(kind.equals(ndarray)):
                array = array_fields(tensor)
                write(array.dtype, array.ndim)
                with for_range(0, array.ndim) as axis:
                    write(array.shape.load(axis), array.strides.load(axis))
            with if_then(kind.differs(ndarray)):
                write(kind)
                with if_then(kind.differs(none_type) & kind.differs(float_type)):
                    length.set(_MOST_WORDS + 1)
        with each_item(attrs) as (name, value):
            write(name, value)
        return if_else(
            length.get() <= _MOST_WORDS,
            lambda: call("PyBytes_FromStringAndSize", I64, written.address, length.get() * 8),
            lambda: new_reference(none),
        )
