"""The Numba back end, which its kernel modules fill in."""

from functools import partial

from ...registry import Backend

backend = Backend("numba")

# Every kernel here is staged: it is given layouts once, and returns the compiled function.
kernel = partial(backend.kernel, staged=True)
