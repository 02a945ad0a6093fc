"""Finds the address of a Program's machine code, which is compiled at most once."""

from ....registry.core.float_mode import default_float_mode
from . import disk_cache, llvm
from .cache_keys import key_of_program, key_of_text
from .function import Program, write_module
from .uninterrupted import run_uninterrupted
from .values import Value, word

_by_program: dict[Program, int] = {}
_by_text_key: dict[bytes, int] = {}


def address_of(program: Program) -> int:
    """The address of a C function of three 64-bit words, which returns a fourth."""
    address = _by_program.get(program)
    if address is None:
        key = key_of_program(program)
        address = _by_program[program] = run_uninterrupted(lambda: _find_or_compile(program, key))
    return address


def text_of(program: Program) -> str:
    """The program as a module in LLVM's assembly language."""

    def body(*words: object) -> object:
        result = program.emit(*map(Value, words))
        return word(0 if result is None else result).code

    return write_module(body)


# Constants that were worked out in another mode would be wrong, and would stay in the cache.
@default_float_mode()
def _find_or_compile(program: Program, program_key: bytes | None) -> int:
    text_key = disk_cache.read(program_key) if program_key else None
    if text_key and (address := _load_cached(text_key)):
        return address
    text = text_of(program)
    address = _address_of_text(text)
    if program_key:
        disk_cache.write(program_key, key_of_text(text))
    return address


def _address_of_text(text: str) -> int:
    key = key_of_text(text)
    if address := _load_cached(key):
        return address
    object_code = llvm.compile_text(text, _symbol(key))
    disk_cache.write(key, object_code)
    return _load(key, object_code)


def _load_cached(key: bytes) -> int | None:
    if key in _by_text_key:
        return _by_text_key[key]
    object_code = disk_cache.read(key)
    return _load(key, object_code) if object_code else None


def _load(key: bytes, object_code: bytes) -> int:
    _by_text_key[key] = llvm.load(object_code, _symbol(key))
    return _by_text_key[key]


def _symbol(key: bytes) -> str:
    return f"opyard_{key.hex()}"
