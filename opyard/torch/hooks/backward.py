"""Keeping the backward pass in the caller's thread."""

from typing import Any

import torch

from ..private import autograd_engine, set_autograd_engine


class _Engine:
    """PyTorch's autograd engine, told to use no thread of its own.

    Scopes and traces belong to a thread, and the engine has a thread for the first index alone.
    """

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        with torch.autograd.set_multithreading_enabled(False):
            return self._engine.run_backward(*args, **kwargs)


def install() -> None:
    set_autograd_engine(_Engine(autograd_engine()))
