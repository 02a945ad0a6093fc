"""Host memory for results: aligned, and reused where the system would be slow to supply it."""

import ctypes
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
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

# Blocks whose results have died, the latest last. Finalisers add to it, so it takes no lock.
_spare_blocks: deque[Array] = deque()


def allocator(spec: Spec) -> Callable[[], Array]:
    """A function that makes an uninitialised, C-contiguous array."""
    shape, dtype, size = spec.shape, spec.dtype, spec.nbytes + _ALIGNMENT
    if spec.nbytes < _SMALLEST_ALIGNED_BYTES:
        return partial(np.empty, shape, dtype)
    obtain = _lease if size >= SMALLEST_KEPT_BYTES else partial(np.empty, dtype=np.uint8)
    first_byte, address_of = ctypes.c_char.from_buffer, ctypes.addressof

    def allocate_aligned() -> Array:
        memory: Any = obtain(size)
        return np.ndarray(shape, dtype, memory, -address_of(first_byte(memory)) % _ALIGNMENT)

    return allocate_aligned


def allocate_together(specs: Sequence[Spec]) -> list[Array]:
    """Uninitialised arrays that lie in one block of memory, which lives as long as any of them."""
    starts = [0, *accumulate(spec.nbytes + -spec.nbytes % _ALIGNMENT for spec in specs)]
    block = allocator(Spec((starts.pop(),), np.uint8))()
    pairs = zip(specs, starts, strict=True)
    return [np.ndarray(spec.shape, spec.dtype, block, start) for spec, start in pairs]


def release_memory() -> None:
    """Free the memory of dead results that is kept for reuse, which is 257 MiB at most."""
    _spare_blocks.clear()


def _lease(size: int) -> Any:
    block = _spare_block(size)
    if block is None:
        # What doesn't fit goes first, so that keeping blocks never adds to an op's peak.
        release_memory()
        block = np.empty(size, np.uint8)
    if size > _MOST_KEPT_BYTES:
        return block
    # Views of an ndarray refer past it to its owner. They do keep any other kind of buffer alive.
    lease = (ctypes.c_char * size).from_buffer(block)  # type: ignore[arg-type]
    weakref.finalize(lease, _keep, block).atexit = False
    return lease


def _spare_block(size: int) -> Array | None:
    with suppress(IndexError):  # another thread has taken the last
        for _ in range(len(_spare_blocks)):
            block = _spare_blocks.pop()
            if block.size == size:
                return block
            _spare_blocks.appendleft(block)
    return None


def _keep(block: Array) -> None:
    _spare_blocks.append(block)
    with suppress(IndexError):
        while sum(spare.size for spare in _spare_blocks.copy()) > _MOST_KEPT_BYTES:
            _spare_blocks.popleft()
