"""A range of events from one source, whose branches are read when first asked for."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from hepnn.core.columns import Column


@dataclass
class Chunk:
    """Entries [start, stop) of a file or of arrays. Every reader yields these."""

    source: str
    start: int
    stop: int
    names: Collection[str]
    read: Callable[[str], Column]
    loaded: dict[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, name: str) -> Column:
        if name not in self.loaded:
            self.loaded[name] = self.read(name)
        return self.loaded[name]
