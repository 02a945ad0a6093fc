"""A small program with the kinds of call that a model makes."""

import numpy as np

import opyard as oy
from opyard import ops
from opyard.workloads import Workload

SECRET = 1234.5678
ROWS = 301


def layer(device):
    table = oy.to_device(np.full((ROWS, 24), SECRET, np.float32), device)
    index = oy.to_device(np.array([3, 1, 4, 1, 5]), device)
    x = ops.gather(table, index)
    for _ in range(3):
        scores = ops.linear(x, table)
    both = ops.concat([scores, ops.full(shape=(5, 1), value=-np.inf, device=device)], axis=1)
    return ops.cast(ops.softmax(both.transpose(), axis=0), dtype="bfloat16")


def recorded(device="numpy"):
    with oy.use_device(device, fallback="allow"), oy.trace() as log:
        layer(device)
    return Workload.from_trace(log)
