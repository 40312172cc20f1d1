"""A tree together with its friends: other trees with the same entries and further branches."""

import hashlib
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Lists, Numbers
from hepnn.core.errors import InputError
from hepnn.readers.base import Reader, SeveralTrees, Source
from hepnn.readers.joining import ChunkCursor
from hepnn.readers.weights import GeneratorRun

_NUMBER = r"_?(number|num|no|nr|id|index|idx)?_*"
_EVENT_ID = re.compile(rf"(?i)(.*\.)?_*(event|evt){_NUMBER}")
_ID = re.compile(
    r"(?i)(.*\.)?_*(run|lumi(nosity)?_?(block)?|event|evt|experiment|production"
    rf"|n_?candidate|(i_?)?cand(idate)?){_NUMBER}"
)


class _Names(Collection[str]):
    """The branches of all trees. One that several have is also `main.x`, `friend1.x` and so on."""

    def __init__(self, trees: Sequence[Collection[str]]) -> None:
        self.trees = trees
        self.plain = dict.fromkeys(name for tree in trees for name in tree)
        shared = [name for name in self.plain if len(self.owners(name)) > 1]
        self.ids = [name for name in shared if _ID.fullmatch(name)]
        self.qualified = {
            _qualified(k, name): (k, name)
            for name in shared
            for k in self.owners(name)
            if name not in self.ids and _qualified(k, name) not in self.plain
        }

    def owners(self, name: object) -> list[int]:
        return [k for k, tree in enumerate(self.trees) if name in tree]

    def __contains__(self, name: object) -> bool:
        return name in self.qualified or bool(self.owners(name))

    def __iter__(self) -> Iterator[str]:
        return iter((*self.qualified, *self.plain))

    def __len__(self) -> int:
        return len(self.qualified) + len(self.plain)


def _qualified(tree: int, name: str) -> str:
    return f"friend{tree}.{name}" if tree else f"main.{name}"


def is_qualified(name: str) -> bool:
    return bool(re.match(r"(main|friend\d+)\.", name))


def with_replaced_branches(chunk: Chunk, rename: Mapping[str, str]) -> Chunk:
    """Where `rename` takes one tree's `x`, as in `friend1.x: x`, the `x` that it moves out of the
    way is the other tree's, and not what both agree on."""
    versions: dict[str, list[str]] = {}
    for name, (_, plain) in getattr(chunk.names, "qualified", {}).items():
        versions.setdefault(plain, []).append(name)
    moved = {
        plain: left[0]
        for plain, own in versions.items()
        if plain in rename and 0 < len(left := [n for n in own if n not in rename]) < len(own)
    }
    if not moved:
        return chunk
    names = dict.fromkeys(name for name in chunk.names if name not in moved.values())
    return replace(chunk, names=names, read=lambda name: chunk[moved.get(name, name)], loaded={})


