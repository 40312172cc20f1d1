"""Chunks on their way to workers in other processes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column
from hepnn.core.errors import InputError
from hepnn.core.parallel import Workers
from hepnn.readers.base import Reader, Source
from hepnn.readers.formats import open_reader


@dataclass(frozen=True)
class ChunkReference:
    """The entries that a worker reads for itself."""

    source: Source
    version: str
    start: int
    stop: int
    limit: int | None
    """Where the caller's reading ends, which the chunks' edges depend on."""


Shipment = Chunk | ChunkReference


def shipments(reader: Reader, workers: Workers, stop: int | None = None) -> Iterator[Shipment]:
    version = reader.version() if workers.remote and reader.random_access else None
    for chunk in reader.chunks(stop):
        if version:
            yield ChunkReference(reader.source, version, chunk.start, chunk.stop, stop)
        elif workers.remote:
            columns = {name: _column_or_refusal(chunk, name) for name in chunk.names}
            yield replace(chunk, read=partial(_unpacked, columns), names=list(columns), loaded={})
        else:
            yield chunk


def _column_or_refusal(chunk: Chunk, name: str) -> Column | InputError:
    """A branch that can't be read matters only if the worker asks for it."""
    try:
        return chunk[name]
    except InputError as error:
        return error


def _unpacked(columns: dict[str, Column | InputError], name: str) -> Column:
    if isinstance(column := columns[name], InputError):
        raise column
    return column


@lru_cache(maxsize=4)
def _opened(source: Source, version: str) -> Reader:
    return open_reader(source)


def received(shipment: Shipment) -> Chunk:
    if isinstance(shipment, Chunk):
        return shipment
    for chunk in _opened(shipment.source, shipment.version).chunks(shipment.limit):
        if (chunk.start, chunk.stop) == (shipment.start, shipment.stop):
            return chunk
    raise InputError("a worker sees another file under this name", file=str(shipment.source))
