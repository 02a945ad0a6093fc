"""Quantize a matrix chunk by chunk in Dask worker processes, and compare with a single call.

Needs `pip install "dask[array,distributed]"`. Point the client at a real cluster, with opyard
installed on its machines, and nothing else changes.
"""

import argparse
import os
from typing import Any

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import opyard as oy
from opyard import ops

BLOCK = 128


def quantize(x: oy.Tensor, device: str) -> Any:
    return ops.dynamic_block_quant(
        x, dst_type="float8_e4m3fn", row_block_size=BLOCK, col_block_size=BLOCK, device=device
    )


def quantize_chunk(chunk: oy.Tensor, device: str) -> tuple[Any, str]:
    """Runs in a worker, which has its own registry and finds plug-ins by itself."""
    with oy.trace() as log:
        result = quantize(chunk, device)
    return result, f"{log.calls[0].backend} in process {os.getpid()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="where the workers run the op")
    device = parser.parse_args().device

    # Chunks must hold whole blocks, or a block would get two scales. The last may be short.
    shape, chunks = (4000, 1000), (4 * BLOCK, -1)
    matrix = da.random.default_rng(0).standard_normal(shape, chunks=chunks).astype(np.float32)

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        futures = client.compute(list(matrix.to_delayed().ravel()))
        pieces, runners = zip(
            *client.gather(client.map(quantize_chunk, futures, device=device)), strict=True
        )
        whole = quantize(matrix.compute(), "cpu")

    print(f"{len(pieces)} chunks ran on {', '.join(sorted(set(runners)))}")
    for name, expected, parts in zip(whole._fields, whole, zip(*pieces, strict=True), strict=True):
        if np.concatenate(parts).tobytes() != expected.tobytes():
            raise SystemExit(f"{name} differs from a single call")
        print(f"{name}: {expected.dtype}{list(expected.shape)}, the same bytes as a single call")


if __name__ == "__main__":
    main()
