import tarfile
import zipfile

from tests.processes import run


def shipped_files(checkout):
    """Every file of the four folders, by its name in the repository."""
    names = run("git", "ls-files", "opyard", "registry", "ops", "backends", cwd=checkout).stdout
    return {name for name in names.splitlines() if not (checkout / name).is_symlink()}


def test_the_wheel_holds_every_source_and_data_file_and_nothing_else(checkout, dist):
    (wheel,) = dist.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    expected = ["opyard/" + name.removeprefix("opyard/") for name in shipped_files(checkout)]
    assert sorted(names) == sorted(expected)
    assert {"opyard/py.typed", "opyard/backends/simulated/profiles/sim_xpu.toml"} < set(names)


def test_the_sdist_holds_each_file_once_and_no_links(checkout, dist):
    (sdist,) = dist.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        members = [member for member in archive if not member.isdir()]
    assert all(member.isfile() for member in members)
    names = {member.name.partition("/")[2] for member in members}
    code = {name for name in names if name.startswith(("opyard/", "registry", "ops", "backends"))}
    assert code == shipped_files(checkout)
    assert {"README.md", "examples/quickstart.py", "docs/concepts.md"} < names
