"""Outputs appear whole or not at all, however the command ends."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from opyard.writing import whole_folder
from tests.processes import TIMEOUT, environment, run, run_python

# This sends the signal just before the output would be renamed into place.
STOP = """
import os, sys

def stop(event, arguments):
    if event == "os.rename" and str(arguments[0]).endswith(".partial"):
        os.kill(os.getpid(), {number})

sys.addaudithook(stop)
"""
RUN = "run logical_not [1,0] --device numpy -o y.npy"
CHECK = "check numpy --op logical_not --dtype bool --junit report.xml"
VECTORS = "vectors logical_not --dtype bool --max-elements 10 -o v"


@pytest.mark.parametrize(
    ("words", "name"),
    [(RUN, "SIGTERM"), (CHECK, "SIGHUP"), (VECTORS, "SIGTERM"), (VECTORS, "SIGUSR1")],
)
def test_a_signal_leaves_nothing(tmp_path, words, name):
    number = int(signal.Signals[name])
    (tmp_path / "stop.py").write_text(STOP.format(number=number))
    command = [sys.executable, "-m", "opyard", *words.split(), "--import", "stop.py"]
    run(*command, status=-number, cwd=tmp_path, env=environment(PYTHONDONTWRITEBYTECODE=1))
    assert os.listdir(tmp_path) == ["stop.py"]


def test_a_signal_removes_every_partial_output_of_its_own_process_only(tmp_path):
    source = f"""
        import os, signal, warnings
        from pathlib import Path
        from opyard.writing import whole_file, whole_folder

        warnings.simplefilter("ignore")
        os.chdir({str(tmp_path)!r})
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # As under nohup.
        with whole_folder(Path("a")), whole_file(Path("b")):
            if os.fork() == 0:
                signal.raise_signal(signal.SIGTERM)
            os.wait()
            signal.raise_signal(signal.SIGHUP)
            print(len(os.listdir()), flush=True)
            signal.raise_signal(signal.SIGTERM)
    """
    assert run_python(source, status=-signal.SIGTERM).stdout == "2\n"
    assert os.listdir(tmp_path) == []


def test_an_empty_folder_is_replaced_where_a_rename_cannot_do_that(tmp_path, monkeypatch):
    def rename_as_on_windows(source, target, rename=os.rename):
        if os.path.isdir(target):
            raise PermissionError(13, "Access is denied")
        rename(source, target)

    monkeypatch.setattr(os, "rename", rename_as_on_windows)
    monkeypatch.setattr(os, "replace", rename_as_on_windows)
    (target := tmp_path / "private").mkdir(mode=0o700)
    with whole_folder(target) as folder:
        (folder / "file").touch()
    assert os.listdir(target) == ["file"]
    assert target.stat().st_mode & 0o777 == 0o700
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_a_file_that_appears_meanwhile_is_not_lost(tmp_path):
    (target := tmp_path / "out").mkdir()
    with pytest.raises(ValueError, match="can't write"), whole_folder(target):
        (target / "theirs").touch()
    assert sorted(tmp_path.rglob("*")) == [target, target / "theirs"]


def test_a_closed_pipe_does_not_cost_the_report(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "opyard", *CHECK.split()]
    options = {"cwd": tmp_path, "env": environment(), "timeout": TIMEOUT}
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, **options)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    assert "<testsuite" in Path(tmp_path, "report.xml").read_text()
