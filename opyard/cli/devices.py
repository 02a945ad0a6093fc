"""`opyard devices`."""

from argparse import Namespace
from typing import Any

from ..registry import Device, devices, failed_backends, kernels, memory_stats
from .display import print_json, print_table, print_text


def run(options: Namespace) -> int:
    found, failed = list(map(_describe, devices())), failed_backends()
    if options.json:
        print_json({"devices": found, "failed": failed})
        return 0
    rows = [(each["device"], _memory(each["memory"]), str(each["kernels"])) for each in found]
    print_table(("Device", "Memory", "Kernels"), rows)
    for cause in failed.values():
        print_text(cause)
    return 0


def _describe(device: Device) -> dict[str, Any]:
    keys = {(kernel.op, kernel.dtype) for kernel in kernels(backend=device.backend)}
    capacity = None if device.runtime is None else memory_stats(device).capacity
    return {"device": str(device), "memory": capacity, "kernels": len(keys)}


def _memory(capacity: int | None) -> str:
    if capacity is None:
        return "the host's"
    return f"{capacity / 2**30:.4g} GiB" if capacity >= 2**30 else f"{capacity / 2**20:.4g} MiB"
