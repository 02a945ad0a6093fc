"""The command line's grammar and help. It imports nothing slow, so that `--help` is quick."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from typing import NoReturn

from .convert_options import add_convert_options
from .porting_options import add_bench_options, add_probe_options

_EXPLAIN = """\
Give each tensor as DTYPE[SHAPE] or as a number, in order or as NAME=..., and each attribute as
NAME=VALUE. The exit status is 1 if nothing can run the call.

  opyard explain quantize_linear 'float32[4,8]' 2.0 round_type=1 --device sim_xpu
"""
_RUN = """\
Give each tensor as FILE, FILE:KEY, or a number or list, in order or as NAME=..., and each
attribute as NAME=VALUE. A file of several tensors gives them by name. Files are .npy, .npz or
.safetensors.

  opyard run cast x.npy dtype=bfloat16 -o y.safetensors
  opyard run dynamic_mx_quant model.safetensors:proj.weight -o mx.npz --device sim
  opyard run mx_dequant mx.npz -o restored.npy
"""
_CHECK = """\
The exit status is 0 if every kernel passed, 1 if one failed or could not be checked or there was
none, and 2 for a mistake in the command.

  opyard check sim_xpu --op quantize_linear --junit report.xml
  opyard check mychip --import mychip.py
"""
_KERNELS = """\
  opyard kernels --op cast
  opyard kernels --backend sim_xpu --against numpy
"""
_VECTORS = """\
Each tensor is a file of its own, and manifest.json describes them.

  opyard vectors dynamic_mx_quant --dtype bfloat16 --format hex -o vectors
"""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {' '.join(message.split())} (see {self.prog} --help)\n")


def parse(argv: Sequence[str]) -> Namespace:
    parser = _build_parser()
    if not argv or argv[0] not in ("explain", "run"):
        return parser.parse_args(argv)
    end = argv.index("--") if "--" in argv else len(argv)
    options, rest = parser.parse_known_args(argv[:end])
    if unknown := [word for word in rest if word.startswith("--")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    # A call's arguments are the words that no option takes. As a positional argument, argparse
    # would part them at options and at numbers such as -1e3, and lose their order.
    options.arguments = [*rest, *argv[end + 1 :]]
    return options


def _build_parser() -> ArgumentParser:
    parser = _Parser(prog="opyard", description="Inspect, run and check opyard's kernels.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    declarations: list[tuple[str, str, str | None, Callable[[ArgumentParser], None] | None]] = [
        ("devices", "list the devices, and the back ends that failed to load", None, None),
        ("kernels", "show the table of kernels and their limits", _KERNELS, _kernels),
        ("explain", "say who would run a call, and why the others won't", _EXPLAIN, _call),
        ("run", "run an op on tensors from files", _RUN, _run),
        ("check", "test a back end's kernels against the reference", _CHECK, _check),
        ("probe", "run a model, and list the kernels that it needs", None, add_probe_options),
        ("bench", "time a back end's kernels", None, _bench),
        ("vectors", "export an op's test inputs and reference outputs", _VECTORS, _vectors),
        ("convert", "write a model's checkpoint in another format", None, add_convert_options),
    ]
    for name, summary, epilog, add_arguments in declarations:
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=epilog,
            formatter_class=RawDescriptionHelpFormatter,
        )
        if add_arguments:
            add_arguments(command)
        _common(command)
    return parser


def _common(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="first load a module or .py file that defines ops or back ends; may be repeated",
    )
    parser.add_argument("--traceback", action="store_true", help="show an error's traceback")


def _several(parser: ArgumentParser, flag: str, purpose: str) -> None:
    def split(text: str) -> list[str]:
        return [word.strip() for word in text.split(",")]

    help_ = f"{purpose}; may be repeated, or a list with commas"
    parser.add_argument(flag, action="extend", type=split, help=help_)


def _seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="the seed of the cases (default: 0)")


def _kernels(parser: ArgumentParser) -> None:
    _several(parser, "--op", "only this op")
    _several(parser, "--backend", "only this back end")
    _several(parser, "--dtype", "only this dtype")
    parser.add_argument(
        "--against", metavar="BACKEND", help="show what --backend lacks beside this back end"
    )
    parser.add_argument("--markdown", action="store_true", help="print a Markdown page")


def _call(parser: ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help="the op's name")
    parser.usage = "%(prog)s OP [TENSOR ...] [NAME=VALUE ...] [OPTION ...]"
    parser.add_argument("-d", "--device", help="by default OPYARD_DEVICE, else cpu")
    parser.add_argument(
        "--fallback",
        choices=("warn", "allow", "error"),
        help="what to do if the device can't take the call",
    )


def _run(parser: ArgumentParser) -> None:
    _call(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the file to write")
    parser.add_argument(
        "--view",
        action="append",
        default=[],
        metavar="TENSOR=DTYPE",
        help="read a tensor's bytes as this dtype, as in y=float8_e4m3fn; may be repeated",
    )


def _check(parser: ArgumentParser) -> None:
    parser.add_argument("backend", metavar="BACKEND", help="a back end, or one of its devices")
    _several(parser, "--op", "only this op's kernels")
    _several(parser, "--dtype", "only this dtype's kernels")
    _seed(parser)
    parser.add_argument(
        "--timeout",
        type=float,
        default=60.0,
        metavar="SECONDS",
        help="how long one launch may take (default: 60)",
    )
    parser.add_argument(
        "--workload", metavar="FILE", help="use the calls that opyard probe --record saved"
    )
    parser.add_argument("--junit", metavar="FILE", help="also write a JUnit XML report")


def _bench(parser: ArgumentParser) -> None:
    add_bench_options(parser)
    _several(parser, "--op", "only this op's kernels")
    _several(parser, "--dtype", "only this dtype's kernels")


def _vectors(parser: ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help="the op's name")
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="a new or empty folder"
    )
    _several(parser, "--dtype", "only this dtype")
    parser.add_argument("--backend", help="only the cases that this back end's kernels take")
    parser.add_argument(
        "--format",
        choices=("bin", "hex"),
        default="bin",
        help="raw little-endian bytes (the default), or text for $readmemh",
    )
    parser.add_argument(
        "--max-elements", type=int, metavar="N", help="leave out the cases with a larger tensor"
    )
    _seed(parser)
