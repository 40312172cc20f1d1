"""What a file holds."""

import os
from dataclasses import dataclass, replace

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Lists, Numbers
from hepnn.core.errors import InputError
from hepnn.events.collections import Members, list_collections
from hepnn.events.starter import starter_workflow
from hepnn.events.starter_inputs import whole_collections
from hepnn.readers.base import Reader, SeveralTrees, Source
from hepnn.readers.csv_layout import NoHeader
from hepnn.readers.formats import open_reader
from hepnn.readers.sources import file_sources


@dataclass
class Contents:
    """One tree of a file."""

    reader: Reader
    chunk: Chunk
    collections: dict[str, Members]

    def __str__(self) -> str:
        reader, names = self.reader, list(self.chunk.names)
        entries = "" if reader.entries is None else f"{reader.entries:,} entries, "
        lines = [f"{reader.tree or reader.source.name}: {entries}{len(names):,} branches"]
        lines.append("\n  Collections, for 'from':" if self.collections else "\n  No collections")
        # Hundreds of numbered particles show as their one list.
        shown = self.collections if len(self.collections) < 50 else whole_collections(names)
        for name, members in shown.items():
            numbered = f" for each of {len(members.numbers)} numbers" * bool(members.numbers)
            fields = f"{len(members.fields)} fields{numbered}"
            lines.append(f"    {name}: {', '.join(members.components)}; {fields}")
        width = min(max(map(len, names), default=0), 50)
        branches = (f"    {name:{width}}  {branch_type(self, name)}" for name in names)
        return "\n".join([*lines, "\n  Branches:", *branches, ""])


class FileContents:
    """What a file holds. Printed, it is the output of `hepnn inspect`.

    Attributes:
        branches: For each tree, the names of its branches.
        collections: For each tree, the names that `from` would find.
    """

    def __init__(self, trees: list[Contents]) -> None:
        self._trees = trees
        named = {each.reader.tree or each.reader.source.name: each for each in trees}
        self.branches = {name: list(each.chunk.names) for name, each in named.items()}
        self.collections = {name: list(each.collections) for name, each in named.items()}

    def __repr__(self) -> str:
        return "\n".join(map(str, self._trees))

    def workflow(self) -> str:
        """A workflow to start from, as YAML."""
        return starter_workflow([each.reader for each in self._trees])


def inspect(path: str | os.PathLike[str], tree: str | None = None) -> FileContents:
    """Look into a file, as `hepnn inspect` does.

    Args:
        path: A file in any of the formats that hepnn reads.
        tree: One of its trees. Default: all.

    Examples:
        >>> import hepnn
        >>> hepnn.inspect("data-samples/resonance.root").collections["Events"][-1]
        'Parent'
    """
    source: Source = file_sources([path], tree)[0]
    try:
        readers = [open_reader(source)]
    except SeveralTrees as several:
        readers = [open_reader(replace(source, tree=name)) for name in several.trees]
    except NoHeader as bare:
        columns = tuple(f"column{i}" for i in range(bare.width))
        readers = [open_reader(replace(source, columns=columns))]
    chunks = [next(reader.chunks(200)) for reader in readers]
    trees = zip(readers, chunks, strict=True)
    return FileContents([Contents(r, c, list_collections(c.names)) for r, c in trees])


def branch_type(contents: Contents, name: str) -> str:
    try:
        return _type(contents.reader.example(contents.chunk, name))
    except InputError:
        return "unreadable"


def _type(column: Column) -> str:
    if isinstance(column, Lists):
        return f"{_type(column.content)}[]"
    assert isinstance(column, Numbers)
    return "text" if column.kind == "U" else column.data.dtype.name
