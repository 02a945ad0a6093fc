"""What `--import` loads, and what that code can and can't do to a command."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.processes import environment, install_plugin, run

ACME = """
import opyard as oy

child = oy.Backend("child", inherits="acme")
backend = oy.Backend("acme")

@backend.kernel("logical_not", ["bool"])
def logical_not(x):
    {body}
"""
RIGHT = ACME.format(body="return ~x")
RUN = ("run", "logical_not", "x.npy", "-o", "y.npy", "--device", "acme", "--import", "acme.py")


@pytest.fixture(autouse=True)
def _input(opyard):
    np.save("x.npy", [True, False])


def command(*words, **options):
    return run(sys.executable, "-m", "opyard", *words, **options)


@pytest.mark.parametrize("source", ["acme.py", "acme", "ACME.PY"])
def test_a_backend_that_is_only_defined_is_registered(source):
    Path("acme.py" if source == "acme" else source).write_text(RIGHT)
    done = command("check", "child", "--import", source, "--import", source, "--json")
    assert [each["status"] for each in json.loads(done.stdout)["kernels"]] == ["passed"]


def test_the_imported_file_is_checked_and_not_an_installed_copy(tmp_path):
    (site := tmp_path / "site").mkdir()
    install_plugin(site, "acme", RIGHT)
    Path("acme.py").write_text(ACME.format(body="return x.copy()"))
    done = command("check", "acme", "--import", "acme.py", status=1, env=environment(site))
    assert "expected" in done.stdout
    command("check", "acme", "--import", "acme_plugin", env=environment(site))


def test_two_backends_of_one_name_are_refused():
    Path("one.py").write_text(RIGHT)
    Path("two.py").write_text(RIGHT)
    done = command("devices", "--import", "one.py", "--import", "two.py", status=2)
    assert "a back end 'acme' already" in done.stderr


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("chip", "chip.py"),
        ("chip", "symbolic.xml"),
        ("chip.py", "hard.xml"),
        ("chip.py", "sdk/__init__.py"),
        ("chip.py", "sdk/table.xml"),
        ("chip.py", "late.txt"),
    ],
)
def test_a_report_overwrites_nothing_that_is_read(source, output):
    Path("sdk").mkdir()
    Path("sdk/__init__.py").write_text("open('sdk/table.xml').close()")
    for name in ("sdk/table.xml", "late.txt"):
        Path(name).write_text("mine")
    Path("chip.py").write_text("import sdk" + ACME.format(body="open('late.txt'); return ~x"))
    os.symlink("chip.py", "symbolic.xml")
    os.link("chip.py", "hard.xml")
    before = Path(output).read_text()
    done = command("check", "acme", "--import", source, "--junit", output, status=2)
    assert "would overwrite" in done.stderr
    assert Path(output).read_text() == before


def test_a_report_replaces_an_earlier_one_of_any_name():
    Path("acme.py").write_text(RIGHT)
    for _ in range(2):
        command("check", "acme", "--import", "acme.py", "--junit", "report")
    assert "<testsuite" in Path("report").read_text()


def test_a_result_overwrites_no_table_of_a_kernel():
    np.save("y.npy", [True, False])
    Path("acme.py").write_text(ACME.format(body="import numpy; return numpy.load('y.npy')[x * 1]"))
    assert "would overwrite the input" in command(*RUN, status=2).stderr
    assert np.load("y.npy").tolist() == [True, False]


@pytest.mark.parametrize("error", ["SystemExit(0)", "BrokenPipeError('the chip hung up')"])
def test_a_kernel_that_gives_up_is_reported(error):
    Path("acme.py").write_text(ACME.format(body=f"raise {error}"))
    assert error.partition("(")[0] in command(*RUN, status=2).stderr
    assert not Path("y.npy").exists()


@pytest.mark.parametrize("words", [RUN, ("check", "acme", "--import", "acme.py")])
def test_what_python_and_c_code_print_does_not_spoil_the_json(words):
    body = "print('Python'); ctypes.CDLL(None).puts(b'from C'); return ~x"
    leaving = "import atexit, ctypes\natexit.register(print, 'leaving')\n"
    Path("acme.py").write_text(leaving + ACME.format(body=body))
    done = command(*words, "--json")
    assert json.loads(done.stdout)
    assert {"Python", "leaving"} <= set(done.stderr.splitlines())


def test_a_queued_kernel_that_fails_unobserved_is_reported():
    Path("queue_it.py").write_text(
        "import opyard as oy\n"
        "oy.simulate('chip')\n"
        "oy.register_kernel('logical_not', 'chip', 'bool', lambda x: 1 / 0)\n"
        "kept = oy.ops.logical_not(oy.to_device([True], 'chip'))\n"
    )
    done = command("explain", "abs_max", "float32[2]", "--import", "queue_it.py", status=2)
    assert "division by zero" in done.stderr
