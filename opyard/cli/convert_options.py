"""The arguments of `opyard convert`. This imports nothing slow, so that `--help` is quick."""

from argparse import ArgumentParser

_EPILOG = """\
The folder appears whole or not at all, in a layout that transformers and vLLM load.

  opyard convert HuggingFaceTB/SmolLM2-135M-Instruct -o smol-nvfp4 --format nvfp4
  opyard convert my-model -o my-int4 --format int4 --group-size 32 --skip layers.0
  opyard convert my-fp8 -o my-bf16 --format bfloat16
"""


def add_convert_options(parser: ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument("model", metavar="MODEL", help="a folder, or a name on Hugging Face")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FOLDER", help="a new or empty folder"
    )
    parser.add_argument(
        "--format",
        required=True,
        type=str.lower,
        help="fp8-block, fp8-channel, int8, int4, mxfp8, mxfp4, nvfp4, or bfloat16 (the way back)",
    )
    parser.add_argument(
        "--group-size",
        type=int,
        metavar="N",
        help="int4's group or fp8-block's side; by default 128, 64 or 32, as the layers allow",
    )
    parser.add_argument(
        "--skip",
        action="extend",
        type=lambda text: [pattern.strip() for pattern in text.split(",")],
        default=[],
        metavar="PATTERN",
        help="layers to leave as they are, such as down_proj or 'layers.0.*_proj'; may be "
        "repeated, or a list with commas",
    )
    parser.add_argument(
        "--uniform",
        action="store_true",
        help="give experts this format even if only vLLM, and not transformers, can load them",
    )
    parser.add_argument("-d", "--device", help="by default OPYARD_DEVICE, else cpu")
