"""The shape of the package: which way imports run, and how little `import opyard` brings in."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from tests.processes import ROOT, run_python

# Each folder may import from itself and from those before it.
LAYERS = ["registry", "ops", "backends", "opyard"]
REGISTRY_LAYERS = ["core", "op", "kernel", "device", "trace", "tensor", "call"]


def sources(layer):
    """The folder's own files, not those behind the links in opyard/."""
    folder = ROOT / layer
    return [path for path in folder.rglob("*.py") if path.resolve().is_relative_to(folder)]


def imports_of(path):
    """The full name of everything that a file imports, and whether it does so relatively."""
    package = ".".join(["opyard", *path.parent.relative_to(ROOT).parts]).replace(".opyard", "")
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{module}.{alias.name}", node.level > 0) for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_run_one_way_and_are_relative(layer):
    allowed = tuple(f"opyard.{name}." for name in LAYERS[: LAYERS.index(layer) + 1])
    ours = [
        (path.name, name, relative)
        for path in sources(layer)
        for name, relative in imports_of(path)
        if name.partition(".")[0] in LAYERS
    ]
    assert ours
    assert [each for each in ours if not (each[2] and f"{each[1]}.".startswith(allowed))] == []


def test_the_registry_s_folders_import_only_from_those_above():
    root = ROOT / "registry"
    assert {path.parent.name for path in root.glob("*/__init__.py")} == set(REGISTRY_LAYERS)
    for rank, layer in enumerate(REGISTRY_LAYERS):
        allowed = tuple(f"opyard.registry.{name}." for name in REGISTRY_LAYERS[: rank + 1])
        imported = {name for path in (root / layer).glob("*.py") for name, _ in imports_of(path)}
        assert {
            x for x in imported if x.startswith("opyard") and not x.startswith(allowed)
        } == set()


def test_the_registry_s_modules_import_each_other_in_no_cycle():
    paths = {
        ".".join(["opyard", *path.relative_to(ROOT).with_suffix("").parts]): path
        for path in sources("registry")
    }
    graph = {
        module: {part for name, _ in imports_of(path) for part in (name, name.rpartition(".")[0])}
        for module, path in paths.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= set(paths)


def test_only_the_pytorch_device_imports_a_framework():
    imported = {
        name.partition(".")[0]
        for layer in LAYERS
        for path in sources(layer)
        if not path.is_relative_to(ROOT / "opyard" / "torch")
        for name, _ in imports_of(path)
    }
    assert "numpy" in imported
    assert not imported & {"dask", "jax", "paddle", "torch"}


def test_importing_opyard_defines_no_op():
    loaded = run_python("import sys\nprint(*sys.modules)").stdout.split()
    assert "opyard.ops" in loaded
    assert "opyard.ops.exports" not in loaded


@pytest.mark.parametrize(
    "work", ["", "ops.squared_l2_norm([3.0], device='numpy')"], ids=["import", "reference"]
)
def test_heavy_modules_wait_until_they_are_needed(work):
    loaded = set(run_python(f"{work}\nimport sys\nprint(*sys.modules)").stdout.split())
    assert "opyard.ops" in loaded
    heavy = {"importlib.metadata", "llvmlite", "numba", "numpy.ma", "rich", "safetensors"}
    assert not loaded & heavy
