"""Times `scaled_matmul` beside PyTorch and NumPy's BLAS on the weights before quantization."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from opyard import ops
from opyard.timing import time_calls

Call = Callable[[], Any]

FORMATS = ("fp8-block", "fp8-channel", "int8", "int4", "mxfp8", "mxfp4", "nvfp4")
BFLOAT16, BLAS = "torch-bf16", "blas-f32"
_ROUNDS = 3
# Each library's threads spin for a while after a call, and would slow the next library down.
_PAUSE_SECONDS = {BLAS: 0.12, BFLOAT16: 0.01, "torch-int4": 0.01, "torch-int8": 0.01}
# PyTorch's int4 and int8 kernels are many times slower than the other peers beyond this.
_MOST_ROWS_OF_INTEGER_PEERS = 16


def quantized(weights: Any, name: str) -> Callable[[Any], Any]:
    """The product with these weights in one of the formats."""
    depth = weights.shape[1]
    group = 128 if depth % 128 == 0 else 64
    options: dict[str, Any] = {"block_size": (1, 32), "packed": name.endswith("4")}
    tensors: tuple[Any, ...]
    if name == "nvfp4":
        tensors, options["block_size"] = ops.nvfp4_quant(weights, packed=True), (1, 16)
    elif name == "mxfp4":
        tensors = ops.dynamic_mx_quant(weights, packed=True)
    elif name == "mxfp8":
        tensors = ops.dynamic_mx_quant(weights, dst_type="float8_e4m3fn")
    elif name == "int4":
        scale = ops.search_scales(weights, dst_type="int4", block_size=(1, group)).scale
        codes = ops.quantize_affine(weights, scale, axis=1, block_size=group, dtype="int4")
        tensors = (ops.pack_nibbles(codes), scale)
        options |= {"block_size": (1, group), "code_dtype": "int4"}
    else:
        rows, columns = options["block_size"] = (128, 128) if name == "fp8-block" else (1, depth)
        tensors = ops.dynamic_block_quant(
            weights,
            dst_type="int8" if name == "int8" else "float8_e4m3fn",
            row_block_size=rows,
            col_block_size=columns,
        )
    return lambda x: ops.scaled_matmul(x, *tensors, **options)


def _integer_peers(outputs: int, depth: int) -> dict[str, Callable[[Any], Any]]:
    """PyTorch's own weight-only kernels. Their time does not depend on the codes."""
    aten, group = torch.ops.aten, 128 if depth % 128 == 0 else 64
    codes = torch.randint(0, 16, (outputs, depth), dtype=torch.int32)
    nibbles, bytes_ = aten._convert_weight_to_int4pack_for_cpu(codes, 1), codes.to(torch.int8)
    pairs = torch.rand(depth // group, outputs, 2, dtype=torch.bfloat16)
    scales = torch.rand(outputs, dtype=torch.bfloat16)
    return {
        "torch-int4": lambda x: aten._weight_int4pack_mm_for_cpu(x, nibbles, group, pairs),
        "torch-int8": lambda x: aten._weight_int8pack_mm(x, bytes_, scales),
    }


def _in_turns(calls: dict[str, Call], budget: float) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            times[name].append(time_calls(call, budget, least_samples=1).median)
            time.sleep(_PAUSE_SECONDS.get(name, 0))
    return {name: statistics.median(each) for name, each in times.items()}


def product_lines(
    shape: tuple[int, int], row_counts: Sequence[int], formats: Sequence[str], dtype: str
) -> Iterator[str]:
    """A table of the peers' milliseconds, and of our speed over the peer that the goal names."""
    rng = np.random.default_rng(0)
    weights = rng.standard_normal(shape, np.float32)
    narrow = torch.from_numpy(weights).bfloat16()
    ours, integers = {name: quantized(weights, name) for name in formats}, _integer_peers(*shape)
    names = [BFLOAT16, BLAS, *integers, *ours]
    yield f"\nWeights of {shape[0]} x {shape[1]}, x of {dtype}: ms (speed over the goal's peer)"
    yield "rows" + "".join(f"{name:>15}" for name in names)
    for rows in row_counts:
        wide = rng.standard_normal((rows, shape[1]), np.float32)
        x, tensor = ops.cast(wide, dtype=dtype), torch.from_numpy(wide).bfloat16()
        calls: dict[str, Call] = {name: partial(run, x) for name, run in ours.items()}
        calls[BFLOAT16] = partial(torch.nn.functional.linear, tensor, narrow)
        if rows <= _MOST_ROWS_OF_INTEGER_PEERS:
            calls |= {name: partial(run, tensor) for name, run in integers.items()}
        calls[BLAS] = partial(np.matmul, wide, weights.T)
        times = _in_turns(calls, 0.008)
        peer = times[BFLOAT16 if rows == 1 else BLAS]
        cells = {name: f"{seconds * 1e3:.3g}" for name, seconds in times.items()}
        cells |= {name: f"{cells[name]} ({peer / times[name]:.1f})" for name in ours}
        yield f"{rows:>4}" + "".join(f"{cells.get(name, ''):>15}" for name in names)
