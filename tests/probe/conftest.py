import pytest

import opyard as oy
from tests.cli.conftest import opyard  # noqa: F401


@pytest.fixture
def chip():
    with oy.simulate("mychip"):
        yield "mychip"
