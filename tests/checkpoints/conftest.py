import pytest

from tests.checkpoints.models import llama, save


@pytest.fixture
def source(tmp_path):
    """A small dense model in three shards."""
    return save(tmp_path / "source", llama(), shards=3)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
