"""Files that are read from start to end: local or remote, plain or compressed."""

import io
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import fsspec

from hepnn.core.chunk import Chunk
from hepnn.core.errors import InputError, import_extra
from hepnn.readers.arrays import chunk_of
from hepnn.readers.base import Reader, Source, reading
from hepnn.readers.record import generator_branches
from hepnn.readers.remote import BLOCK_BYTES, RemoteFile, remote_status
from hepnn.readers.weights import GeneratorRun, with_named_weights

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


@contextmanager
def open_bytes(path: str) -> Iterator[IO[bytes]]:
    """A file's content, decompressed if its suffix says so."""
    compression = Source(path).compression
    if compression == "zstd":
        import_extra(_ZSTD, "Reading .zst", "generators")
    decompressed = fsspec.compression.compr[compression]
    with open_stored(path) as stored, decompressed(stored, mode="rb") as stream:
        yield stream


def open_stored(path: str) -> IO[bytes]:
    if "://" in path:
        return io.BufferedReader(RemoteFile(path), BLOCK_BYTES)
    return Path(path).open("rb")


class EditedLines(io.RawIOBase):
    """`start` and then the rest of a stream, with `edit` applied to blocks of whole lines."""

    def __init__(
        self, stream: IO[bytes], edit: Callable[[bytes], bytes], start: bytes = b""
    ) -> None:
        self.stream, self.edit, self.block = stream, edit, io.BytesIO(edit(start))

    def readinto(self, buffer: Any) -> int:
        if not (count := self.block.readinto(buffer)):
            self.block = io.BytesIO(self.edit(self.stream.read(1 << 16) + self.stream.readline()))
        return count or self.block.readinto(buffer)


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
            version = self.version() or str(remote_status(source.path))
            self.entries, tail = _census(source.path, version, self.event_marker)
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
