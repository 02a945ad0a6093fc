"""Every back end gives the results of Paddle, CANN's golden scripts, en-dtypes and torchao."""

import pytest

from tests.ops import vectors


@pytest.mark.parametrize("vector", [v for op in vectors.OPS for v in vectors.load(op)], ids=str)
def test_vector(vector, device):
    vectors.check(vector, device)
