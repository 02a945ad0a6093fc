"""Walks a long run in several places at once, which helps the prefetchers of some CPUs."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..codegen.control import WIDE, for_range
from ..codegen.values import Value, constant, minimum, where

_STREAMS = 4
_SHORTEST_STREAM = 4096


@contextmanager
def each_piece(
    length: Value, size: int, interleaves: Value, may_overlap: Value | None = None
) -> Iterator[tuple[Value, Value]]:
    """Cover a run with (start, length) pieces: `size` from each quarter in turn, then the rest.

    If pieces may overlap, a ragged end is covered by one more piece, the run's last wide vector.
    """
    pays = interleaves.differs(0) & (length >= _STREAMS * _SHORTEST_STREAM)
    per_stream = where(pays, length // (_STREAMS * size), 0)
    pieces, ragged = per_stream * _STREAMS, constant(0)
    if may_overlap is not None:
        ragged = where(may_overlap & (length > WIDE), length % WIDE, 0)
    with for_range(0, pieces + 1 + minimum(ragged, 1)) as piece:
        in_turn = piece % _STREAMS * per_stream + piece // _STREAMS
        start = where(piece < pieces, in_turn, pieces) * size
        count = where(piece < pieces, size, length - ragged - start)
        is_last_vector = piece > pieces
        yield where(is_last_vector, length - WIDE, start), where(is_last_vector, WIDE, count)
