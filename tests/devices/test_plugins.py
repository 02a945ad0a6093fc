"""Back ends found by entry point. Each test installs its own, for a process of its own."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[2]
WORKING = """
import opyard as oy
backend = oy.Backend("{name}", inherits="numpy", exclude=["cast"])
"""
FAILS_TO_COUNT = """
import opyard as oy
class Driver:
    def device_count(self):
        return {count}
backend = oy.Backend("bad", runtime=Driver())
"""
DOUBLED = WORKING + 2 * 'backend.kernel("logical_not", "bool")(lambda x: ~x)\n'
HALF_REGISTERED = """
oy.register_kernel("logical_not", "bad", "bool", lambda x: ~x)
raise OSError("too late")
"""


def install(folder, module, name, source):
    (folder / f"{module}.py").write_text(source.replace("{name}", name.lower()))
    info = folder / f"{module}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[opyard.backends]\n{name} = {module}:backend\n")


def run(folder, program):
    preamble = "import sys, pytest, opyard as oy\nfrom opyard import ops\n"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
    command = [sys.executable, "-c", preamble + dedent(program)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_a_plug_in_is_imported_only_when_it_is_named(tmp_path):
    install(tmp_path, "good_plugin", "Good", WORKING)
    install(
        tmp_path, "chip_plugin", "chip", "import opyard\nbackend = opyard.simulated_backend('chip')"
    )
    run(
        tmp_path,
        """
        with pytest.raises(oy.DeviceError, match="Did you mean 'good'"):
            oy.as_device("goood")
        assert "good_plugin" not in sys.modules
        with oy.trace() as log:
            assert ops.logical_not(0, device="GOOD:0")
        assert log.calls[0].backend == "good" and "chip_plugin" not in sys.modules
        assert not oy.kernels("cast", "good")
        assert oy.to_device(1, "chip").device == "chip:0"
        """,
    )


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        (['raise OSError("driver missing")'], "driver missing"),
        (["raise SystemExit(3)"], "SystemExit"),
        (["backend = 3"], "must name an opyard.Backend"),
        ([WORKING.replace("{name}", "other")], "called 'other'"),
        ([WORKING.replace("inherits", "interface=99, inherits")], "interface 99"),
        ([WORKING.replace("numpy", "bad")], "inherits from itself"),
        ([FAILS_TO_COUNT.format(count="1 / 0")], "ZeroDivisionError"),
        ([FAILS_TO_COUNT.format(count="0")], "finds 0 devices"),
        ([FAILS_TO_COUNT.format(count="10**12")], "finds 1000000000000 devices"),
        ([DOUBLED], "DuplicateKernelError"),
        ([WORKING + HALF_REGISTERED], "too late"),
        ([WORKING, WORKING], "claimed by bad0:backend and bad1:backend"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_plug_in_breaks_only_its_own_name(tmp_path, sources, cause):
    install(tmp_path, "good_plugin", "good", WORKING)
    for number, source in enumerate(sources):
        install(tmp_path, f"bad{number}", "bad", source)
    run(
        tmp_path,
        f"""
        for _ in range(2):
            with pytest.raises(oy.DeviceError, match={cause!r}):
                ops.logical_not(0, device="bad")
        assert "good:0" in oy.devices() and "bad:0" not in oy.devices()
        assert {cause!r} in oy.failed_backends()["bad"]
        assert "bad" not in [kernel.backend for kernel in oy.kernels("logical_not")]
        with pytest.raises(oy.DeviceError, match="There is no device 'gpu'"):
            oy.as_device("gpu")
        """,
    )


def test_a_plug_in_cannot_take_a_built_in_or_impossible_name(tmp_path):
    for number, name in enumerate(["cpu", "sim", "numpy", "my.chip"]):
        install(tmp_path, f"thief{number}", name, "raise AssertionError")
    run(
        tmp_path,
        """
        assert oy.devices().count("cpu") == 1
        assert ops.logical_not(0, device="sim:1")
        assert sum("is ignored" in reason for reason in oy.failed_backends().values()) == 4
        """,
    )
