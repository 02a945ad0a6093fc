from pathlib import Path

from opyard.testing import load_module

load_module(str(Path(__file__).parents[1] / "csdk.py"))
