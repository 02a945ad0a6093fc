import os
import shutil
import sys

import pytest

from tests.processes import ROOT, run


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A repository of the working tree, free of the build products that could hide a gap."""
    copy = tmp_path_factory.mktemp("checkout")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listing.stdout.split("\0")):
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Snapshot"]):
        run("git", *command, cwd=copy)
    return copy


@pytest.fixture(scope="session")
def dist(checkout, tmp_path_factory):
    """The folder with the sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, checkout, cwd=folder, env=None)
    return folder
