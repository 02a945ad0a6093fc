"""Converts safetensors checkpoints to low-precision formats and back, without PyTorch."""

from .conversion import convert
from .errors import CheckpointError
from .formats import FORMATS
from .loading import QuantizedWeight, read_weights
from .report import Report
from .source import Checkpoint, open_checkpoint

__all__ = [
    "FORMATS",
    "Checkpoint",
    "CheckpointError",
    "QuantizedWeight",
    "Report",
    "convert",
    "open_checkpoint",
    "read_weights",
]
