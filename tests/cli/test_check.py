import json
import sys
from xml.etree import ElementTree

import pytest

from tests.processes import environment, run

PORT = """
import opyard as oy

print("loading")
oy.simulate("mychip")

@oy.register_kernel("logical_not", "mychip", ["int8", "float32"])
def logical_not(x):
    print("launching")
    return ~(x > 0) & ~(x < 0)
"""


def test_a_passing_backend_ends_with_status_0(opyard):
    report = opyard.json("check", "sim_npu", "--op", "logical_not", "--dtype", "bool,int8")
    assert (report["ok"], report["count"]) == (True, 2)


def test_checking_nothing_ends_with_status_1(opyard):
    assert "nothing was checked" in opyard("check", "sim_npu", "--op", "cast", status=1).out


@pytest.mark.parametrize("source", ["it's mine.py", "mine", "rich.py"])
def test_a_users_module_is_checked_and_its_reproducer_runs_anywhere(tmp_path, source):
    (tmp_path / source).with_suffix(".py").write_text(PORT)
    words = ["check", "mychip", "--import", source, "--junit", "report.xml", "--json"]
    done = run(sys.executable, "-P", "-m", "opyard", *words, status=1, cwd=tmp_path)
    passed, failed = json.loads(done.stdout)["kernels"]
    assert (passed["status"], failed["status"]) == ("passed", "failed")
    suite = ElementTree.parse(tmp_path / "report.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    again = run(sys.executable, "-c", failed["failure"]["reproducer"], status=1)
    assert "got True, expected False" in again.stderr


def test_a_terminal_gets_a_progress_bar_and_an_unspoilt_report():
    words = ["check", "numpy", "--op", "logical_not", "--dtype", "int8", "--json"]
    done = run(sys.executable, "-m", "opyard", *words, env=environment(FORCE_COLOR=1, TERM="xterm"))
    assert "logical_not-numpy-int8" in done.stderr
    assert json.loads(done.stdout)["ok"]
