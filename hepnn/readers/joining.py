"""Events that are stored in several parts: the trees of a glob, or the files of a folder."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column
from hepnn.core.errors import InputError, at
from hepnn.features.particles import concatenate
from hepnn.readers.base import Reader, Source, ranges


class ChunkCursor:
    """Cuts a sequence of chunks at other edges. Nothing is read until a branch is asked for."""

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self.chunks = filter(len, chunks)
        self.current, self.used = next(self.chunks, None), 0

    def take(self, count: int) -> Callable[[str], Column] | None:
        """What reads a branch of the next `count` entries, or None if fewer are left."""
        pieces = []
        while count:
            if self.current is None:
                return None
            size = min(count, len(self.current) - self.used)
            pieces.append((self.current, self.used, self.used + size))
            count, self.used = count - size, self.used + size
            if self.used == len(self.current):
                self.current, self.used = next(self.chunks, None), 0
        return partial(_read_pieces, pieces)


def _read_pieces(pieces: Sequence[tuple[Chunk, int, int]], name: str) -> Column:
    columns = []
    for chunk, start, stop in pieces:
        if name not in chunk.names:
            message = f"'{name}' is missing here, and other parts of the same input have it"
            raise InputError(message, file=chunk.source)
        whole = stop - start == len(chunk)
        columns.append(chunk.read(name) if whole else chunk[name].take(np.arange(start, stop)))
    with at(file=pieces[0][0].source):
        return concatenate(columns)


class Chain(Reader):
    """Several readers' events one after another, as in ROOT's TChain. Each knows its entries."""

    random_access = True

    def __init__(self, source: Source, parts: Sequence[Reader]) -> None:
        super().__init__(source)
        self.parts = parts
        self.part_entries = [part.entries or 0 for part in parts]
        self.entries = sum(self.part_entries)
        self.reshuffled = any(part.reshuffled for part in parts)
        filled = [part for part in parts if part.entries] or parts[:1]
        self.chunk_entries = min(part.chunk_entries for part in filled)
        self.names: Collection[str] = dict.fromkeys(
            name for part in filled for name in next(part.chunks(1)).names
        )

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        if not self.entries or stop == 0:
            yield replace(next(self.parts[0].chunks(0)), source=str(self.source))
            return
        cursor = ChunkCursor(chunk for part in self.parts for chunk in part.chunks(stop))
        edges = np.cumsum(self.part_entries).tolist()
        for first, last in ranges(self.entries, stop, edges, self.chunk_entries):
            read = cursor.take(last - first)
            assert read is not None
            yield Chunk(str(self.source), first, last, self.names, read)


class TreeChain(Chain):
    """The trees or groups of one file that a glob matches."""

    def bookkeeping(self, name: str | None) -> tuple[float, str] | None:
        return self.parts[0].bookkeeping(name)

    def version(self) -> str | None:
        return self.parts[0].version()

    def content_version(self) -> str | None:
        return self.parts[0].content_version()
