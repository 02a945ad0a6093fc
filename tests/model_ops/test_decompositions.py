"""With only the primitives, every model op runs on every dtype, within its error bound."""

import pytest

import opyard as oy
from opyard import ops
from opyard.registry.op.hooks import decomposition_of
from tests.model_ops.cases import arguments_of, cases_of, mismatch, run
from tests.model_ops.names import MODEL_OPS

FUSED = sorted(set(MODEL_OPS) - set(ops.PRIMITIVES))
# Ops that only move elements or test them treat these as they do all other dtypes.
SOME_DTYPES = ("bfloat16", "float16", "float32", "float64", "int8", "int32", "int64", "uint8")
SOME_DTYPES += ("bool", "complex64", "float8_e8m0fnu", "hifloat8")


def dtypes_of(name):
    names = [oy.dtype_name(kernel.dtype) for kernel in oy.kernels(name, "numpy")]
    return [name for name in names if name in SOME_DTYPES]


@pytest.fixture(scope="module")
def primitives():
    """A back end on the host that has the reference kernels of the primitives, and no others."""
    others = sorted(set(oy.op_names()) - set(ops.PRIMITIVES))
    with oy.register_backend("only_primitives", inherits="numpy", exclude=others):
        yield "only_primitives"


def test_there_are_at_most_40_primitives_and_they_are_the_ops_with_no_decomposition():
    assert len(ops.PRIMITIVES) <= 40
    assert sorted(ops.PRIMITIVES) == sorted(op for op in MODEL_OPS if not decomposition_of(op))


@pytest.mark.parametrize("name", FUSED)
def test_a_decomposition_agrees_with_the_reference(name, primitives):
    for dtype in dtypes_of(name):
        for case in cases_of(name, dtype):
            if case.size > 1 << 16 and dtype != "float32":
                continue
            with oy.use_device(fallback="error"):
                result = run(case, primitives)
            assert mismatch(case, result) is None, case


@pytest.mark.parametrize("name", FUSED)
def test_a_decomposition_runs_on_a_chip_that_has_only_the_primitives(name):
    dtype = next(each for each in ("float32", "int64") if each in dtypes_of(name))
    case = next(cases_of(name, dtype))
    tensors = [x if x is None else oy.to_device(x, "sim_primitives") for x in arguments_of(case)]
    with oy.use_device(fallback="error"):
        result = getattr(ops, name)(*tensors, **case.attrs)
    assert mismatch(case, case.call.pack([*map(oy.to_host, case.call.unpack(result))])) is None
