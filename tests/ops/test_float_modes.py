"""No result depends on whether the calling thread flushes subnormals, or on how it rounds."""

from itertools import islice

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from opyard.ops.formats import E4M3FN, E8M0
from opyard.registry import get_op
from opyard.registry.core.float_mode import default_float_mode, float_mode_is_default
from opyard.testing import cases_for
from tests.float_modes import MODES, float_mode, in_each_mode
from tests.ops.compare import assert_holds, assert_same_bits, f32, outputs_of
from tests.processes import run_python

pytestmark = pytest.mark.skipif(not MODES, reason="sets the mode through glibc")

TINY = 2.0**-129
X = np.random.default_rng(0).standard_normal((4, 64), np.float32)
SUBNORMALS = X * np.float32(TINY)
CODES = (X * 30).astype(np.int8)
BLOCKS = {"row_block_size": 1, "col_block_size": 64}
LEAST_SCALES = np.zeros((4, 2), np.uint8).view(E8M0)

# Python numbers and lists are among the arguments, since converting them depends on the mode too.
CALLS = [
    (ops.logical_not, (SUBNORMALS,), {}),
    (ops.logical_not, ([5e-324, 0.0],), {}),
    (ops.multiply, (SUBNORMALS, 2.0**40), {}),
    (ops.multiply, (X, 1e-40), {}),
    (ops.multiply, (X, 0.1), {}),
    (ops.cast, (SUBNORMALS,), {"dtype": "float64"}),
    (ops.cast, (X * 1e-5,), {"dtype": "float16"}),
    (ops.cast, (X,), {"dtype": "hifloat8"}),
    (ops.abs_max, (SUBNORMALS,), {}),
    (ops.reduce_sum, (SUBNORMALS,), {}),
    (ops.squared_l2_norm, (X * 1e-21,), {}),
    (ops.clip_by_norm, (X, 1e-40), {}),
    (ops.quantize_linear, (SUBNORMALS, [1e-39, 2e-39, 0.1, 0.7]), {"quant_axis": 0}),
    (ops.dequantize_linear, (CODES, 1e-39), {}),
    (ops.quantize_linear_train, (X, 0.7, 0.3), {"moving_rate": 0.7}),
    (ops.quantize_affine, (SUBNORMALS, 1e-41), {"dtype": "int8"}),
    (ops.dynamic_block_quant, (SUBNORMALS,), {"dst_type": E4M3FN}),
    (ops.dynamic_block_quant, (X,), {"dst_type": 34, "dst_type_max": 0.7, "min_scale": 0.3}),
    (ops.block_dequant, (CODES, [[1e-41], [0.1], [0.7], [0.0]]), BLOCKS),
    (ops.dynamic_mx_quant, (SUBNORMALS,), {}),
    (ops.mx_dequant, (X.astype(E4M3FN), LEAST_SCALES), {}),
    (ops.nvfp4_quant, (X,), {}),
]


@in_each_mode
def test_the_mode_is_noticed_replaced_and_restored(mode):
    assert float_mode_is_default()
    with float_mode(mode):
        assert not float_mode_is_default()
        with pytest.raises(KeyError), default_float_mode():
            raise KeyError
        with default_float_mode():
            assert float_mode_is_default()
            assert (f32([2.0**-89]) * f32([2.0**-40])).item() == TINY


@in_each_mode
def test_subnormals_are_true_and_can_be_scaled_up(mode, device):  # NumKong#328
    x = f32([TINY])
    with float_mode(mode):
        truth, product = ops.logical_not(x, device=device), ops.multiply(x, 2.0**40, device=device)
    assert_holds(truth, [False], bool)
    assert_holds(product, [2.0**-89], np.float32)


@pytest.mark.parametrize(("op", "tensors", "attrs"), CALLS, ids=[op.__name__ for op, _, _ in CALLS])
def test_each_op_gives_what_it_gives_in_the_default_mode(op, tensors, attrs, device):
    results = []
    # The default mode comes last, so that the call is planned in another one.
    for mode in MODES:
        with float_mode(mode):
            results.append(outputs_of(op(*tensors, **attrs, device=device)))
    expected = outputs_of(op(*tensors, **attrs, device=device))
    for outputs in results:
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_same_bits(actual, wanted)


