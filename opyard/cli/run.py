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
    DeviceArray,
    FallbackWarning,
    Spec,
    as_dtype,
    dispatch,
    explain,
    to_host,
    use_device,
)
from ..registry.call.arguments import read_arguments
from ..registry.op.catalog import schema_of
from ..registry.op.schema import OpSchema
from ..registry.tensor.interop import as_host_array
from .arguments import read_call
from .display import print_json, print_text
from .inputs import check_output_file
from .tensor_files import TensorFile, check_room, is_tensor_file, split_key, write_tensors


def run(options: Namespace) -> int:
    output = Path(options.output)
    schema = schema_of(options.op)
    keywords = read_call(schema, options.arguments, _read_tensor, is_tensor_file)
    keywords = _with_dtypes(schema, keywords, options.view)
    keywords = _made_changeable(schema, keywords)
    check_output_file(output)
    with use_device(options.device, fallback=options.fallback):
        explanation = explain(options.op, **keywords)
        call = explanation.call
        check_room(output, call.output_names)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FallbackWarning)
            results = call.unpack(dispatch(options.op, **keywords))
            # An op with no tensor leaves its result on the device.
            results = tuple(to_host(x) if isinstance(x, DeviceArray) else x for x in results)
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


def _with_dtypes(schema: OpSchema, keywords: dict[str, Any], views: list[str]) -> dict[str, Any]:
    """The arguments, with each tensor from a file in the dtype that `--view` or its file gives."""
    dtypes = {}
    for view in views:
        name, _, dtype = view.partition("=")
        tensors = keywords.get(name, ()) if name == schema.tensor_list else [keywords.get(name)]
        if not dtype or not any(isinstance(each, np.ndarray) for each in tensors):
            raise ValueError(f"--view {view}: write TENSOR=DTYPE, for a tensor from a file")
        dtypes[name] = dtype
    return {
        name: [_viewed(name, each, dtypes.get(name)) for each in value]
        if name == schema.tensor_list
        else _viewed(name, value, dtypes.get(name))
        for name, value in keywords.items()
    }


def _viewed(name: str, tensor: Any, dtype: str | None) -> Any:
    if not isinstance(tensor, np.ndarray):
        return tensor
    if dtype is None:
        if tensor.dtype.type is np.void and tensor.dtype not in OPAQUE_DTYPES.values():
            raise ValueError(
                f"the file of {name} doesn't say which dtype its bytes have; "
                f"pass --view {name}=DTYPE, or use .safetensors"
            )
        return tensor
    if as_dtype(dtype).itemsize != tensor.itemsize:
        raise ValueError(f"--view: {name} is {tensor.dtype}, which has another size than {dtype}")
    native = tensor if tensor.dtype.isnative else as_host_array(tensor, name)
    return native.view(as_dtype(dtype))


def _made_changeable(schema: OpSchema, keywords: dict[str, Any]) -> dict[str, Any]:
    """An op can't change a number, a list or a big-endian array, so each becomes a plain array."""
    if not schema.in_place:
        return keywords
    arrays = read_arguments(schema, (), dict(keywords)).values
    return {**keywords, **{name: arrays[schema.tensors.index(name)] for name in schema.in_place}}
