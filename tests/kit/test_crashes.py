"""`opyard check` survives kernels that end or stall their process."""

import json
import sys
from xml.etree import ElementTree

import pytest

import opyard as oy
from opyard import testing
from tests.processes import run

PORT = """
import ctypes, os, re
import opyard as oy

backend = oy.Backend("port")

@backend.kernel("logical_not", "int8")
def segfaults(x):
    return ctypes.string_at(0) if x.size == 0 else x == 0

@backend.kernel("logical_not", ["int16", "uint8", "uint16"])
def holds_the_gil(x):
    return re.match("(a*)*b", "a" * 99) if x.size == 0 else x == 0

@backend.kernel("logical_not", "int32")
def leaves(x):
    return os._exit(0) if x.ndim == 0 else x == 0

@backend.kernel("logical_not", "int64")
def right(x):
    os.write(1, b"noise")
    return x == 0
"""


@pytest.mark.slow
def test_a_crash_or_a_hang_is_that_kernels_failure_and_the_run_goes_on(tmp_path):
    (tmp_path / "port.py").write_text(PORT)
    words = ["check", "port", "--import", "port.py", "--junit", "report.xml", "--json"]
    done = run(sys.executable, "-m", "opyard", *words, "--timeout", "3", status=1, cwd=tmp_path)
    results = {each["dtype"]: each for each in json.loads(done.stdout)["kernels"]}
    messages = {
        dtype: each["failure"]["message"] for dtype, each in results.items() if each["failure"]
    }
    assert "SIGSEGV" in messages["int8"]
    assert "in segfaults" in messages["int8"]
    assert "did not end within 3 seconds" in messages["int16"]
    assert "exit status 0" in messages["int32"]
    assert results["uint16"]["status"] == "not checked"
    assert results["int64"]["status"] == "passed"
    assert ElementTree.parse(tmp_path / "report.xml").find("testsuite").get("failures") == "4"
    again = run(sys.executable, "-c", results["int8"]["failure"]["reproducer"], status=1)
    assert "AssertionError: logical_not(x: int8[0])" in again.stderr


def test_a_back_end_that_only_this_process_has_is_checked_here(host, capsys):
    oy.register_kernel("logical_not", host, "int8", lambda x: x == 0)
    assert testing.check_backend(host, isolated=True, stretch=False).ok
    assert "running kernels in this process" in capsys.readouterr().err


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf"), "3"])
def test_a_timeout_must_be_a_positive_number(timeout):
    with pytest.raises(ValueError, match=r"^timeout must be"):
        testing.check_backend("numpy", timeout=timeout)
