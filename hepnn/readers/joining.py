"""Events that are stored in several parts: the trees of a glob, or the files of a folder."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Numbers, elementwise, innermost
from hepnn.core.conversion import with_type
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
        self.firsts = [(part, next(part.chunks(1))) for part in filled]
        self.names: Collection[str] = dict.fromkeys(
            name for _, first in self.firsts for name in first.names
        )
        self.types: dict[str, np.dtype[Any] | None] = {}

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        if not self.entries or stop == 0:
            yield replace(next(self.parts[0].chunks(0)), source=str(self.source))
            return
        cursor = ChunkCursor(
            replace(chunk, read=partial(self._widened, chunk), loaded={})
            for part in self.parts
            for chunk in part.chunks(stop)
        )
        edges = np.cumsum(self.part_entries).tolist()
        for first, last in ranges(self.entries, stop, edges, self.chunk_entries):
            read = cursor.take(last - first)
            assert read is not None
            yield Chunk(str(self.source), first, last, self.names, read)

    def _common_type(self, name: str) -> np.dtype[Any] | None:
        """None where all parts store the branch alike."""
        kinds = {p.stored_type(name): (p, first) for p, first in self.firsts if name in first.names}
        if len(kinds) < 2:
            return None
        kinds.pop(None, None)
        examples = (innermost(part.example(first, name)) for part, first in kinds.values())
        return np.result_type(*(each.data for each in examples if isinstance(each, Numbers)))

    def _widened(self, chunk: Chunk, name: str) -> Column:
        """A branch has one type throughout, since an ntuple takes that of the first entries."""
        if name not in self.types:
            self.types[name] = self._common_type(name)
        if (dtype := self.types[name]) is None:
            return chunk.read(name)

        def widened(values: Column) -> Column:
            assert isinstance(values, Numbers)
            if (wide := with_type(values, dtype)) is None:
                raise InputError(
                    f"'{name}' is {values.data.dtype} here and has another type in other parts "
                    "of the same input, and no type holds them all. Store it in one type",
                    file=chunk.source,
                )
            return wide

        return elementwise(widened, chunk.read(name))

    def stored_index(self) -> Iterator[Column]:
        return (piece for part in self.parts for piece in part.stored_index())

    def part_identities(self) -> list[Hashable]:
        return [part.identity() for part in self.parts]


class TreeChain(Chain):
    """The trees or groups of one file that a glob matches."""

    def bookkeeping(self, name: str | None) -> tuple[float, str] | None:
        return self.parts[0].bookkeeping(name)

    def version(self) -> str | None:
        return self.parts[0].version()

    def content_version(self) -> str | None:
        return self.parts[0].content_version()
