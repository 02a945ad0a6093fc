"""Tells an open trace which `nn.Module` makes each call, in the backward pass too."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch.nn.modules import module as module_hooks
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.weak import WeakIdKeyDictionary

from ..private import next_node_number, number_of_node, running_node

# PyTorch's hooks are for the whole process, and a trace is for one thread or task.
_follower: ContextVar["_Follower | None"] = ContextVar("opyard module follower", default=None)
# The modules that are running, with their names, from the outermost in.
_running: ContextVar[tuple[tuple[torch.nn.Module, str], ...]] = ContextVar(
    "opyard running modules", default=()
)


@contextmanager
def following_modules() -> Iterator[Callable[[], tuple[str | None, str | None]]]:
    """Hook every module and optimizer for a block, and give the function that locates a call."""
    follower = _Follower()
    with ExitStack() as stack:
        stack.callback(_follower.reset, _follower.set(follower))
        stack.callback(_running.reset, _running.set(()))
        for hook in (
            module_hooks.register_module_forward_pre_hook(follower.enter),
            module_hooks.register_module_forward_hook(follower.leave, always_call=True),
            register_optimizer_step_pre_hook(follower.begin_step),
            register_optimizer_step_post_hook(follower.end_step),
        ):
            stack.enter_context(hook)
        yield follower.locate


def name_modules(model: torch.nn.Module) -> None:
    """Make the open trace name modules from this model, even if it is never called itself."""
    if follower := _follower.get():
        follower.learn(model)


class _Follower:
    def __init__(self) -> None:
        # The names of modules, and of the modules that own parameters. It keeps none alive.
        self._names = WeakIdKeyDictionary()
        self._in_step = False
        # From each of these numbers on, autograd's nodes were made by that module.
        self._first_nodes: list[int] = []
        self._makers: list[str | None] = []

    def learn(self, model: torch.nn.Module) -> None:
        for name, module in model.named_modules():
            for each in (module, *module.parameters(recurse=False)):
                self._names[each] = name

    def enter(self, module: torch.nn.Module, _inputs: Any) -> None:
        if _follower.get() is not self:
            return
        running = _running.get()
        if not running and module not in self._names:
            self.learn(module)
        # A module that is made on the spot, as a loss often is, counts as its caller.
        name = self._names[module] if module in self._names else running[-1][1]
        _running.set((*running, (module, name)))
        self._mark()

    def leave(self, module: torch.nn.Module, _inputs: Any, _outputs: Any) -> None:
        running = _running.get()
        if _follower.get() is self and running and running[-1][0] is module:
            _running.set(running[:-1])
            self._mark()

    def begin_step(self, *_: Any) -> None:
        self._in_step |= _follower.get() is self

    def end_step(self, *_: Any) -> None:
        self._in_step &= _follower.get() is not self

    def _mark(self) -> None:
        number = next_node_number()
        if self._first_nodes[-1:] == [number]:
            del self._first_nodes[-1], self._makers[-1]
        self._first_nodes.append(number)
        self._makers.append(_innermost())

    def locate(self) -> tuple[str | None, str | None]:
        node, module = running_node(), _innermost()
        if node is not None:
            # A module runs in the backward pass if its activations were not kept.
            return self._maker_of(node) if module is None else module, "backward"
        if module is not None:
            return module, "forward"
        return None, "optimizer" if self._in_step else None

    def _maker_of(self, node: Any) -> str | None:
        if hasattr(node, "variable"):  # This node adds up a parameter's gradient.
            name: str | None = self._names.get(node.variable)
            return name
        place = bisect_right(self._first_nodes, number_of_node(node))
        return self._makers[place - 1] if place else None


def _innermost() -> str | None:
    running = _running.get()
    return running[-1][1] if running else None
