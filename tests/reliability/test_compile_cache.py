"""Whatever state the cache of compiled code is in, the result is right."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from opyard.backends.compiled.codegen import disk_cache
from tests.processes import ROOT, environment, run

PROGRAM = """
import numpy as np
from opyard import ops

print(ops.multiply(np.float32([1.5, -2, 3]), np.float32([2, 4, 5]), device="numba").tolist())
"""
RIGHT = "[3.0, -8.0, 15.0]\n"
FORBID_COMPILING = """
import sys
from opyard.backends.compiled.codegen import llvm

sys.modules["numba"] = llvm.compile_text = None
"""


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
    assert multiply(cache, prelude=FORBID_COMPILING) == RIGHT
    assert files_in(cache) == before


def test_a_damaged_cache_is_rebuilt(cache):
    intact = {path: path.read_bytes() for path in files_in(cache)}
    for path, content in intact.items():
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert multiply(cache) == RIGHT
    assert {path: path.read_bytes() for path in files_in(cache)} == intact


@pytest.fixture
def entry(tmp_path, monkeypatch):
    """The file that holds b"code" under the key b"key"."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    disk_cache.write(b"key", b"code")
    assert disk_cache.read(b"key") == b"code"
    (path,) = files_in(tmp_path)
    return path


@pytest.mark.parametrize("size", [0, 16, 32, 35, 37])
def test_an_entry_of_another_size_is_not_read(entry, size):
    os.truncate(entry, size)
    assert disk_cache.read(b"key") is None


def test_an_entry_under_another_name_is_not_read(entry):
    entry.rename(entry.with_name(b"kez".hex()))
    assert disk_cache.read(b"kez") is None


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
@pytest.mark.parametrize("bit", [0o020, 0o002], ids=["group", "others"])
@pytest.mark.parametrize("level", range(3))
def test_nothing_is_read_that_other_users_can_write(entry, level, bit):
    exposed = [entry, *entry.parents][level]
    exposed.chmod(exposed.stat().st_mode | bit)
    assert disk_cache.read(b"key") is None


def test_the_cache_keeps_within_its_bound_by_dropping_the_oldest(entry, tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 2 << 20)
    os.utime(entry, (0, 0))
    for number in range(512):
        disk_cache.write(number.to_bytes(2, "little"), bytes(8000))
    assert 1 << 20 < sum(path.stat().st_size for path in files_in(tmp_path)) <= 2 << 20
    assert disk_cache.read(b"key") is None


def test_the_default_folder_is_the_user_s(tmp_path):
    assert multiply("", XDG_CACHE_HOME=tmp_path, LOCALAPPDATA=tmp_path) == RIGHT
    assert files_in(tmp_path)


def test_an_edit_that_leaves_a_kernel_alone_does_not_recompile_it(cache, install):
    (install / "opyard" / "backends" / "compiled" / "kernels" / "another.py").touch()
    assert multiply(cache, prelude=FORBID_COMPILING, cwd=install) == RIGHT


def test_it_loads_from_a_zip(cache, install, tmp_path):
    archive = shutil.make_archive(tmp_path / "opyard", "zip", install)
    prelude = f"import sys; sys.path.insert(0, {archive!r}); import opyard\n"
    prelude += f"assert opyard.__file__.startswith({archive!r})\n"
    assert multiply(cache, prelude=prelude + FORBID_COMPILING) == RIGHT


@pytest.mark.skipif(os.name != "posix", reason="needs interval timers")
def test_interrupted_compiles_do_no_harm(tmp_path):
    prelude = """if True:
    import random, signal, threading
    from dataclasses import dataclass
    from opyard.backends.compiled.codegen.jit import address_of

    @dataclass(frozen=True)
    class Add:
        number: int

        def emit(self, first, second, third):
            return first + self.number

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    random.seed(0)
    for number in range(200):
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-3))
            address_of(Add(number))
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            pass
    thread = threading.Thread(target=address_of, args=[Add(-1)])
    thread.start()
    thread.join()
    """
    assert multiply(tmp_path, prelude=prelude) == RIGHT


def test_processes_may_race_to_fill_the_cache(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(multiply, [tmp_path] * 4)) == [RIGHT] * 4
    assert multiply(tmp_path) == RIGHT


def test_with_nowhere_to_write_it_compiles_uncached(tmp_path):
    # Permissions don't stop root, but nobody can make a folder where a file is in the way.
    blocked = tmp_path / "file"
    blocked.touch()
    assert multiply(blocked) == RIGHT
    assert list(tmp_path.iterdir()) == [blocked]


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_a_full_disk_does_no_harm(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    assert multiply(tmp_path, prelude=limit, PYTHONDONTWRITEBYTECODE=1) == RIGHT
    assert multiply(tmp_path) == RIGHT


def test_code_left_by_an_older_opyard_is_not_used(install, tmp_path):
    values = install / "opyard" / "backends" / "compiled" / "codegen" / "values.py"
    source = values.read_text()
    values.write_text(source.replace("fmul", "fadd"))
    options = {"cwd": install, "PYTHONDONTWRITEBYTECODE": 1}
    assert multiply(tmp_path / "cache", **options) == "[3.5, 2.0, 8.0]\n"
    values.write_text(source)
    assert multiply(tmp_path / "cache", **options) == RIGHT


def test_numba_s_switch_for_debugging_other_code_does_no_harm(tmp_path):
    assert multiply(tmp_path, NUMBA_DISABLE_JIT=1) == RIGHT
