"""A tour of opyard: define an op, register kernels, run on two devices, and watch a fallback."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

import opyard as oy
from opyard import ops


@oy.define_op
def leaky(x: oy.Tensor, *, slope: float = 0.1, **_: Unpack[oy.Placement]) -> oy.Tensor:
    """Leaky ReLU. The body sees no values: it checks arguments and describes the result."""
    return oy.Spec(x.shape, x.dtype)


@oy.register_kernel(leaky, "numpy", ["float32", "float64"])
def leaky_numpy(x: NDArray[Any], *, slope: float) -> NDArray[Any]:
    return np.where(x > 0, x, x * slope)


def leaky_sim(x: NDArray[Any], *, slope: float, out: NDArray[Any]) -> None:
    out[...] = np.where(x > 0, x, x * slope)


def main() -> None:
    x = np.linspace(-1, 1, 5, dtype=np.float32)
    print("1. Your own op, on the default device")
    print(leaky(x, slope=0.2))

    print("\n2. Built-in ops on cpu: block-quantize a matrix to FP8, and back")
    weights = np.random.default_rng(0).standard_normal((256, 512), np.float32)
    blocks: dict[str, Any] = {"row_block_size": 128, "col_block_size": 128}
    codes, scale = ops.dynamic_block_quant(weights, dst_type="float8_e4m3fn", **blocks)
    restored = ops.block_dequant(codes, scale, **blocks)
    error = np.linalg.norm(restored - weights) / np.linalg.norm(weights)
    print(f"{weights.nbytes:,} bytes became {codes.nbytes + scale.nbytes:,}; error {error:.1%}")

    print("\n3. The same on sim:0, a simulated device with memory of its own")
    resident = oy.to_device(weights, "sim:0")
    sim_codes, _ = ops.dynamic_block_quant(resident, dst_type="float8_e4m3fn", **blocks)
    print(sim_codes)
    print("Same bytes as on cpu:", oy.to_host(sim_codes).tobytes() == codes.tobytes())

    print("\n4. sim has no kernel for leaky, so that call falls back")
    print(oy.explain(leaky, resident))
    with oy.use_device(fallback="allow"), oy.trace() as log:
        ops.squared_l2_norm(leaky(resident))
    print(log)

    print("\n5. With a kernel for sim, nothing leaves the device, and the reference agrees")
    oy.register_kernel(leaky, "sim", ["float32"], leaky_sim)
    with oy.use_device(fallback="error", verify=True), oy.trace() as log:
        ops.squared_l2_norm(leaky(resident))
    print(log)


if __name__ == "__main__":
    main()
