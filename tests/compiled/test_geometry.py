"""Every way of cutting a grid gives the reference's result, and stays inside its arrays.

The dtypes are few, so that the time goes into shapes and strides and not into compiling.
"""

import os

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.compiled.guarded import guarded
from tests.ops.compare import assert_same_bits, outputs_of

CASES = int(os.environ.get("OPYARD_TEST_GEOMETRIES", 120))
SIZES = [1, 1, 2, 3, 4, 7, 8, 9, 16, 31, 32, 33, 48, 64, 100, 128, 130, 256, 300, 576, 1030]
BLOCKS = [1, 2, 3, 8, 16, 32, 33, 64, 100, 128, 192, 512, 5000, 10**12]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def shape_of(rng, rank):
    while True:
        shape = [pick(rng, SIZES) for _ in range(rank)]
        if rng.random() < 0.2:
            shape[rng.integers(rank)] = int(rng.integers(1000, 70000))
        if np.prod(shape) <= 300_000:
            return tuple(shape)


def scattered(rng, array):
    """The same values, laid out at random."""
    if rng.random() < 0.5 or array.ndim == 0:
        return array
    order = rng.permutation(array.ndim) if rng.random() < 0.5 else np.arange(array.ndim)
    steps = [pick(rng, [1, 1, 1, 2, 3, -1]) for _ in order]
    room = [
        array.shape[k] * abs(step) + pick(rng, [0, 0, 1])
        for k, step in zip(order, steps, strict=True)
    ]
    view = np.zeros(room, array.dtype)[tuple(slice(None, None, step) for step in steps)]
    view = view[tuple(slice(array.shape[k]) for k in order)].transpose(np.argsort(order))
    view[...] = array
    return view


def values(rng, shape, dtype):
    if rng.random() < 0.15:
        small = [size if rng.random() < 0.5 else 1 for size in shape]
        return np.broadcast_to(rng.standard_normal(small).astype(dtype), shape)
    return scattered(rng, (rng.standard_normal(shape) * rng.random(shape) ** 4).astype(dtype))


def check(rng, op, *tensors, **attrs):
    expected = outputs_of(op(*tensors, **attrs, device="numpy"))
    at_end = rng.random() < 0.7
    out = tuple(
        guarded(np.full_like(each.view(f"u{each.itemsize}"), 0xA5, order="C"), at_end).view(
            each.dtype
        )
        for each in expected
    )
    inputs = [guarded(tensor, at_end) for tensor in tensors]
    op(*inputs, **attrs, device="numba", out=out if len(out) > 1 else out[0])
    for actual, wanted in zip(out, expected, strict=True):
        if op in (ops.reduce_sum, ops.squared_l2_norm):
            sizes = op(abs(tensors[0]), **attrs, device="numpy")
            assert (abs(actual - wanted) <= 1e-6 * sizes).all()
        else:
            assert_same_bits(actual, wanted)
    return [scattered(rng, each) for each in expected]


def elementwise(rng):
    shape = shape_of(rng, rng.integers(1, 6))
    x, y = ([size if rng.random() < 0.75 else 1 for size in shape] for _ in range(2))
    first, second = pick(rng, [("f4", "f2"), ("?", "c16"), ("f8", "?")])
    check(
        rng,
        ops.logical_xor,
        *(scattered(rng, rng.integers(2, size=s).astype(d)) for s, d in [(x, first), (y, second)]),
    )
    check(rng, ops.multiply, values(rng, x, "f4"), values(rng, y, "f4"))
    check(rng, ops.assign, values(rng, shape, "f4"))
    along = rng.integers(len(shape))
    channels = [size if k == along else 1 for k, size in enumerate(shape)][
        rng.integers(along + 1) :
    ]
    check(rng, ops.multiply, values(rng, shape, "bfloat16"), values(rng, channels, "bfloat16"))


