"""llmcompressor's conversion: `python -m benchmarks.convert_peer SOURCE OUTPUT FORMAT GROUP_SIZE`.

It gets min-max scales, which is its fastest setting. Its default search for 4-bit floats takes
from 5 to 80 times as long.
"""

import sys
from pathlib import Path

from compressed_tensors.quantization import preset_name_to_scheme
from llmcompressor import model_free_ptq

PRESETS = {
    "fp8-block": "FP8_BLOCK",
    "fp8-channel": "FP8_DYNAMIC",
    "int8": "W8A8",
    "int4": "W4A16",
    "mxfp8": "MXFP8A16",
    "mxfp4": "MXFP4A16",
    "nvfp4": "NVFP4A16",
}


def convert_with_peer(source: Path, output: Path, preset: str, group_size: int) -> None:
    """`group_size` replaces a group or block of 128, which does not divide every model."""
    scheme = preset_name_to_scheme(preset, ["Linear"]).model_copy(deep=True)
    scheme.weights.observer, scheme.weights.observer_kwargs = "memoryless_minmax", {}
    if scheme.weights.block_structure:
        scheme.weights.block_structure = [group_size, group_size]
    for arguments in (scheme.weights, scheme.input_activations):
        if arguments and arguments.group_size == 128:
            arguments.group_size = group_size
    model_free_ptq(source, output, scheme=scheme, device="cpu")


if __name__ == "__main__":
    source, output, name, size = sys.argv[1:]
    convert_with_peer(Path(source), Path(output), PRESETS[name], int(size))
