"""The compiled side of a launch: from a Python call to a job for the pool."""

from collections.abc import Callable
from dataclasses import dataclass

from .control import for_range, if_else, if_then
from .memory import Memory, scratch, words
from .objects import array_fields, new_reference, tuple_item, tuple_size
from .pool import Launch, run_job
from .values import I64, Value, call, constant

_MOST_ARRAYS = 8


@dataclass(frozen=True)
class Launcher:
    """A built-in function of arrays, bound to an array of `Launch` words."""

    def emit(self, bound: Value, arguments: Value, count: Value) -> Value:
        launch = words(array_fields(bound).data)
        _launch(launch, count, words(arguments).load)
        return new_reference(launch.load(Launch.NONE))


@dataclass(frozen=True)
class FusedPlan:
    """A plan of the registry's, bound to (`Launch` words, allocator, the plan for `out`)."""

    def emit(self, bound: Value, arguments: Value, _count: Value) -> Value:
        launch = words(array_fields(tuple_item(bound, 0)).data)
        tensors, out = words(arguments).load(0), words(arguments).load(1)

        def allocate_and_fill() -> Value:
            result = call("PyObject_CallNoArgs", I64, tuple_item(bound, 1))
            inputs = tuple_size(tensors)

            def array(index: Value) -> Value:
                return if_else(index < inputs, lambda: tuple_item(tensors, index), lambda: result)

            with if_then(result.differs(0), likely=True):
                _launch(launch, inputs + 1, array)
            return result

        def hand_over() -> Value:
            plan = tuple_item(bound, 2)
            return call("PyObject_Vectorcall", I64, plan, arguments, constant(2), constant(0))

        return if_else(out.equals(launch.load(Launch.NONE)), allocate_and_fill, hand_over)


def _launch(launch: Memory, count: Value, array: Callable[[Value], Value]) -> None:
    job = scratch(I64, 1 + _MOST_ARRAYS)
    job.store(0, launch.address)
    with for_range(0, count) as index:
        job.store(index + 1, array_fields(array(index)).data)
    run_job(job)
