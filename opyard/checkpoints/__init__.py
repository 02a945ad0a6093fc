"""Converts safetensors checkpoints to low-precision formats and back, without PyTorch."""

from .conversion import convert
from .errors import CheckpointError
from .formats import FORMATS
from .report import Report

__all__ = ["FORMATS", "CheckpointError", "Report", "convert"]
