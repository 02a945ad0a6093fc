"""The NumPy kernels: the plain statement of each op's arithmetic, which all others must match."""

from ..discovery import import_submodules
from .declaration import backend

__all__ = ["backend"]

import_submodules(__name__)
