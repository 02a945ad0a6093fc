"""opyard's quantization ops as `torch.ops.opyard.NAME`, for CPU tensors and opyard devices.

They are defined when `opyard.torch` is imported, and don't need PyTorch's slot for a device.
"""

from . import gradients
from .definition import define_custom_ops

define_custom_ops()
gradients.register()
