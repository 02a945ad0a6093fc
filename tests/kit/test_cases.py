"""What the built-in ops' cases hold."""

import numpy as np
import pytest

import opyard as oy
from opyard import testing
from opyard.ops.formats import CAST_TARGETS, LOGICAL_INPUTS
from opyard.registry.op.catalog import schema_of
from opyard.testing.layouts import LAYOUTS, guarded, laid_out
from tests.model_ops.names import MODEL_OPS
from tests.processes import run_python

# The model ops are many, and so most have smaller cases. So do those that only convert weights.
WITH_SMALLER_CASES = {
    *MODEL_OPS,
    "pack_nibbles",
    "unpack_nibbles",
    "search_scales",
    "scaled_matmul",
} - {
    *("cast", "multiply", "reduce_sum"),
    *("logical_not", "logical_and", "logical_or", "logical_xor"),
}
FIRST_KERNELS = {kernel.op: kernel for kernel in reversed(oy.kernels(backend="numpy"))}


def fingerprint(kernel, seed):
    return [
        (repr(case), [x.tobytes() for x in case.tensors.values()])
        for case in testing.cases_for(kernel, seed)
    ]


def key_of(case):
    """The name and the Spec of the tensor that picks the kernel, or else of the result."""
    return case.key, case.call.inputs.get(case.key, case.call.outputs[0])


@pytest.mark.parametrize("kernel", FIRST_KERNELS.values(), ids=list(FIRST_KERNELS))
def test_every_op_gets_every_kind_of_case(kernel):
    cases, schema = list(testing.cases_for(kernel)), schema_of(kernel.op)
    sizes = {key_of(case)[1].size for case in cases}
    if kernel.op in WITH_SMALLER_CASES:
        assert min(sizes) <= 1
        assert max(case.size for case in cases) > 2**16
    else:
        assert {0, 1} <= sizes or {0, 2} <= sizes
        assert max(case.size for case in cases) > 2**20
        assert max(max(key_of(case)[1].shape, default=0) for case in cases) > 2**16
    if schema.key and schema.key not in schema.in_place:
        has_rows = any(key_of(case)[1].ndim > 1 for case in cases)
        needless = {"permuted"} if has_rows else {"permuted", "transposed", "padded"}
        assert {case.layout_of(key_of(case)[0]) for case in cases} >= set(LAYOUTS) - needless
    # The kernel's dtype settles `packed` for a dequantizer, and `dtype` where there is no tensor.
    for name in schema.attrs.keys() - {{"y": "packed", None: "dtype"}.get(schema.key)}:
        assert len({repr(case.call.attrs[name]) for case in cases}) > 1, name
    # It also settles whether x holds codes, which have scales.
    for name in set(schema.tensors[schema.required_tensors :]) - {"x_scale"}:
        assert {name in case.tensors for case in cases} == {False, True}


def test_the_seed_alone_decides_the_cases():
    (kernel,) = oy.kernels("cast", "sim_xpu", "float16")
    assert fingerprint(kernel, 1) == fingerprint(kernel, 1) != fingerprint(kernel, 2)


def test_cases_are_the_same_in_every_process():
    source = """
        import zlib
        from opyard import testing
        (kernel,) = oy.kernels("grouped_dynamic_block_quant", "sim_npu", "float16")
        for case in testing.cases_for(kernel):
            print(case, zlib.crc32(case.tensors["x"].tobytes()))
    """
    first, second = (run_python(source, PYTHONHASHSEED=seed).stdout for seed in (1, 2))
    assert first == second != ""


def test_importing_opyard_does_not_load_the_cases():
    run_python("import sys; assert 'opyard.ops.sampling' not in sys.modules")


@pytest.mark.parametrize("dtype", sorted({*LOGICAL_INPUTS, *CAST_TARGETS}, key=str), ids=str)
def test_values_come_in_every_dtype(dtype):
    rng = np.random.default_rng(0)
    for kind in testing.VALUE_KINDS:
        values = testing.sample_values(rng, dtype, (3, 50), kind)
        assert (values.dtype, values.shape) == (dtype, (3, 50))
        assert len({value.tobytes() for value in values.flat}) > 1


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4), (3, 0, 2)])
def test_a_layout_keeps_the_values_and_stays_inside_its_guards(layout, shape):
    given = np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)
    values = testing.Case("logical_not", {"x": given}, layouts={"x": layout}).tensors["x"]
    room = guarded(values, 0x7B, layout)
    room.array[...] = values
    assert room.array.tolist() == values.tolist()
    assert not room.trespassed()
    assert values.size == 0 or room.array.strides == laid_out(values, layout).strides
