"""Compiles a Program with Numba, once, through Numba's cache on disk.

Numba is imported here alone, and only when the first Program is needed.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ....ops import formats
from ....registry.core.forks import delaying_forks
from .function import Program, Target, write_function
from .values import Value, word

# Taken at import: by the first compile, an upgrade may have replaced the files behind this code.
_SOURCES = [*sorted(Path(__file__).parent.parent.rglob("*.py")), Path(formats.__file__)]
_SOURCE_DIGEST = hashlib.sha256(b"".join(file.read_bytes() for file in _SOURCES)).digest()

_compiled: dict[Program, Any] = {}
# The intrinsic below is a global so that Numba can cache its caller; this tells it what to write.
_pending: list[tuple[Program, Target]] = []
_body: Any = None


def address_of(program: Program) -> int:
    """The address of a C function of three 64-bit words, which returns a fourth."""
    if program not in _compiled:
        with delaying_forks():
            from numba.core.compiler_lock import global_compiler_lock

            with global_compiler_lock:
                if program not in _compiled:
                    _compiled[program] = _compile(program)
    return int(_compiled[program].address)


def _compile(program: Program) -> Any:
    from numba import __version__, cfunc, types
    from numba.core.caching import FunctionCache

    machine = _prepare_numba()

    def entry(first: int, second: int, third: int) -> Any:
        return _body(first, second, third)

    # Numba names cache files after the function, and notices edits to its own file alone. A name
    # for everything that shapes the code leaves nothing to go stale, or for processes to race on.
    identity = repr((program, machine, _machine_name(), __version__)).encode() + _SOURCE_DIGEST
    entry.__qualname__ = f"{type(program).__name__}_{hashlib.sha256(identity).hexdigest()[:24]}"

    def build(*, cached: bool) -> Any:
        return cfunc(types.int64(*[types.int64] * 3), cache=cached)(entry)

    _pending.append((program, machine))
    try:
        # A damaged cache raises whatever its unpickling does, so empty it and try again. If there
        # is nowhere to write, do without; a fault of our own is raised by that last try.
        with suppress(Exception):
            return build(cached=True)
        with suppress(Exception):
            FunctionCache(entry).flush()
            return build(cached=True)
        return build(cached=False)
    finally:
        _pending.pop()


@cache
def _prepare_numba() -> Target:
    global _body
    from numba import config, types
    from numba.extending import intrinsic

    def typed(_context: Any, first: Any, second: Any, third: Any) -> tuple[Any, Callable[..., Any]]:
        return types.int64(first, second, third), _lower

    _body = intrinsic(typed)
    triple, _, features = _machine_name()
    has = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    is_arm = triple.startswith(("aarch64", "arm64"))
    return Target(
        x86=triple.startswith("x86"),
        arm=is_arm,
        has_avx2="avx2" in has,
        fuses_multiply_add="fma" in has or is_arm,
        converts_float16="f16c" in has or is_arm,
        checks_bounds=bool(config.BOUNDSCHECK),
    )


def _lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    program, machine = _pending[-1]

    def body(*words: Any) -> Any:
        result = program.emit(*map(Value, words))
        return word(0 if result is None else result).code

    return builder.call(write_function(builder.module, "body", machine, body), arguments)


def _machine_name() -> tuple[str, str, str]:
    """The triple, the CPU and the features that Numba compiles for."""
    from numba.core.registry import cpu_target

    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, name, features
