"""Runs Python in a fresh process, for what a test can't undo or can't survive."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Long enough for a cold compile on a busy machine. It only turns a hang into a failure.
TIMEOUT = 600


def environment(*paths, **variables):
    """This checkout and `paths` on the import path, and none of the caller's opyard settings."""
    settings = ("OPYARD_DEVICE", "OPYARD_FALLBACK", "OPYARD_DENY")
    kept = {name: value for name, value in os.environ.items() if name not in settings}
    given = {name: str(value) for name, value in variables.items()}
    return {**kept, "PYTHONPATH": os.pathsep.join(map(str, (ROOT, *paths))), **given}


def run(*command, status=0, **options):
    """The finished process, which must have ended with this status."""
    options.setdefault("env", environment())
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT, **options
    )
    assert done.returncode == status, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def run_python(source, *paths, status=0, **variables):
    """Run source code, with `np`, `oy` and `ops` imported."""
    imports = "import numpy as np\nimport opyard as oy\nfrom opyard import ops\n"
    program = imports + textwrap.dedent(source)
    return run(sys.executable, "-c", program, status=status, env=environment(*paths, **variables))


def install_plugin(folder, name, source):
    """Lay out a back end's module and its entry point in `folder`, as an installer would."""
    (folder / f"{name}_plugin.py").write_text(textwrap.dedent(source))
    record = folder / f"{name}_plugin-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}-plugin\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[opyard.backends]\n{name} = {name}_plugin:backend\n")
