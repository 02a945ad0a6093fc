"""The option `--share`, with which CI repeats the suite in other environments."""

import pytest

from tests.conftest import share_of


@pytest.mark.parametrize("count", range(1, 11))
def test_each_share_has_a_case_and_together_they_have_all(count):
    cases = list(range(count))
    shares = [share_of(cases, part, 3) for part in (1, 2, 3)]
    assert all(1 <= len(share) <= count // 3 + 1 for share in shares)
    assert set().union(*shares) == set(cases)
    assert share_of(cases, 1, 1) == cases
