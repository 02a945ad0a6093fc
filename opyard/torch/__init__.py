"""Any opyard device as a PyTorch device, and opyard's quantization ops as PyTorch's."""

from .versions import require_tested_torch

require_tested_torch()

from .custom_ops.gradients import straight_through  # noqa: E402
from .devices import device, opyard_device  # noqa: E402
from .probing import probe  # noqa: E402
from .quantized import ScaledLinear, load_quantized  # noqa: E402

__all__ = ["ScaledLinear", "device", "load_quantized", "opyard_device", "probe", "straight_through"]
