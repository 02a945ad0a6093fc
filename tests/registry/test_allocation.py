"""Large results reuse the memory of dead ones, and never that of anything still alive."""

import tracemalloc

import numpy as np
import pytest

import opyard as oy

MIB = 2**20


@pytest.fixture(autouse=True)
def _no_spare_blocks():
    oy.release_memory()
    yield
    oy.release_memory()


def large(mebibytes=40):
    return oy.empty(mebibytes * MIB, "uint8", "cpu")


def test_a_dead_result_is_reused():
    first = large()
    first[:4] = [1, 2, 3, 4]
    del first
    assert large()[:4].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "hold",
    [
        lambda x: x[8:].view("f4").reshape(2, -1)[1:],
        memoryview,
        lambda x: np.from_dlpack(oy.to_dlpack(x)),
    ],
    ids=["view", "buffer", "dlpack"],
)
def test_whatever_shares_a_result_keeps_it(hold):
    held = hold(large())
    assert not np.may_share_memory(held, large())


def test_what_is_kept_is_bounded_and_gives_way():
    tracemalloc.start()
    try:
        results = [large() for _ in range(10)]
        del results
        assert 40 * MIB < tracemalloc.get_traced_memory()[0] < 258 * MIB
        other_size = large(50)
        assert tracemalloc.get_traced_memory()[0] < other_size.nbytes + MIB
        del other_size
        oy.release_memory()
        assert tracemalloc.get_traced_memory()[0] < MIB
    finally:
        tracemalloc.stop()
