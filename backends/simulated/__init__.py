"""A simulated device: it computes real values, and refuses what hardware refuses."""

from .chips import simulate, simulated_backend
from .controls import inject_fault, use_poison
from .reports import LaunchError, ProfileError, RaceError

__all__ = [
    "LaunchError",
    "ProfileError",
    "RaceError",
    "inject_fault",
    "simulate",
    "simulated_backend",
    "use_poison",
]
