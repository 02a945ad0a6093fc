"""The model ops beside PyTorch, torch.compile, JAX and NumPy's BLAS: `make bench-model-ops`."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import torch
from torch.nn import functional

import opyard as oy
from opyard import ops
from opyard.timing import time_calls

from .calls import Array, aligned_copy
from .contenders import with_jax, with_torch

Function = Callable[..., Any]
Timed = Callable[[], Any]

# Each library's threads spin for a while after its last call, which would slow the next library.
_SETTLING_SECONDS = 0.25


class Row(NamedTuple):
    """One call as each library spells it. A `fused` peer gains nothing from torch.compile."""

    name: str
    shapes: Sequence[tuple[int, ...]]
    ours: Function
    torch: Function
    jax: Function | None = None
    numpy: Function | None = None
    fused: bool = False


def _jax_rms_norm(x: Any, weight: Any) -> Any:
    wide = x.astype("float32")
    scale = jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)
    return (wide * scale * weight).astype(x.dtype)


def _jax_layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return (jax.nn.standardize(x.astype("float32")) * weight + bias).astype(x.dtype)


def _jax_attention(*tensors: Any, is_causal: bool) -> Any:
    by_position = [x.swapaxes(1, 2) for x in tensors]
    return jax.nn.dot_product_attention(*by_position, is_causal=is_causal).swapaxes(1, 2)


def _rows() -> Iterator[Row]:
    for shape in [(16384, 64), (2364, 197), (1024, 2048), (32, 65536)]:
        vector = shape[1:]
        yield Row("softmax", [shape], ops.softmax, lambda x: x.softmax(-1), jax.nn.softmax)
        yield Row(
            "rms_norm",
            [shape, vector],
            ops.rms_norm,
            lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-6),
            _jax_rms_norm,
        )
        yield Row(
            "layer_norm",
            [shape, vector, vector],
            ops.layer_norm,
            lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
            _jax_layer_norm,
        )
    yield Row("silu", [(1024, 2048)], ops.silu, functional.silu, jax.nn.silu)
    exact_gelu = partial(jax.nn.gelu, approximate=False)
    yield Row("gelu", [(1024, 2048)], ops.gelu, functional.gelu, exact_gelu)
    for heads, key_heads, queries, keys in [(9, 3, 1, 1000), (12, 12, 197, 197), (8, 8, 512, 512)]:
        causal, key = queries == 512, (1, key_heads, keys, 64)
        yield Row(
            "causal attention" if causal else "attention",
            [(1, heads, queries, 64), key, key],
            partial(ops.attention, causal=causal),
            partial(functional.scaled_dot_product_attention, is_causal=causal, enable_gqa=True),
            partial(_jax_attention, is_causal=causal),
            fused=True,
        )
    for channels, outputs, side, size, stride in [(3, 64, 224, 7, 2), (256, 256, 14, 3, 1)]:
        yield Row(
            "conv2d",
            [(1, channels, side, side), (outputs, channels, size, size)],
            partial(ops.conv2d, stride=stride, padding=size // 2),
            partial(functional.conv2d, stride=stride, padding=size // 2),
            fused=True,
        )
    # The last of these calls BLAS, whose spinning threads would slow any row that came after it.
    for rows, depth, outputs in [(1, 576, 49152), (32, 576, 1536), (197, 768, 3072), (1024,) * 3]:
        shapes = [(rows, depth), (outputs, depth)]
        blas = lambda x, weight: x @ weight.T  # noqa: E731
        yield Row("linear", shapes, ops.linear, functional.linear, numpy=blas, fused=True)


def _calls(row: Row, arrays: list[Array]) -> dict[str, Timed]:
    tensors = [with_torch.LIBRARY.from_numpy(array) for array in arrays]
    calls: dict[str, Timed] = {
        "opyard": partial(row.ours, *arrays),
        "torch": partial(row.torch, *tensors),
    }
    if not row.fused:
        # Each row has a function of its own, and so never pays for another's guards.
        compiled = torch.compile(row.torch, dynamic=False, fullgraph=True, isolate_recompiles=True)
        calls["torch.compile"] = partial(compiled, *tensors)
    if row.jax:
        jitted, held = jax.jit(row.jax), [with_jax.LIBRARY.from_numpy(x) for x in arrays]
        calls["jax"] = lambda: jitted(*held).block_until_ready()
    if row.numpy and arrays[0].dtype == np.float32:
        calls["numpy"] = partial(row.numpy, *arrays)
    return calls


def _require_agreement(label: str, calls: dict[str, Timed]) -> None:
    ours = calls["opyard"]()
    tolerance = (1e-4 if ours.itemsize == 4 else 0.05) * float(abs(ours).max())
    for name, call in calls.items():
        result = call()
        theirs = np.asarray(result.float() if torch.is_tensor(result) else result, np.float32)
        np.testing.assert_allclose(
            theirs, ours.astype(np.float32), 0, tolerance, err_msg=f"{name}, {label}"
        )


def _seconds(table: dict[str, dict[str, Timed]], options: argparse.Namespace) -> dict[str, Any]:
    """For each row, each library's best median of the rounds."""
    seconds = {label: dict.fromkeys(calls, np.inf) for label, calls in table.items()}
    libraries = dict.fromkeys(name for calls in table.values() for name in calls)
    for name in [*libraries] * options.rounds:
        time.sleep(_SETTLING_SECONDS)
        for label, calls in table.items():
            if name in calls:
                taken = time_calls(calls[name], options.seconds).median
                seconds[label][name] = min(seconds[label][name], taken)
    return seconds


def _report(seconds: dict[str, dict[str, float]]) -> None:
    lines = []
    for label, times in seconds.items():
        ours = times.pop("opyard")
        peer = min(times, key=times.__getitem__)
        lines.append((times[peer] / ours, label, ours, peer, times[peer]))
    print("| Call | opyard, µs | Fastest peer | Its µs | Speed over it |\n|---|--:|---|--:|--:|")
    for ratio, label, ours, peer, theirs in sorted(lines):
        print(f"| {label} | {ours * 1e6:.0f} | {peer} | {theirs * 1e6:.0f} | {ratio:.2f} |")
    print(f"\nThe geometric mean is {statistics.geometric_mean(line[0] for line in lines):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", default="", help="a part of an op's name")
    parser.add_argument("--dtype", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--rounds", type=int, default=3, help="0 only fills the compilers' caches")
    parser.add_argument("--seconds", type=float, default=0.05, help="for each timing")
    options = parser.parse_args()
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(Path.home() / ".cache/opyard-bench/torch"))
    torch.set_num_threads(oy.get_num_threads())
    generator, table = np.random.default_rng(0), {}
    for row in (row for row in _rows() if options.op in row.name):
        for dtype in options.dtype:
            normal = [generator.standard_normal(shape, np.float32) for shape in row.shapes]
            label = f"{row.name} {dtype} {' '.join(str(list(x)) for x in row.shapes[:2])}"
            table[label] = _calls(row, [aligned_copy(x.astype(oy.as_dtype(dtype))) for x in normal])
            _require_agreement(label, table[label])
    if options.rounds:
        _report(_seconds(table, options))


if __name__ == "__main__":
    main()
