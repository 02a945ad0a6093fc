"""A recorded ATen call: a list of opyard calls on numbered slots, each of which holds a storage."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from opyard import ops

from ..memory.places import Place
from ..memory.tensors import Window

# The array in each slot while a program runs. The first slots are those of the call's tensors.
Arrays: TypeAlias = list[Any]


@dataclass(frozen=True)
class Operand:
    slot: int
    window: Window
    # Whether the window is the whole storage, in C order.
    whole: bool


@dataclass(frozen=True)
class Step:
    """A call of `function(*operands, device=..., **attrs)`, whose results go to slots or `out`."""

    function: Callable[..., Any]
    operands: tuple[Operand | None, ...] = ()
    attrs: dict[str, Any] = field(default_factory=dict)
    results: tuple[int, ...] = ()
    out: Operand | None = None
    # Whether the function takes its operands as one list.
    listed: bool = False

    def slots(self) -> set[int]:
        return {x.slot for x in (*self.operands, self.out) if x} | set(self.results)


Action: TypeAlias = Callable[[Arrays], None]


def compile_steps(
    steps: Sequence[Step], place: Place, kept: Collection[int], constants: dict[int, Any]
) -> tuple[list[Action], set[int]]:
    """The steps as functions, and the slots that they give another array.

    Slots that are not `kept` are emptied after their last use, so their memory is freed early.
    """
    last_use = {slot: k for k, step in enumerate(steps) for slot in step.slots()}
    actions = [_loading(slot, key, place) for slot, key in constants.items() if slot in last_use]
    replaced: set[int] = set()
    for k, step in enumerate(steps):
        dead = {slot for slot in step.slots() if last_use[slot] == k and slot not in kept}
        dead -= constants.keys()
        if move := _as_move(step, dead):
            actions.append(_moving(*move))
            replaced.add(move[1])
        else:
            actions.append(_calling(step, place))
        if dead and k < len(steps) - 1:
            actions.append(_freeing(tuple(dead)))
    return actions, replaced


def _as_move(step: Step, dead: Collection[int]) -> tuple[int, int] | None:
    """If a step copies the whole of a dying temporary over a whole storage, their two slots."""
    if step.function is not ops.assign or (step.out and not step.out.whole):
        return None
    (source,) = step.operands
    if source is None or not source.whole or source.slot not in dead:
        return None
    return source.slot, step.out.slot if step.out else step.results[0]


def _moving(source: int, target: int) -> Action:
    def move(arrays: Arrays) -> None:
        arrays[target] = arrays[source]

    return move


def _loading(slot: int, key: Any, place: Place) -> Action:
    def load(arrays: Arrays) -> None:
        arrays[slot] = place.constants()[key]

    return load


def _freeing(slots: tuple[int, ...]) -> Action:
    def free(arrays: Arrays) -> None:
        for slot in slots:
            arrays[slot] = None

    return free


def _calling(step: Step, place: Place) -> Action:
    function = partial(step.function, device=place.name, **step.attrs)
    operands, results, out, listed = step.operands, step.results, step.out, step.listed

    def call(arrays: Arrays) -> None:
        values = [x and x.window.onto(arrays[x.slot]) for x in operands]
        if listed:
            values = [values]
        if out:
            function(*values, out=out.window.onto(arrays[out.slot]))
        elif len(results) == 1:
            arrays[results[0]] = function(*values)
        else:
            returned = function(*values)
            for k, slot in enumerate(results):
                arrays[slot] = returned[k]

    return call
