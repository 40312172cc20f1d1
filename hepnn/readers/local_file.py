"""How uproot gets a local file's bytes.

Its default sends every basket through an event loop, which keeps threads waiting on each other;
its memory map counts the whole file against the job's memory.
"""

from pathlib import Path
from queue import Queue
from typing import Any

from uproot.source.chunk import Chunk, Source
from uproot.source.futures import TrivialFuture


class LocalFile(Source):  # type: ignore[misc]
    """Opens the file for each request, so threads share nothing and no handle stays open."""

    closed = False

    def __init__(self, file_path: str, **_: Any) -> None:
        super().__init__()
        self._file_path, self._num_bytes = file_path, Path(file_path).stat().st_size

    def chunk(self, start: int, stop: int) -> Any:
        return self.chunks([(start, stop)], Queue())[0]

    def chunks(self, ranges: list[tuple[int, int]], notifications: Queue[Any]) -> list[Any]:
        chunks = []
        with Path(self._file_path).open("rb") as file:
            for start, stop in ranges:
                file.seek(start)
                chunks.append(Chunk(self, start, stop, TrivialFuture(file.read(stop - start))))
                notifications.put(chunks[-1])
        return chunks

    def __exit__(self, *_: object) -> None:
        """There is nothing to close."""
