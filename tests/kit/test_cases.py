"""What the built-in ops' cases hold."""

import numpy as np
import pytest

import opyard as oy
from opyard import testing
from opyard.ops.formats import CAST_TARGETS, LOGICAL_INPUTS
from opyard.registry.op.catalog import schema_of
from opyard.testing.layouts import LAYOUTS, guarded, laid_out
from tests.processes import run_python

FIRST_KERNELS = {kernel.op: kernel for kernel in reversed(oy.kernels(backend="numpy"))}


def fingerprint(kernel, seed):
    return [
        (repr(case), [x.tobytes() for x in case.tensors.values()])
        for case in testing.cases_for(kernel, seed)
    ]


@pytest.mark.parametrize("kernel", FIRST_KERNELS.values(), ids=list(FIRST_KERNELS))
def test_every_op_gets_every_kind_of_case(kernel):
    cases, schema = list(testing.cases_for(kernel)), schema_of(kernel.op)
    keys = [case.tensors[schema.key] for case in cases]
    assert {0, 1} <= {x.size for x in keys} or {0, 2} <= {x.size for x in keys}
    assert max(case.size for case in cases) > 2**20
    assert max(max(x.shape, default=0) for x in keys) > 2**16
    assert {case.layout_of(schema.key) for case in cases} >= set(LAYOUTS) - {"permuted"}
    # A dequantizer's dtype settles whether its codes are packed.
    for name in schema.attrs.keys() - ({"packed"} if schema.key == "y" else set()):
        assert len({repr(case.call.attrs[name]) for case in cases}) > 1, name
    for name in schema.tensors[schema.required_tensors :]:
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
