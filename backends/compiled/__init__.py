"""The Numba back end."""

from ...registry import Backend

backend = Backend("numba")
