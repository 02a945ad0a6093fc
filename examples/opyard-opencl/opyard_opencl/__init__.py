"""An opyard back end for OpenCL devices. Its entry point names `backend`."""

from . import linear, logical, norms
from .runtime import backend

__all__ = ["backend", "linear", "logical", "norms"]
