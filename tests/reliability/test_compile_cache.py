"""Whatever state Numba's cache on disk is in, the result is right."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.processes import ROOT, environment, run

PROGRAM = """
import numpy as np
from opyard import ops

print(ops.multiply(np.float32([1.5, -2, 3]), np.float32([2, 4, 5]), device="numba").tolist())
"""
RIGHT = "[3.0, -8.0, 15.0]\n"


def multiply(cache, prelude="", cwd=ROOT, **variables):
    env = environment(NUMBA_CACHE_DIR=cache, **variables)
    return run(sys.executable, "-c", prelude + PROGRAM, env=env, cwd=cwd).stdout


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def filled_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("filled") / "not" / "there" / "yet"
    assert multiply(cache) == RIGHT
    assert files_in(cache)
    return cache


@pytest.fixture
def cache(filled_cache, tmp_path):
    return shutil.copytree(filled_cache, tmp_path / "cache")


@pytest.fixture
def install(tmp_path):
    """A copy of the package, which a program started in this folder imports."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "opyard", tmp_path / "site" / "opyard", ignore=ignore).parent


def test_a_later_process_compiles_nothing(cache):
    before = files_in(cache)
    assert multiply(cache) == RIGHT
    assert files_in(cache) == before


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 0.5, None], ids=["emptied", "halved", "deleted"])
def test_a_damaged_cache_is_rebuilt(cache, pattern, kept):
    damaged = list(cache.rglob(pattern))
    assert damaged
    for path in damaged:
        if kept is None:
            path.unlink()
        else:
            os.truncate(path, int(path.stat().st_size * kept))
    before = files_in(cache)
    assert multiply(cache) == RIGHT
    assert all(files_in(cache)[path] != before.get(path) for path in damaged)


def test_processes_may_race_to_fill_the_cache(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(multiply, [tmp_path] * 4)) == [RIGHT] * 4
    assert multiply(tmp_path) == RIGHT


def test_with_nowhere_to_write_it_compiles_uncached(install, tmp_path):
    # Permissions don't stop root, but nobody can make a folder where a file is in the way.
    blocked = tmp_path / "file"
    blocked.touch()
    for package in list(install.rglob("__init__.py")):
        (package.parent / "__pycache__").touch()
    assert multiply(blocked, cwd=install, HOME=blocked, XDG_CACHE_HOME=blocked) == RIGHT
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_full_disk_does_no_harm(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    assert multiply(tmp_path, prelude=limit, PYTHONDONTWRITEBYTECODE=1) == RIGHT
    assert multiply(tmp_path) == RIGHT


def test_code_left_by_an_older_opyard_is_not_used(install, tmp_path):
    """Numba by itself would miss this change, which is in neither the loop's file nor its own."""
    values = install / "opyard" / "backends" / "compiled" / "codegen" / "values.py"
    source = values.read_text()
    values.write_text(source.replace("fmul", "fadd"))
    options = {"cwd": install, "PYTHONDONTWRITEBYTECODE": 1}
    assert multiply(tmp_path / "cache", **options) == "[3.5, 2.0, 8.0]\n"
    values.write_text(source)
    assert multiply(tmp_path / "cache", **options) == RIGHT


def test_numba_s_switch_for_debugging_other_code_does_no_harm(tmp_path):
    assert multiply(tmp_path, NUMBA_DISABLE_JIT=1) == RIGHT
