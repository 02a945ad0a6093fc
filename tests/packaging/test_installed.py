"""The package as users get it, used from outside the checkout."""

import os
import re
import shutil
import sys

import pytest

from tests.processes import run

USER_PROGRAM = """\
from typing import Unpack

import numpy as np

import opyard as oy
from opyard import ops


@oy.define_op
def leaky(x: oy.Tensor, *, slope: float = 0.1, **_: Unpack[oy.Placement]) -> oy.Tensor:
    return oy.Spec(x.shape, x.dtype)


x = np.ones((2, 2), np.float32)
leaky(x, slope=0.2, device="cpu", out=x).tolist()
ops.quantize_linear(x, 2.0, round_type=1, device="sim:0", out=x)
codes, scale = ops.dynamic_block_quant(x, col_block_size=2)
with oy.use_device("sim", fallback="error"), oy.trace() as log:
    ops.dynamic_block_quant(x).scale.tolist()
copied: int = log.bytes_copied

leaky(x, slope="steep")  # wrong
ops.quantize_linear(x)  # wrong
ops.quantize_linear(x, 2.0, round_typ=1)  # wrong
ops.dynamic_block_quant(x, col_block_size="wide")  # wrong
ops.dynamic_block_quant(x).scales  # wrong
oy.use_device("sim", fallback="never")  # wrong
"""


@pytest.fixture(scope="module", params=["wheel", "git"])
def scripts(request, checkout, dist, tmp_path_factory):
    """The bin folder of a new environment that has opyard and nothing but what it requires."""
    home = tmp_path_factory.mktemp(request.param)
    source = next(dist.glob("*.whl")) if request.param == "wheel" else f"git+{checkout.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", home, env=None)
    pip = (sys.executable, "-m", "pip", "--python", home / "bin" / "python")
    run(*pip, "install", "--no-compile", source, cwd=home, env=None)
    return home / "bin"


@pytest.fixture
def run_outside(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return lambda *command, **options: run(*command, cwd=tmp_path, env=env, **options).stdout


def test_the_quickstart_runs(scripts, checkout, run_outside, tmp_path):
    shutil.copy(checkout / "examples" / "quickstart.py", tmp_path)
    location = run_outside(scripts / "python", "-c", "import opyard; print(opyard.ops.__file__)")
    assert location.startswith(str(scripts.parent))
    assert "sim:0" in run_outside(scripts / "python", "quickstart.py")


def test_the_command_checks_a_shipped_profile(scripts, run_outside):
    words = ("check", "sim_xpu", "--op", "quantize_linear")
    assert "sim_xpu" in run_outside(scripts / "opyard", *words)


def test_a_user_s_mypy_sees_the_real_signatures(scripts, run_outside, tmp_path):
    (tmp_path / "user.py").write_text(USER_PROGRAM)
    options = ("--strict", "--python-executable", scripts / "python")
    report = run_outside(sys.executable, "-m", "mypy", *options, "user.py", status=1)
    lines = enumerate(USER_PROGRAM.splitlines(), start=1)
    expected = {f"user.py:{number}" for number, line in lines if line.endswith("# wrong")}
    assert set(re.findall(r"^(\S+): error", report, re.MULTILINE)) == expected
