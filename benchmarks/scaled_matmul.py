"""Times products with quantized weights, or whole models that run on them."""

import argparse

from .scaled.products import FORMATS, product_lines

_SHAPES = ("14336x4096", "2048x5632", "1536x576", "576x1536")
_MODEL_FORMATS = ("fp8-block", "int8", "int4", "nvfp4")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaled_matmul", description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=_SHAPES, metavar="NxK")
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 2, 8, 16, 32, 256])
    parser.add_argument("--formats", nargs="+", choices=FORMATS)
    parser.add_argument("--dtype", default="bfloat16", help="the dtype of x")
    parser.add_argument("--model", help="time this model instead, such as a name on Hugging Face")
    arguments = parser.parse_args()
    if arguments.model:
        from .scaled.models import model_lines

        for line in model_lines(arguments.model, arguments.formats or _MODEL_FORMATS):
            print(line, flush=True)
        return
    for shape in arguments.shapes:
        outputs, depth = map(int, shape.split("x"))
        formats = arguments.formats or FORMATS
        for line in product_lines((outputs, depth), arguments.rows, formats, arguments.dtype):
            print(line, flush=True)


if __name__ == "__main__":
    main()
