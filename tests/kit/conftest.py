import pytest

import opyard as oy
from opyard.registry.call.definition import remove_op


@pytest.fixture
def host():
    """The name of an empty back end on host memory."""
    with oy.register_backend("port"):
        yield "port"


@pytest.fixture
def chip():
    """The name of an empty simulated chip."""
    with oy.simulate("chip", devices=2):
        yield "chip"


@pytest.fixture
def own_ops():
    """Withdraws the ops that a test defines."""
    before = set(oy.op_names())
    yield
    for name in set(oy.op_names()) - before:
        remove_op(name.removeprefix("opyard::"))
