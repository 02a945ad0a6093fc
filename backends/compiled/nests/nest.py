"""Nested loops whose number, sizes and strides are given at run time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Protocol, TypeAlias

from ....registry import Layout
from ....registry.core.strides import extent
from ..codegen.control import Variable, for_range, while_loop
from ..codegen.function import in_prologue
from ..codegen.launch import Run, launcher
from ..codegen.memory import CHECKS_BOUNDS, Memory, words
from ..codegen.pool import Header
from ..codegen.values import Value, integer, minimum
from ..loops.strides import broadcast_strides, merged_axes

# One loop: its size, a stride in bytes for each array, and then a step for each counter.
Axis: TypeAlias = tuple[int, ...]


class Task(NamedTuple):
    """One step of a nest: where each array has got to, and the value of each counter."""

    arrays: list[Memory]
    counters: list[Value]


@dataclass(frozen=True)
class Nest:
    """A nest in the compiled code. The prologue may use its parameters."""

    parameters: list[Value]
    arrays: list[Memory]
    counters: int
    rank: Value
    axes: Memory
    first_task: Value
    end_task: Value

    @contextmanager
    def each_task(self) -> Iterator[Task]:
        """Loop over this thread's tasks. Only a new run along the innermost axis divides."""
        arrays, streams = len(self.arrays), len(self.arrays) + self.counters
        with in_prologue():
            size, *strides = (self.axes.load(k) for k in range(1 + streams))
        task = Variable(self.first_task)
        with while_loop(lambda: task.get() < self.end_task):
            offsets = self._locate(task.get(), streams)
            steps = minimum(size - task.get() % size, self.end_task - task.get())
            task.set(task.get() + steps)
            with for_range(0, steps):
                here = [offset.get() for offset in offsets]
                for offset, stride in zip(offsets, strides, strict=True):
                    offset.set(offset.get() + stride)
                yield Task(list(map(Memory.after, self.arrays, here)), here[arrays:])

    def _locate(self, task: Value, streams: int) -> list[Variable]:
        offsets, rest = [Variable(0) for _ in range(streams)], Variable(task)
        with for_range(0, self.rank) as number:
            axis = self.axes.at(number * (1 + streams))
            size, outer = axis.load(0), rest.get()
            rest.set(outer // size)
            for k, offset in enumerate(offsets, start=1):
                offset.set(offset.get() + outer % size * axis.load(k))
        return offsets


class Body(Protocol):
    """A frozen record that writes the work of a nest. Its fields identify the code."""

    def __hash__(self) -> int: ...

    def emit(self, nest: Nest, /) -> None: ...


@dataclass(frozen=True)
class NestLoop:
    body: Body
    itemsizes: tuple[int, ...]
    counters: int
    parameters: int

    def emit(self, job: Value, first_task: Value, end_task: Value) -> None:
        with in_prologue():
            launch, places = words(words(job).load(0)), count(len(Header))
            steps_per_task = launch.load(next(places))
            first, end = first_task * steps_per_task, end_task * steps_per_task
            parameters = [launch.load(next(places)) for _ in range(self.parameters)]
            arrays = []
            for position, itemsize in enumerate(self.itemsizes, start=1):
                low = high = data = words(job).load(position)
                if CHECKS_BOUNDS:
                    low, high = (data + launch.load(next(places)) for _ in range(2))
                arrays.append(Memory(data, integer(8 * itemsize), (low, high)))
            rank, axes = launch.load(next(places)), launch.at(next(places))
        self.body.emit(Nest(parameters, arrays, self.counters, rank, axes, first, end))


def run_nest(
    body: Body,
    layouts: Sequence[Layout],
    axes: Sequence[Axis],
    parameters: Sequence[int],
    work: int,
    *,
    in_order: bool = False,
) -> Run:
    """A function of one array for each layout, which runs the body for each step of the axes.

    The innermost axis comes last, and there is at least one. `work` is what the whole job costs,
    in elements of a copy. A nest that must run `in_order` is not shared among threads.
    """
    frame, tasks = [*parameters], 1
    if CHECKS_BOUNDS:
        frame += [edge for layout in layouts for edge in extent(layout)]
    frame.append(len(axes))
    for axis in reversed(axes):
        frame += axis
        tasks *= axis[0]
    if not tasks:
        return do_nothing
    itemsizes = tuple([layout.dtype.itemsize for layout in layouts])
    loop = NestLoop(body, itemsizes, len(axes[0]) - 1 - len(layouts), len(parameters))
    steps_per_task = tasks if in_order else 1
    return launcher(loop, [steps_per_task, *frame], tasks // steps_per_task, work)


def do_nothing(*_arrays: object) -> None:
    """The kernel of a call that has no elements to compute."""


def axes_of(layouts: Sequence[Layout], shape: Sequence[int]) -> list[Axis]:
    """The merged axes of arrays that broadcast to a shape."""
    return merged_axes(shape, [broadcast_strides(layout, len(shape)) for layout in layouts])


def with_inner_axes(layout: Layout, count: int) -> Layout:
    """The array with further axes of one element, so that it broadcasts along outer axes."""
    return Layout((*layout.shape, *[1] * count), layout.dtype, (*layout.strides, *[0] * count))
