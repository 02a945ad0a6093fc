"""Machine code for the two steps that take most of a small call. Neither changes what it does.

The registry works without them. A back end that compiles offers them with its first kernel.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

# Takes the tensors that are present and the caller's `out` (or None), and gives the result.
Plan: TypeAlias = Callable[[tuple[Any, ...], Any], Any]
# Takes the tensors that are present and then the outputs, all by position.
Fill: TypeAlias = Callable[..., object]
Fingerprint: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any], Any, Any], bytes | None]


class Accelerator(NamedTuple):
    """`fingerprint(tensors, attrs, device, scope)` is a quicker key, or None if it can't make one.

    Two calls share it only if their dtypes and all else are the very same objects, and their shapes
    and strides are equal. `fuse(fill, allocate, plan)` gives a plan that allocates one result and
    fills it, and leaves calls with `out` to `plan`; or `plan` itself, if `fill` is not its own.
    """

    fingerprint: Fingerprint
    fuse: Callable[[Fill, Callable[[], Any], Plan], Plan]


offered: Accelerator | None = None
