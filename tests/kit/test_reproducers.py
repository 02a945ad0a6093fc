"""Failures are shrunk, and their reproducers run as they are."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opyard as oy
from opyard import testing
from opyard.ops.formats import CAST_TARGETS, LOGICAL_INPUTS
from opyard.testing.reproducer import write_reproducer
from tests.kit.planted import blocks, quantizers
from tests.kit.planted.catalog import FAULTS
from tests.processes import environment, install_plugin, run, run_python

WRAPS = """
    import numpy as np
    import opyard as oy

    backend = oy.Backend("wraps")

    @backend.kernel("logical_not", ["float32"])
    def logical_not(x):
        return (x.reshape(-1)[np.arange(x.size).astype(np.uint16)] == 0).reshape(x.shape)
"""


@pytest.mark.parametrize(
    ("function", "fault", "most"),
    [
        (quantizers.quantize_affine, "ties away", 1),
        (quantizers.quantize_linear, "first scale only", 2),
        (blocks.mx_quant, "nibbles swapped", 2),
        (blocks.grouped, "padding is zero", 2),
        (blocks.block_dequant, "nan scale gives zero", 4),
    ],
)
def test_a_failure_is_shrunk_to_a_few_elements(host, function, fault, most):
    planted = next(each for each in FAULTS if (each.function, each.fault) == (function, fault))
    oy.register_kernel(planted.op, host, planted.dtype, planted.kernel(), **planted.options)
    (failure,) = testing.check_backend(host).failures
    assert failure.case.size <= most, failure


def test_a_large_reproducer_is_short_and_runs_in_a_fresh_process(tmp_path):
    install_plugin(tmp_path, "wraps", WRAPS)
    source = (
        "from opyard import testing\nprint(testing.check_backend('wraps').failures[0].reproducer)"
    )
    reproducer = run_python(source, tmp_path).stdout
    assert len(reproducer) < 2000
    done = run(sys.executable, "-c", reproducer, status=1, env=environment(tmp_path))
    assert "AssertionError: logical_not(x: float32[" in done.stderr
    assert "elements are wrong" in done.stderr


def test_a_reproducer_fails_if_the_kernel_is_gone(host):
    case = testing.Case("logical_not", {"x": np.ones(3)})
    with pytest.raises(AssertionError, match="No kernel of the device"):
        testing.check_case(host, case)
    testing.check_case("numpy", case)


@settings(deadline=None, derandomize=True, max_examples=150)
@given(
    dtype=st.sampled_from(sorted({*LOGICAL_INPUTS, *CAST_TARGETS}, key=str)),
    shape=st.sampled_from([(), (0, 2), (1,), (3,), (2, 40), (7, 99)]),
    seed=st.integers(0, 1000),
    attribute=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: st.lists(inner, max_size=3) | st.lists(inner, max_size=3).map(tuple),
        max_leaves=4,
    ),
)
def test_a_reproducer_gives_back_the_same_bits(dtype, shape, seed, attribute):
    x = testing.sample_values(np.random.default_rng(seed), dtype, shape)
    case = testing.Case("cast", {"x": x}, {"round_mode": attribute})
    *setup, _check = write_reproducer(oy.as_device("numpy"), case, [], 1).splitlines()
    namespace = {}
    exec("\n".join(setup), namespace)
    copy = namespace["case"].tensors["x"]
    assert (copy.dtype, copy.shape, copy.tobytes()) == (dtype, shape, x.tobytes())
    assert repr(namespace["case"].attrs) == repr(case.attrs)
