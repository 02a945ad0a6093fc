import sys

import pytest

from tests.processes import ROOT, environment, install_plugin, run

PLUGIN = """
    import opyard as oy

    backend = oy.Backend("plugged", inherits="numpy")
"""


@pytest.mark.parametrize(("device", "backend"), [("cpu", "numba"), ("plugged:0", "plugged")])
def test_chunks_on_workers_give_the_bytes_of_a_single_call(tmp_path, device, backend):
    install_plugin(tmp_path, "plugged", PLUGIN)
    command = (sys.executable, ROOT / "examples" / "quantize_with_dask.py", "--device", device)
    printed = run(*command, env=environment(tmp_path), cwd=tmp_path).stdout
    assert f"8 chunks ran on {backend} in process" in printed
    assert printed.count("the same bytes as a single call") == 2
