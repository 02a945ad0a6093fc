"""Host memory for results: aligned, and reused where the system would be slow to supply it."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..core.spec import Array, Spec

# Vector stores that straddle cache lines are slow, and JAX only adopts memory on this boundary.
_ALIGNMENT = 64
# Below this, aligning would take longer than the op.
_SMALLEST_ALIGNED_BYTES = 1 << 16
# malloc reuses smaller blocks by itself. Larger ones it returns to the system, which then takes
# longer to supply and zero their pages again than most ops take to fill them.
SMALLEST_KEPT_BYTES = 31 << 20
_MOST_KEPT_BYTES = 257 << 20


class _SpareBlocks:
    """Blocks whose results have died, by size. Finalisers add to it, so it takes no lock."""

    def __init__(self) -> None:
        self.by_size: dict[int, list[Array]] = {}
        self.nbytes = 0

    def take(self, size: int) -> Array | None:
        with suppress(IndexError, KeyError):
            block = self.by_size[size].pop()
            self.nbytes -= size
            return block
        return None

    def keep(self, block: Array) -> None:
        if self.nbytes + block.size > _MOST_KEPT_BYTES:
            for size in list(self.by_size):
                while self.nbytes + block.size > _MOST_KEPT_BYTES and self.take(size) is not None:
                    pass
        self.nbytes += block.size
        self.by_size.setdefault(block.size, []).append(block)

    def clear(self) -> None:
        self.by_size, self.nbytes = {}, 0


_spare = _SpareBlocks()


class _Lease:
    """A block of memory that is lent to one result, and is kept for another when that dies.

    An array is made over it, so every view of that array keeps it alive.
    """

    __slots__ = ("__array_struct__", "_block", "_keep", "nbytes")

    def __init__(self, block: Array) -> None:
        self._keep, self._block = _spare.keep, block
        self.__array_struct__, self.nbytes = block.__array_struct__, block.size

    def __del__(self) -> None:
        if hasattr(self, "nbytes"):  # Ctrl-C may have cut __init__ short.
            self._keep(self._block)


def allocator(spec: Spec, *, keep: bool = False) -> Callable[[], Array]:
    """A function that makes an uninitialised, C-contiguous array.

    The memory of a large one is reused after it dies. `keep` asks for that at smaller sizes too,
    for a caller who makes so many at once that malloc would give them back to the system.
    """
    shape, dtype, nbytes = spec.shape, spec.dtype, spec.nbytes
    if nbytes < _SMALLEST_ALIGNED_BYTES:
        return partial(np.empty, shape, dtype)
    size = nbytes + _ALIGNMENT
    obtain = _lease if keep or size >= SMALLEST_KEPT_BYTES else partial(np.empty, dtype=np.uint8)
    first_byte, address_of = ctypes.c_char.from_buffer, ctypes.addressof

    def allocate_aligned() -> Array:
        memory: Any = obtain(size)
        return np.ndarray(shape, dtype, memory, -address_of(first_byte(memory)) % _ALIGNMENT)

    return allocate_aligned


def is_leased(block: Array) -> bool:
    """Whether this is the one array over a block that `allocator` has lent out."""
    owner: Any = block.base
    # NumPy holds the lease in a tuple, beside the capsule that describes it.
    return type(owner) is tuple and type(owner[0]) is _Lease


def release_memory() -> None:
    """Free the memory of dead results that is kept for reuse, which is 257 MiB at most."""
    _spare.clear()


def _lease(size: int) -> Array:
    block = _spare.take(size)
    if block is None:
        # What doesn't fit goes first, so that keeping blocks never adds to an op's peak.
        release_memory()
        block = np.empty(size, np.uint8)
    return block if size > _MOST_KEPT_BYTES else np.asarray(_Lease(block))
