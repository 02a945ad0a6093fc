"""The rows cover every op, and the formulas that the peers run compute what the ops do."""

import numpy as np
import pytest

import opyard as oy
from benchmarks.agreement import compare
from benchmarks.calls import flat_outputs
from benchmarks.cases import CASES
from benchmarks.contenders import load
from benchmarks.contenders.bare_loop import FILL, move
from benchmarks.contenders.ours import public_call
from benchmarks.rows import all_rows
from opyard import ops
from tests.model_ops.names import MODEL_OPS


def test_every_op_has_a_row_and_names_are_unique():
    rows = all_rows()
    # These are timed in whole models, in whole conversions, or by a benchmark of their own.
    elsewhere = {*MODEL_OPS, "search_scales", "scaled_matmul", "pack_nibbles", "unpack_nibbles"}
    assert {row.case.op for row in rows} | elsewhere == set(ops.__all__)
    assert len({row.name for row in rows}) == len(rows)


def test_a_seed_gives_the_same_fresh_shapes():
    assert all_rows(1) == all_rows(1)
    assert all_rows(1) != all_rows(2)
    for fresh, listed in zip(all_rows(1), all_rows(), strict=True):
        assert listed.size / 4 < fresh.size < listed.size * 4


@pytest.mark.parametrize("shape", [(144, 192), (134, 202)], ids=str)
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.op}: {case.label}")
def test_each_numpy_spelling_agrees_with_the_op(case, shape):
    with oy.use_device("numpy"):
        call = case.build(shape)
        ours = [np.asarray(output) for output in flat_outputs(public_call(call)())]
    assert call.op == case.op
    spellings = list(load("numpy").spellings(call))
    assert spellings
    for spelling in spellings:
        theirs = [np.asarray(output) for output in flat_outputs(spelling.prepare()())]
        assert compare(call, ours, theirs) in ("", "sums in another order")


@pytest.mark.slow
@pytest.mark.parametrize(("lanes", "streaming"), [(1, False), (4, True)])
@pytest.mark.parametrize("size", [0, 5, 64, 1000, 100_003])
def test_the_bare_loop_writes_its_outputs_and_nothing_else(size, lanes, streaming):
    source, arena = np.zeros(3 * size + 7, np.uint8), np.zeros(2 * size + 300, np.uint8)
    spans = slice(70, 70 + size), slice(200 + size, 200 + size + size // 32)
    expected = arena.copy()
    for span in spans:
        expected[span] = FILL
    move((source, *(arena[span] for span in spans)), 1, 1, lanes, streaming)
    np.testing.assert_array_equal(arena, expected)
    assert not source.any()
