"""The built-in ops that only move values, by their full names."""

from ...registry.op.names import BUILT_IN_PREFIX


def _full_names(*names: str) -> frozenset[str]:
    return frozenset(BUILT_IN_PREFIX + name for name in names)


# Each element of the result comes from the same place in the input.
COPYING_OPS = _full_names("assign", "cast", "strided_copy", "strided_update")
SELECTING_OPS = _full_names(
    "concat", "gather", "put_along_axis", "scatter", "take_along_axis", "where"
)
MOVING_OPS = COPYING_OPS | SELECTING_OPS
