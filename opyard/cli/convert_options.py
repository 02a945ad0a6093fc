"""The arguments of `opyard convert`. This imports nothing slow, so that `--help` is quick."""

from argparse import ArgumentParser


def add_convert_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder, or a name on Hugging Face")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FOLDER", help="a new or empty folder"
    )
    parser.add_argument("--format", required=True, help="the format to write")
    parser.add_argument("-d", "--device", help="by default OPYARD_DEVICE, else cpu")
