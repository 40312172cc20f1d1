"""Files that are read from start to end: local or remote, plain or compressed."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import IO, Any

import fsspec

from hepnn.core.chunk import Chunk
from hepnn.core.errors import InputError
from hepnn.readers.arrays import chunk_of
from hepnn.readers.base import Reader, Source, reading
from hepnn.readers.record import generator_branches
from hepnn.readers.weights import GeneratorRun, with_named_weights


def _located(path: str) -> tuple[Any, str]:
    return fsspec.core.url_to_fs(path) if "://" in path else (fsspec.filesystem("file"), path)


def open_bytes(path: str) -> IO[bytes]:
    system, name = _located(path)
    stream: IO[bytes] = system.open(name, "rb", compression=fsspec.utils.infer_compression(name))
    return stream


@lru_cache(maxsize=4096)
def _census(path: str, version: str, marker: bytes) -> tuple[int, bytes]:
    count, tail = 0, b""
    with open_bytes(path) as stream:
        while block := stream.read(1 << 22):
            count += (tail[1 - len(marker) :] + block).count(marker)
            tail = (tail + block[-65536:])[-65536:]
    return count, tail


class GeneratorFile(Reader):
    """A generator's text output. Its parsers take a damaged file for a short one, so the events
    are counted and the closing line is looked for independently."""

    weight = "weight"
    format: str
    event_marker: bytes
    closing: bytes
    block_events: int

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.run = GeneratorRun()
        with reading(source, f"the file as {self.format}"):
            system, name = _located(source.path)
            self.entries, tail = _census(source.path, system.ukey(name), self.event_marker)
            if self.closing not in tail or self.event_marker in tail.rpartition(self.closing)[2]:
                raise InputError(
                    f"the file is truncated, or isn't {self.format}: it doesn't end with "
                    f"{self.closing.decode()}"
                )

    @abstractmethod
    def events(self, stream: IO[bytes]) -> Iterator[dict[str, Any]]:
        """Each event's numbers, and its `particles` as the bytes of `record.PARTICLE`.

        `trials` counts the generator's attempts, and doesn't become a branch. The weights' names
        go to `self.run`.
        """

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        total = self.entries or 0
        end = total if stop is None else min(total, stop)
        with (
            reading(self.source, f"the file as {self.format}"),
            open_bytes(self.source.path) as stream,
        ):
            self.run, events = GeneratorRun(), self.events(stream)
            for start in range(0, max(end, 1), self.block_events):
                size = min(self.block_events, end - start)
                if len(block := self.parse(events, size)) < size:
                    raise InputError(f"event {start + len(block) + 1:,} of {total:,} is damaged")
                trials = sum(event.pop("trials") for event in block)
                chunk = chunk_of(self.source, start, generator_branches(block))
                self.run.add(chunk, trials)
                yield with_named_weights(chunk, self.run.names)

    def parse(self, events: Iterator[dict[str, Any]], count: int) -> list[dict[str, Any]]:
        return list(islice(events, count))
