"""The arguments of `opyard probe` and `opyard bench`. This imports nothing slow."""

from argparse import ArgumentParser, ArgumentTypeError

_PROBE = """\
The exit status is 1 if a kernel is wrong. One that is only missing is listed, and is no fault.

  opyard probe HuggingFaceTB/SmolLM2-135M-Instruct --device mychip --import mychip.py
  opyard probe microsoft/resnet-50 --device sim --verify --record calls.json
"""
_BENCH = """\
Each result is checked before it is timed. The exit status is 1 if one is wrong, or if there is
nothing to time.

  opyard bench mychip --import mychip.py --workload calls.json
  opyard bench numpy --op exp,matmul --dtype float32 --against cpu
"""


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def add_probe_options(parser: ArgumentParser) -> None:
    parser.epilog = _PROBE
    parser.add_argument("model", metavar="MODEL", help="a folder, or a name on Hugging Face")
    parser.add_argument("-d", "--device", help="by default OPYARD_DEVICE, else cpu")
    parser.add_argument(
        "--dtype",
        type=str.lower,
        choices=("float32", "bfloat16", "float16", "float64"),
        default="float32",
        help="of the weights (default: float32)",
    )
    parser.add_argument(
        "--train", action="store_true", help="add the backward pass and a step of AdamW"
    )
    parser.add_argument(
        "--verify", action="store_true", help="check each kernel's calls against the reference"
    )
    parser.add_argument("--record", metavar="FILE", help="save the distinct calls as a workload")
    parser.add_argument("--timeline", metavar="FILE", help="save a trace that Perfetto opens")
    parser.add_argument(
        "--batch", type=_positive, metavar="N", help="inputs at once (default: 1, or 2 to train)"
    )
    parser.add_argument(
        "--tokens", type=_positive, default=67, metavar="N", help="a text's length (default: 67)"
    )


def add_bench_options(parser: ArgumentParser) -> None:
    parser.epilog = _BENCH
    parser.add_argument("backend", metavar="BACKEND", help="a back end, or one of its devices")
    parser.add_argument(
        "--workload", metavar="FILE", help="time the calls that opyard probe --record saved"
    )
    parser.add_argument(
        "--against", default="cpu", metavar="DEVICE", help="what to compare with (default: cpu)"
    )
    parser.add_argument(
        "--seconds", type=float, default=0.05, help="for each timing (default: 0.05)"
    )
