"""The interface of a reader."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column
from hepnn.core.errors import HepnnError, InputError
from hepnn.readers.remote import local_path, remote_status
from hepnn.readers.weights import GeneratorRun
from hepnn.workflow.generators import Generator

CHUNK_ENTRIES = 100_000
BRANCH_BYTES = 16e6  # of one branch in one chunk, which only long lists reach
PANDAS_INDEX = "__index_level_0__"
COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "xz": "xz", "zst": "zstd"}
"""fsspec's name for each suffix."""


class SeveralTrees(InputError):
    """The file doesn't say which of its trees holds the events."""

    def __init__(self, kind: str, trees: list[str]) -> None:
        listed = ", ".join(trees[:30]) + ", ..." * (len(trees) > 30)
        super().__init__(
            f"the file has several {kind}s ({listed}); name one as 'tree' or --tree. "
            "A glob joins those that it matches"
        )
        self.trees = trees


@dataclass(frozen=True)
class Source:
    """A file, a generator's settings or arrays in memory. `path` names any of them."""

    path: str
    tree: str | None = None
    columns: tuple[str, ...] = ()
    generator: Generator | None = field(default=None, compare=False)
    arrays: Any = field(default=None, compare=False)
    friends: tuple["Source", ...] = ()
    """Other trees with the same entries, whose branches count as this one's."""

    def __str__(self) -> str:
        return f"{self.path}:{self.tree}" if self.tree else self.path

    @property
    def is_file(self) -> bool:
        return self.generator is None and self.arrays is None

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.path).path if "://" in self.path else self.path).name

    @property
    def stem(self) -> str:
        if not self.is_file:
            return self.path
        name = PurePosixPath(self.name)
        return PurePosixPath(name.stem).stem if self.compression else name.stem

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePosixPath(self.name).suffix[1:].lower())

    @property
    def paths(self) -> list[str]:
        """The files that are read, its friends' too."""
        return [source.path for source in (self, *self.friends) if source.is_file]


class Reader(ABC):
    """Events from one source. Leaves of nested records are named with dots: `Jet.PT`."""

    weight: str | None = None
    """In a generator's own, unskimmed output: the branch with the event weight."""

    entries: int | None = None
    """The number of events, if it is known without reading them."""

    random_access = False
    """Whether a chunk costs nothing until it is read, so that workers can each read their own."""

    chunk_entries = CHUNK_ENTRIES
    """How many entries make a chunk of a bearable size."""

    part_entries: Sequence[int] = ()
    """The entries of each tree or file, if several are joined."""

    reshuffled = False
    """Whether the file says that its entries aren't in the order of what it was made from."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.tree = source.tree

    @classmethod
    def open(cls, source: Source) -> "Reader":
        """A format whose sources may have several parts gives a reader that joins them."""
        return cls(source)

    @abstractmethod
    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        """The first `stop` events, or all, in order. No events make one empty chunk."""

    def generator_run(self) -> GeneratorRun | None:
        """A generator's sums of weights and cross section, once all chunks are read."""
        return None

    def hard_events(self) -> tuple[str, Array] | None:
        """For events from an LHE file: a digest of its events, and each entry's place in it."""
        return None

    def bytes_to_cache(self) -> float:
        """About how much the reader itself has yet to store, to give all of its events."""
        return 0

    def example(self, chunk: Chunk, name: str) -> Column:
        """A column of the branch's type, which may be empty."""
        return chunk[name]

    def stored_type(self, name: str) -> Hashable:
        """Equal for readers that have the branch in one type, and None if it has no type."""
        return self

    def stored_index(self) -> Iterator[Column]:
        """In pieces, the unnamed index that pandas stored with the rows, if there is one."""
        if PANDAS_INDEX in next(self.chunks(1)).names:
            yield from (chunk[PANDAS_INDEX] for chunk in self.chunks())

    def bookkeeping(self, name: str | None) -> tuple[float, str] | None:
        """The stored sum of weights of that name, or else the usual one, and where it was."""
        return None

    def version(self) -> str | None:
        """Text that changes whenever the events may have; None if nothing can tell."""
        source = self.source
        if not source.is_file:
            return source.generator.model_dump_json() if source.generator else None
        with reading(source, "the file's status"):
            if "://" not in source.path:
                # No tool can set the time of the last change back, as it can the other one.
                status = Path(source.path).stat()
                return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
            known = remote_status(source.path)
        stamps = [known.get(key) for key in ("ETag", "etag", "mtime", "LastModified")]
        return f"{known['size']} {stamps}" if any(stamps) else None

    def content_version(self) -> str | None:
        """The same, but equal for a copy of the file where the format can tell."""
        return self.version()

    def identity(self) -> tuple[object, str | None]:
        """What is equal for two readers of the same events."""
        if self.source.generator is not None:
            return self.source.generator.model_dump_json(exclude={"events"}), None
        if self.source.arrays is not None:
            return id(self.source.arrays), None
        if (path := local_path(self.source.path)) is None:
            return self.source.path, self.tree
        with reading(self.source, "the file's status"):
            status = path.stat()  # a hard link shares only the inode
        return (status.st_dev, status.st_ino or path.resolve()), self.tree

    def part_identities(self) -> list[Hashable]:
        """The identity of each tree or file, if several are joined, and else its own."""
        return [self.identity()]


def refuse_repeat(reader: Reader, seen: dict[Hashable, Source], where: str) -> None:
    """Refuse events that were `seen` already, whole or in part, and note these."""
    source = replace(reader.source, tree=reader.tree)
    for part in reader.part_identities():
        if part in seen:
            other = "through a link inside it" if seen[part] is source else f"also as {seen[part]}"
            raise InputError(f"{source} is in {where} twice, {other}")
        seen[part] = source


def ranges(
    entries: int, stop: int | None, edges: Collection[int] = (), size: int = 0
) -> list[tuple[int, int]]:
    """Cut [0, entries) into chunks, at the storage's own `edges` where those are near enough."""
    end = entries if stop is None else min(entries, stop)
    cuts, size = [0], min(size or CHUNK_ENTRIES, CHUNK_ENTRIES)
    for edge in [*sorted(edge for edge in edges if edge < end), end]:
        while edge - cuts[-1] > (8 if edges else 1) * size:
            cuts.append(cuts[-1] + (4 if edges else 1) * size)
        if edge - cuts[-1] >= size or edge == end:
            cuts.append(int(edge))
    return list(pairwise(cuts))


def chunk_entries(entries: int, largest_branch: float) -> int:
    """How many entries make a chunk, in a file whose largest branch has that many bytes."""
    return max(min(int(BRANCH_BYTES * entries / max(largest_branch, 1)), CHUNK_ENTRIES), 1)


@contextmanager
def reading(source: Source, what: str) -> Iterator[None]:
    """Whatever a library raises on a damaged file becomes a refusal that names the file."""
    try:
        yield
    except HepnnError as error:
        error.file = error.file or str(source)
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(f"can't read {what}: {cause}", file=str(source)) from error
