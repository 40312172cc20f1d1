"""How uproot gets at a ROOT file's bytes, on disk or behind a URL."""

import queue
import threading
from pathlib import Path
from typing import Any

from uproot.source.chunk import Chunk, Source

from hepnn.readers.remote import RemoteFile


class LocalFile(threading.local):
    """A file object that holds no handle, and gives each thread its own position.

    From a path, uproot would send each basket through an event loop, which is slower, or hold a
    handle and a thread for every file, or map the whole file into the job's memory.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.position = path, 0

    def __repr__(self) -> str:
        return str(self.path)

    def seek(self, position: int) -> None:
        self.position = position

    def read(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.position)
            return file.read(size)


class RemoteSource(Source):  # type: ignore[misc]
    """uproot's own source for URLs gives up at the first request that fails."""

    closed = False

    def __init__(self, file_path: str, **_: Any) -> None:
        super().__init__()
        self.remote = RemoteFile(file_path)
        self._file_path, self._num_bytes = file_path, self.remote.size

    def __exit__(self, *_: object) -> None:
        """No connection is the file's own."""

    def chunk(self, start: int, stop: int) -> Any:
        return Chunk.wrap(self, self.remote.range(start, stop), start)

    def chunks(
        self, ranges: list[tuple[int, int]], notifications: queue.Queue[Any], **_: Any
    ) -> list[Any]:
        parts = zip(self.remote.ranges(ranges), ranges, strict=True)
        chunks = [Chunk.wrap(self, part, start) for part, (start, _) in parts]
        for chunk in chunks:
            notifications.put(chunk)
        return chunks
