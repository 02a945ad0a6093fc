import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def pytest_collection_modifyitems(items):
    """The loaders and the peer warn of many things that are not opyard's to mend."""
    for item in items:
        if item.path.is_relative_to(HERE):
            item.add_marker(pytest.mark.filterwarnings("ignore"))


@pytest.fixture
def folder(tmp_path):
    """A temporary folder that is removed at once, since checkpoints are large."""
    yield tmp_path
    shutil.rmtree(tmp_path)
