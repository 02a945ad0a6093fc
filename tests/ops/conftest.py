import pytest

from tests.ops.compare import DEVICES


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param
