"""`opyard run`."""

import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from ..registry import (
    OPAQUE_DTYPES,
    Array,
    FallbackWarning,
    Spec,
    as_dtype,
    dispatch,
    explain,
    use_device,
)
from ..registry.op.catalog import schema_of
from ..registry.tensor.interop import as_host_array
from .arguments import read_call
from .display import print_json, print_text
from .inputs import check_output_file
from .tensor_files import TensorFile, check_room, is_tensor_file, split_key, write_tensors


def run(options: Namespace) -> int:
    output = Path(options.output)
    keywords = read_call(schema_of(options.op), options.arguments, _read_tensor, is_tensor_file)
    _apply_views(keywords, options.view)
    check_output_file(output)
    with use_device(options.device, fallback=options.fallback):
        explanation = explain(options.op, **keywords)
        call = explanation.call
        check_room(output, call.output_names)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FallbackWarning)
            results = call.unpack(dispatch(options.op, **keywords))
    for warning in caught:
        print(f"opyard run: warning: {warning.message}", file=sys.stderr)
    check_output_file(output)
    write_tensors(output, dict(zip(call.output_names, results, strict=True)))

    specs: dict[str, Spec] = dict(zip(call.output_names, call.outputs, strict=True))
    if options.json:
        placement = {"backend": explanation.backend, "fallback": explanation.fallback}
        print_json({"file": str(output), "outputs": specs, **placement})
    else:
        written = ", ".join(f"{name}: {spec}" for name, spec in specs.items())
        print_text(f"{options.op} ran on {explanation.backend}. {output} holds {written}")
    return 0


def _read_tensor(text: str) -> Array | TensorFile:
    path, key = split_key(text)
    file = TensorFile(path)
    if key is None and len(file) > 1:
        return file
    return file[next(iter(file)) if key is None else key]


def _apply_views(keywords: dict[str, Any], views: list[str]) -> None:
    for view in views:
        name, _, dtype = view.partition("=")
        if not dtype or not isinstance(keywords.get(name), np.ndarray):
            raise ValueError(f"--view {view}: write TENSOR=DTYPE, for a tensor from a file")
        keywords[name] = _viewed(name, keywords[name], dtype)
    for name, value in keywords.items():
        if (
            isinstance(value, np.ndarray)
            and value.dtype.type is np.void
            and value.dtype not in OPAQUE_DTYPES.values()
        ):
            raise ValueError(
                f"the file of {name} doesn't say which dtype its bytes have; "
                f"pass --view {name}=DTYPE, or use .safetensors"
            )


def _viewed(name: str, tensor: Array, dtype: str) -> Array:
    if as_dtype(dtype).itemsize != tensor.itemsize:
        raise ValueError(f"--view: {name} is {tensor.dtype}, which has another size than {dtype}")
    native = tensor if tensor.dtype.isnative else as_host_array(tensor, name)
    return native.view(as_dtype(dtype))
