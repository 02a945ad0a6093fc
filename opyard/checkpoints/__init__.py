"""Converts safetensors checkpoints to low-precision formats and back, without PyTorch."""

from .conversion import convert
from .errors import CheckpointError
from .formats import FORMATS
from .report import Report
from .source import Checkpoint, open_checkpoint

__all__ = ["FORMATS", "Checkpoint", "CheckpointError", "Report", "convert", "open_checkpoint"]
