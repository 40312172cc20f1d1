"""Chunks on their way to workers in other processes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from hepnn.core.chunk import Chunk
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
            columns = {name: chunk[name] for name in chunk.names}
            yield replace(chunk, read=columns.__getitem__, names=list(columns), loaded={})
        else:
            yield chunk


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
