"""`opyard vectors`."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..registry import Array, Kernel, as_device, default_float_mode, dtype_name
from ..registry.kernel.plugins import host
from ..registry.op.hooks import error_bound_of
from ..testing import Case, cases_for
from ..testing.checking import chosen_kernels
from ..testing.faults import UncheckableError
from ..testing.report import kernel_name
from ..testing.trial import reference_outputs
from ..writing import whole_folder
from .display import print_json, print_text, to_json, tracked

MANIFEST_VERSION = 1


def run(options: Namespace) -> int:
    device = as_device(host.reference if options.backend is None else options.backend)
    chosen = chosen_kernels(device, options.op, options.dtype)
    found = {(kernel.dtype, kernel.variant): kernel for kernel in chosen}
    if not found:
        wanted = f" for {', '.join(options.dtype)}" if options.dtype else ""
        raise ValueError(
            f"{device} has no kernel of {options.op}{wanted}; "
            f"see opyard kernels --op {options.op}, and choose with --backend"
        )
    with whole_folder(Path(options.output)) as folder:
        cases = [
            entry
            for kernel in tracked(list(found.values()), kernel_name)
            for entry in _export(kernel, folder, options)
        ]
        if not cases:
            raise ValueError("no case is left to export")
        manifest = {
            "format": "opyard-vectors",
            "version": MANIFEST_VERSION,
            "op": options.op,
            "seed": options.seed,
            "encoding": options.format,
            "byte_order": "little",
            "element_order": "row-major",
            "cases": cases,
        }
        (folder / "manifest.json").write_text(to_json(manifest) + "\n", encoding="utf-8")
    path = Path(options.output, "manifest.json")
    if options.json:
        print_json({"manifest": str(path), "cases": len(cases)})
    else:
        print_text(f"{path} describes {len(cases):,} cases of {options.op}")
    return 0


def _export(kernel: Kernel, folder: Path, options: Namespace) -> Iterator[dict[str, Any]]:
    """Write the files of one kernel's cases, and give each case's entry in the manifest."""
    for number, case in enumerate(cases_for(kernel, options.seed, layouts=False)):
        if options.max_elements is not None and case.size > options.max_elements:
            continue
        try:
            outputs = dict(zip(case.call.output_names, reference_outputs(case), strict=True))
        except UncheckableError:
            continue  # The op's reference refuses these values, so the kit skips them too.
        variant = "" if kernel.variant is None else f"{kernel.variant}-"
        name = f"{dtype_name(kernel.dtype)}/{variant}{number:04}"
        (folder / name).mkdir(parents=True)
        groups = {"inputs": case.tensors, "outputs": outputs, "error_bounds": _bounds(case)}
        files = {
            group: {
                key: _write(folder, f"{name}/{group}.{key}.{options.format}", tensor)
                for key, tensor in tensors.items()
            }
            for group, tensors in groups.items()
        }
        yield {"name": name, "dtype": kernel.dtype, "attrs": case.call.attrs, **files}


@default_float_mode()
def _bounds(case: Case) -> Mapping[str, Array]:
    """The absolute error allowed in each element of the outputs that need not match exactly."""
    call = case.call
    if (error_bound := error_bound_of(case.op)) is None:
        return {}
    bounds = error_bound(*call.spread(list(case.tensors.values())), **call.attrs)
    outputs = zip(call.output_names, call.outputs, call.unpack(bounds), strict=True)
    return {
        name: np.broadcast_to(np.asarray(bound, np.float64), spec.shape)
        for name, spec, bound in outputs
        if bound is not None
    }


def _write(folder: Path, name: str, tensor: Array) -> dict[str, Any]:
    data = tensor.tobytes()
    if name.endswith(".hex") and data:
        # One word for each line, with its most significant digit first.
        words = np.frombuffer(data, np.uint8).reshape(-1, tensor.itemsize)[:, ::-1]
        data = (words.tobytes().hex("\n", tensor.itemsize) + "\n").encode()
    (folder / name).write_bytes(data)
    return {"file": name, "dtype": tensor.dtype, "shape": tensor.shape, "itemsize": tensor.itemsize}