@in_each_mode
def test_the_global_norm_of_subnormal_gradients(mode, device):
    gradients = [np.array([3 * 2.0**-1070]), np.array([4 * 2.0**-1070])]
    limit = 2.5 * 2.0**-1070
    with float_mode(mode):
        clipped, norm = ops.clip_by_global_norm(gradients, limit, device=device)
    assert norm == 2 * limit
    assert [each.item() for each in clipped] == [each.item() / 2 for each in gradients]


@in_each_mode
def test_a_negative_subnormal_scale_is_refused(mode, device):
    for scale in (np.array(-5e-324), np.full(64, -TINY, np.float32)):
        with float_mode(mode), pytest.raises(ValueError, match="not negative"):
            ops.quantize_affine(X, scale, axis=1, dtype="int8", device=device)


@in_each_mode
def test_a_python_kernel_that_is_queued_runs_in_the_default_mode(mode):
    def multiply(x, y, *, out):
        np.multiply(x, y, out=out)

    with oy.simulate("bare"):
        oy.register_kernel(ops.multiply, "bare", ["float32"], multiply)
        queued = ops.multiply(oy.to_device(SUBNORMALS, "bare"), oy.to_device(X, "bare"))
        with float_mode(mode):
            product = oy.to_host(queued)
    assert_same_bits(product, SUBNORMALS * X)


@in_each_mode
def test_verifying_sees_that_a_kernel_flushes(mode):
    backend = oy.Backend("flushing")
    backend.kernel(ops.reduce_sum, ["float64"])(lambda x, axis: np.zeros(()))
    x = np.array([2.0**-1040])
    with (
        oy.register_backend(backend),
        oy.use_device("flushing", verify=True),
        float_mode(mode),
        pytest.raises(oy.VerificationError),
    ):
        ops.reduce_sum(x)


def first_cases_and_results(kernel):
    """The bytes of the tensors of the kernel's first cases, and of its results for them."""
    arrays = []
    for case in islice(cases_for(kernel, layouts=False), 2):
        tensors = [tensor.copy() for tensor in case.tensors.values()]
        result = get_op(case.op)(*case.call.spread(tensors), **case.attrs, device="numpy")
        arrays += [*case.tensors.values(), *outputs_of(result)]
    return [array.tobytes() for array in arrays]


@pytest.mark.parametrize(
    "kernel",
    [kernel for kernel in oy.kernels(backend="numpy", dtype="float32") if kernel.op in ops.__all__],
    ids=lambda kernel: kernel.op,
)
def test_every_reference_kernel_and_its_cases(kernel):
    with float_mode("flush_both"), float_mode("upward"):
        unusual = first_cases_and_results(kernel)
    assert unusual == first_cases_and_results(kernel)


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode in ("flush_both", "upward")])
def test_a_program_that_is_in_the_mode_from_before_its_first_call(mode):
    """Tables, constants, a user's kernels and the kit's cases are all made in that mode."""
    source = f"""
    from tests.float_modes import float_mode

    least = np.zeros(1, np.uint8).view("float8_e8m0fnu")
    x = np.array([1, 0x3DCCCCCD], np.uint32).view(np.float32)

    with float_mode({mode!r}):
        from opyard.testing import check_backend, sample_values

        @oy.define_op
        def third(x, **_):
            return oy.Spec(x.shape, x.dtype)

        oy.register_kernel(third, "numpy", ["float32"], lambda x: (x * 4) / 3)
        right, wrong = oy.Backend("right"), oy.Backend("wrong")
        right.kernel(ops.logical_not, ["float32"])(lambda x: x.view(np.uint32) << 1 == 0)
        wrong.kernel(ops.logical_not, ["float32"])(lambda x: x.view(np.uint32) << 1 >> 24 == 0)
        oy.register_backend(right)
        oy.register_backend(wrong)
        specials = sample_values(np.random.default_rng(0), "float32", (64,), "special")
        ops.cast(least, dtype="float32", device="numpy")
        thirds = third(x, device="numpy")
        verdicts = check_backend("right").ok, check_backend("wrong").ok
        with oy.use_device("right", verify=True):
            truths = ops.logical_not(x).tolist()

    assert ops.cast(least, dtype="float32", device="numpy").item() == 2.0**-127
    assert (specials.view(np.uint32) == 1).any()
    assert thirds.tobytes() == ((x * 4) / 3).tobytes()
    assert (verdicts, truths) == ((True, False), [False, False])
    """
    run_python(source)
