"""Probing a model: which kernels it needs, and which one is wrong."""

from opyard.registry import declare_locator

from .modules import following_modules
from .probe import probe

declare_locator(following_modules)

__all__ = ["probe"]
