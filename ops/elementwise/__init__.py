"""Ops that work element by element.

Most are one row of `table.py`, and `rows.py` makes an op of a row. `cast` and `where` have
arguments that no row describes.
"""

from . import decompositions
from .conversion import cast
from .rows import ROWS, Row
from .selection import where
from .table import multiply

__all__ = ["ROWS", "Row", "cast", "decompositions", "multiply", "where"]