class FriendReader(Reader):
    """All but the branches, such as the sums of weights, is the main tree's."""

    def __init__(self, source: Source, open_reader: Callable[[Source], Reader]) -> None:
        super().__init__(source)
        self.main = main = open_reader(replace(source, friends=()))
        self.tree, self.entries, self.weight = main.tree, main.entries, main.weight
        try:
            self.friends = [open_reader(friend) for friend in source.friends]
        except SeveralTrees as several:
            raise InputError(
                f"a friend has several trees ({', '.join(several.trees)}); name one in 'friends' "
                f"or --friends, as in {several.file}:{several.trees[-1]}"
            ) from None
        self.random_access = all(reader.random_access for reader in (main, *self.friends))
        for friend in self.friends:
            if friend.identity() == main.identity():
                raise self._refusal(friend, "is the tree itself; name another as file.root:tree")
            if None not in (friend.entries, main.entries) and friend.entries != main.entries:
                counts = f"{friend.entries:,} entries, and its file has {main.entries:,}"
                raise self._refusal(friend, f"has {counts}")
            same_file = friend.source.path == source.path and friend.part_entries
            if same_file and main.part_entries and friend.part_entries != main.part_entries:
                raise self._refusal(friend, "has other numbers of entries in some folders")

    def _refusal(self, friend: Reader, problem: str) -> InputError:
        return InputError(f"the friend {friend.source} {problem}", file=str(self.source))

    @cached_property
    def names(self) -> _Names:
        names = _Names([next(reader.chunks(1)).names for reader in (self.main, *self.friends)])
        for k, friend in enumerate(self.friends, 1):
            if any({0, k} <= set(names.owners(n)) for n in names.ids if _EVENT_ID.fullmatch(n)):
                continue
            if friend.reshuffled:
                raise self._refusal(
                    friend,
                    "was written by several threads, which shuffle the entries, and shares no "
                    "event id with its file. Write it with one thread, or with the id",
                )
            if _is_reordered(friend) and _index_digest(friend) != _index_digest(self.main):
                raise self._refusal(
                    friend,
                    "has a pandas index that is out of order, as after sorting or shuffling, and "
                    "shares no event id with its file. Write it after sort_index(), or with the "
                    "id; if its order is the file's, after reset_index(drop=True)",
                )
        return names

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        names = self.names  # first, since reading a generator's file restarts its sums of weights
        cursors = [ChunkCursor(friend.chunks(stop)) for friend in self.friends]
        for chunk in self.main.chunks(stop):
            reads = [chunk.read]
            for friend, cursor in zip(self.friends, cursors, strict=True):
                read = cursor.take(len(chunk)) if len(chunk) else next(friend.chunks(1)).read
                if read is None:
                    raise self._refusal(friend, "has fewer entries than its file")
                reads.append(read)
            read = partial(self._read, names, chunk.start, reads, [*names.ids])
            yield Chunk(chunk.source, chunk.start, chunk.stop, names, read)
        for friend, cursor in zip(self.friends, cursors, strict=True):
            if cursor.current is not None:
                raise self._refusal(friend, "has more entries than its file")

    def _read(
        self,
        names: _Names,
        start: int,
        reads: Sequence[Callable[[str], Column]],
        unchecked: list[str],
        name: str,
    ) -> Column:
        """`unchecked` are the ids, until the chunk's first branch is read."""
        for each in list(unchecked):
            self._agreed(names, start, reads, each)
        unchecked.clear()
        if name in names.qualified:
            tree, stored = names.qualified[name]
            return reads[tree](stored)
        return self._agreed(names, start, reads, name)

    def _agreed(
        self, names: _Names, start: int, reads: Sequence[Callable[[str], Column]], name: str
    ) -> Column:
        first, *others = names.owners(name)
        column = reads[first](name)
        for other in others:
            differing = np.flatnonzero(_differences(column, reads[other](name)))
            if not len(differing):
                continue
            friend, entry = self.friends[other - 1], f"entry {start + differing[0]:,}"
            if name in names.ids:
                raise self._refusal(
                    friend, f"has another '{name}' at {entry}: other events, or another order"
                )
            ours, theirs = _qualified(first, name), _qualified(other, name)
            raise InputError(
                f"the friend {friend.source} also has a branch '{name}', with another value at "
                f"{entry}. Write {ours} or {theirs}, or give the sample "
                f"'rename: {{{name}: {name}_unused, {theirs}: {name}}}'",
                file=str(self.source),
            )
        return column

    def generator_run(self) -> GeneratorRun | None:
        return self.main.generator_run()

    def hard_events(self) -> tuple[str, Array] | None:
        return self.main.hard_events()

    def bookkeeping(self, name: str | None) -> tuple[float, str] | None:
        return self.main.bookkeeping(name)

    def version(self) -> str | None:
        return _together([reader.version() for reader in (self.main, *self.friends)])

    def content_version(self) -> str | None:
        own = [reader.content_version() for reader in (self.main, *self.friends)]
        return _together([*own, *(friend.tree or "-" for friend in self.friends)])

    def identity(self) -> tuple[object, str | None]:
        return self.main.identity()

    def part_identities(self) -> list[Hashable]:
        return self.main.part_identities()


def _index(reader: Reader) -> Iterator[Array]:
    for piece in reader.stored_index():
        if isinstance(piece, Numbers) and piece.kind in "iu" and len(piece):
            yield piece.data.astype(np.int64)


def _is_reordered(reader: Reader) -> bool:
    """Whether pandas' index ever falls, except back to its start, as where frames were joined."""
    ends = np.zeros(0, np.int64)  # the first label, and the last one so far
    for piece in _index(reader):
        labels = np.concatenate([ends, piece])
        if (labels[1:][np.diff(labels) < 0] != labels[0]).any():
            return True
        ends = labels[[0, -1]]
    return False


def _index_digest(reader: Reader) -> bytes:
    digest = hashlib.sha256()
    for piece in _index(reader):
        digest.update(piece.tobytes())
    return digest.digest()


def _together(versions: list[str | None]) -> str | None:
    return None if None in versions else str(versions)


def _differences(first: Column, second: Column) -> Array:
    """For each row, whether two columns differ in it."""
    if isinstance(first, Lists) and isinstance(second, Lists):
        if (uneven := first.counts != second.counts).any():
            return np.asarray(uneven)
        return first.reduce(np.logical_or, _differences(first.content, second.content), False)
    if isinstance(first, Numbers) and isinstance(second, Numbers):
        absent = first.missing()
        return np.asarray((absent != second.missing()) | (~absent & (first.data != second.data)))
    return np.ones(len(first), bool)
