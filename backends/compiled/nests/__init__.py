"""Loops over tensors of any rank and any strides, which are quick to plan.

A *nest* is a set of nested loops whose sizes and strides are given at run time. Each step of it is
a task for the threads. A task usually handles a *line*, which is the elements along one axis, and
a line is walked in *spans* of as many elements as a vector holds.
"""

from .elementwise import LONG_RECIPE, add_into, copy_into, elementwise
from .lines import Accumulator, Lines, Place
from .nest import axes_of, do_nothing, with_inner_axes
from .numbers import as_bits, from_number, greater_or_nan, lesser_or_nan, to_number
from .planning import along_axis, along_rows

__all__ = [
    "LONG_RECIPE",
    "Accumulator",
    "Lines",
    "Place",
    "add_into",
    "along_axis",
    "along_rows",
    "as_bits",
    "axes_of",
    "copy_into",
    "do_nothing",
    "elementwise",
    "from_number",
    "greater_or_nan",
    "lesser_or_nan",
    "to_number",
    "with_inner_axes",
]