def reductions(rng):
    shape = shape_of(rng, rng.integers(1, 5))
    axis = tuple(k for k in range(len(shape)) if rng.random() < 0.6)
    x = values(rng, shape, pick(rng, ["bfloat16", "float32"]))
    check(rng, ops.reduce_sum, x, axis=axis)
    check(rng, ops.abs_max, x, axis=axis)
    check(rng, ops.squared_l2_norm, x)


def blocks(rng):
    shape = shape_of(rng, rng.integers(2, 4))
    sizes = {"row_block_size": pick(rng, [1, 1, 1, *BLOCKS]), "col_block_size": pick(rng, BLOCKS)}
    ends = np.sort(rng.integers(0, shape[-2] + 1, pick(rng, [0, 1, 5, 60])))
    groups = [np.append(ends, shape[-2])] if rng.random() < 0.5 else []
    op = ops.grouped_dynamic_block_quant if groups else ops.dynamic_block_quant
    y, scale = check(rng, op, values(rng, shape, "bfloat16"), *groups, dst_type="int8", **sizes)
    check(rng, ops.block_dequant, y, scale, *groups, **sizes)


def microscaling(rng):
    shape = shape_of(rng, rng.integers(1, 4))
    x, packed = values(rng, shape, "float32"), shape[-1] % 2 == 0
    attrs = {
        "axis": int(rng.integers(len(shape))),
        "block_size": pick(rng, BLOCKS),
        "packed": packed,
    }
    check(rng, ops.mx_dequant, *check(rng, ops.dynamic_mx_quant, x, **attrs), **attrs)
    check(rng, ops.nvfp4_dequant, *check(rng, ops.nvfp4_quant, x, packed=packed), packed=packed)
    check(rng, ops.dynamic_dual_level_mx_quant, x)


def given_scales(rng):
    shape = shape_of(rng, rng.integers(1, 5))
    axis, block_size = int(rng.integers(len(shape))), pick(rng, [0] * 8 + BLOCKS)
    scale_shape = [shape[axis]]
    if block_size:
        scale_shape = [*shape[:axis], -(-shape[axis] // block_size), *shape[axis + 1 :]]
    scale = scattered(
        rng, rng.uniform(0.01, 0.02, pick(rng, [scale_shape] * 4 + [[]])).astype("f4")
    )
    zero_point = scattered(rng, rng.integers(-9, 9, scale.shape, np.int8))
    x = values(rng, shape, "float32")
    check(rng, ops.quantize_affine, x, scale, zero_point, axis=axis, block_size=block_size)
    check(rng, ops.quantize_linear_train, x, quant_axis=axis)


@pytest.mark.parametrize("family", [elementwise, reductions, blocks, microscaling, given_scales])
def test_random_geometry_beside_guard_pages(family):
    for seed in range(CASES):
        try:
            family(np.random.default_rng(seed))
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error


@pytest.mark.parametrize("shape", [(3001, 4099), (3072, 4096)], ids=["ragged", "aligned"])
def test_jobs_too_large_for_the_cache(shape):
    """These are walked in several places at once, and stored past the cache where aligned."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32)
    check(rng, ops.multiply, x, x[0])
    check(rng, ops.reduce_sum, x)
    check(rng, ops.abs_max, x, axis=1)
    check(rng, ops.quantize_affine, x, abs(x[0]), axis=1, dtype="int8")
    sizes = {"row_block_size": 1, "col_block_size": 128}
    check(rng, ops.block_dequant, *check(rng, ops.dynamic_block_quant, x, **sizes), **sizes)


def test_the_thread_count_never_changes_a_sum():
    x = np.random.default_rng(0).standard_normal((700, 1031))
    results = set()
    try:
        for threads in (1, 2, 3, 8):
            oy.set_num_threads(threads)
            assert oy.get_num_threads() == threads
            sums = [ops.reduce_sum(x, axis=axis, device="numba") for axis in (None, 0, 1)]
            results.add(b"".join(each.tobytes() for each in sums))
    finally:
        oy.set_num_threads(None)
    assert len(results) == 1
