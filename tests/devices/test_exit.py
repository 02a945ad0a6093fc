"""A launch that fails is reported even if the program never waits for it."""

import os

import pytest

from tests.processes import run_python

CHIP = """
import sys

def broken(x):
    raise RuntimeError("the kernel broke")

chip = oy.simulate("chip", profile="sim_xpu")
oy.register_kernel("logical_not", "chip", "float32", broken)
x = oy.to_device(np.ones(3, np.float32), "chip")
"""
BAD_SCALE = """
x, scale = (oy.to_device(np.float32(value), "{}") for value in (1, -1))
ops.quantize_linear(x, scale)
"""
ON_A_DROPPED_STREAM = """
with oy.use_stream(oy.Stream("chip")):
    ops.logical_not(x)
oy.current_stream("chip").synchronize()
"""
ON_A_WITHDRAWN_CHIP = """
import gc
ops.logical_not(x)
chip.undo()
del x, chip
gc.collect()
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.mark.parametrize(
    ("program", "report"),
    [
        (CHIP + "ops.logical_not(x)", "the kernel broke"),
        (CHIP + ON_A_DROPPED_STREAM, "queued on stream 1 of chip:0"),
        (CHIP + ON_A_WITHDRAWN_CHIP, "the kernel broke"),
        (CHIP + "import atexit; atexit.register(ops.logical_not, x)", "the kernel broke"),
        (CHIP + "ops.logical_not(x); sys.exit(0)", "the kernel broke"),
        (BAD_SCALE.format("sim:1"), "scale must be finite"),
        (BAD_SCALE.format("sim_xpu"), "scale must be finite"),
    ],
    ids=["own", "dropped stream", "withdrawn chip", "exit handler", "sys.exit", "sim", "sim_xpu"],
)
def test_the_error_is_printed_and_the_process_fails(program, report):
    assert report in run_python(program, status=120).stderr


def test_the_shutdown_still_loses_nothing(tmp_path):
    path = tmp_path / "log"
    start = "import atexit; atexit.register(print, 'handled')\n"
    end = f"log = open({str(path)!r}, 'w'); log.write('kept'); print('out')"
    done = run_python(start + BAD_SCALE.format("sim") + end, status=120)
    assert (done.stdout, path.read_text()) == ("out\nhandled\n", "kept")


def test_an_error_that_was_handled_is_not_reported_again():
    ending = "try:\n    oy.to_host(ops.logical_not(x))\nexcept RuntimeError:\n    ops.abs_max(x)"
    assert run_python(CHIP + ending).stderr == ""


def test_an_uncaught_exception_keeps_its_status():
    errors = run_python(CHIP + "ops.logical_not(x); 1 / 0", status=1).stderr
    assert "ZeroDivisionError" in errors
    assert "the kernel broke" in errors


@needs_fork
def test_a_child_reports_its_own_failures_and_not_its_parents():
    children = """
import multiprocessing
ops.logical_not(x)
for work in (ops.abs_max, ops.logical_not):
    child = multiprocessing.get_context("fork").Process(target=work, args=(x,))
    child.start()
    child.join()
    print(child.exitcode)
try:
    oy.synchronize("chip")
except RuntimeError:
    print("the parent's")
"""
    done = run_python(CHIP + children, PYTHONWARNINGS="ignore")
    assert done.stdout == "0\n1\nthe parent's\n"
    assert done.stderr.count("the kernel broke\n  This error") == 1


@needs_fork
def test_a_child_of_a_bare_fork_reports_too():
    child = """
import os
if os.fork() == 0:
    ops.logical_not(x)
else:
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    done = run_python(CHIP + child)
    assert done.stdout == "120\n"
    assert "the kernel broke" in done.stderr
