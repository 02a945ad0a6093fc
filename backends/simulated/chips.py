"""Simulated chips as back ends."""

import os

from ...registry import Backend, Registration, register_backend
from ...registry.kernel.backend import backend_name
from ...registry.kernel.runtime import MOST_DEVICES
from .controls import whole_number

DEFAULT_MEMORY = 16 << 30


def simulated_backend(
    name: str,
    profile: str | os.PathLike[str] | None = None,
    devices: int = 1,
    memory: int = DEFAULT_MEMORY,
) -> Backend:
    """The back end that `simulate` registers. A plug-in's entry point may name one."""
    # The simulator proper is kept out of `import opyard`.
    from .profile import add_profile
    from .runtime import Simulator

    count = whole_number("devices", devices, 1, MOST_DEVICES)
    runtime = Simulator(backend_name(name), count, whole_number("memory", memory, 0))
    backend = Backend(name, runtime=runtime)
    if profile is not None:
        add_profile(backend, profile)
    return backend


def simulate(
    name: str,
    profile: str | os.PathLike[str] | None = None,
    devices: int = 1,
    memory: int = DEFAULT_MEMORY,
    *,
    replace: bool = False,
) -> Registration:
    """Make a simulated chip, whose devices are `name:0` and so on, each with `memory` bytes.

    `profile` is a TOML file, or a shipped chip's name such as "sim_primitives". Without one the
    chip has no kernels; add them with `register_kernel`. The handle withdraws the chip by `undo()`
    or as a `with` block. `replace` withdraws an earlier chip of this name first.
    """
    from .runtime import run_queued_work

    backend = simulated_backend(name, profile, devices, memory)
    registration = register_backend(backend, replace=replace)
    run_queued_work(backend.name)

    def withdraw() -> None:
        registration.undo()
        run_queued_work(backend.name)

    return Registration(withdraw)
