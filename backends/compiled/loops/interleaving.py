"""A core's prefetcher keeps more lines in flight over several streams than over one."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..codegen.control import each
from ..codegen.values import Value, where

_STREAMS = 4
# A multiple of every vector and of every block width that has code of its own.
_PIECE = 512


@contextmanager
def each_piece(length: Value, interleaves: Value) -> Iterator[tuple[Value, Value]]:
    """Cover a run with (start, length) pieces: one from each quarter in turn, then the rest."""
    per_stream = where(interleaves.differs(0), length // (_STREAMS * _PIECE), 0)
    pieces = per_stream * _STREAMS
    with each(0, pieces + 1) as piece:
        is_rest = piece.equals(pieces)
        start = where(is_rest, pieces, piece % _STREAMS * per_stream + piece // _STREAMS) * _PIECE
        yield start, where(is_rest, length - start, _PIECE)
