"""What the toy generators share: seeded blocks of events."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.readers.arrays import chunk_of
from hepnn.readers.base import Reader, Source

BLOCK = 50_000  # part of the random sequence: changing it changes the events


class ToyReader(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        assert source.generator is not None
        self.seed = source.generator.seed or 0
        self.entries = source.generator.events

    @abstractmethod
    def generate(self, random: np.random.Generator, events: int) -> dict[str, Any]:
        """The branches of that many events."""

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        total = self.entries or 0
        end = total if stop is None else min(total, stop)
        for start in range(0, max(end, 1), BLOCK):
            size = min(BLOCK, total - start)
            branches = self.generate(np.random.default_rng([self.seed, start]), size)
            branches["event"] = np.arange(start, start + size)
            yield chunk_of(self.source, start, {n: v[: end - start] for n, v in branches.items()})
