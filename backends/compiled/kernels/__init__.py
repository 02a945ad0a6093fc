"""One module for each family of ops: its recipes, and the grids that they run on."""

from ...discovery import import_submodules

import_submodules(__name__)
