"""What a file holds, and a workflow to start from."""

import json
import os
import re
from dataclasses import dataclass, replace

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Lists, Numbers
from hepnn.core.errors import HepnnError, InputError
from hepnn.core.names import branch_name
from hepnn.events.collections import Members, list_collections
from hepnn.events.folds import usual_ids
from hepnn.events.plan import Plan
from hepnn.expressions.parsing import quoted
from hepnn.readers.base import Reader, SeveralTrees, Source
from hepnn.readers.csv_layout import NoHeader
from hepnn.readers.formats import open_reader
from hepnn.readers.sources import file_sources
from hepnn.workflow.schema import Selection

_TRUTH = re.compile(r"(?i).*truth|gen|born|hard|lhe|mc")
_USUAL = ("muon", "electron", "jet", "lepton", "met", "missing", "particle", "daughter")
_NO_FEATURES = ("weight", "label", "class", "target", "type", "run", "event", "lumi")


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
        for name, members in self.collections.items():
            lines.append(
                f"    {name}: {', '.join(members.components)}; {len(members.fields)} fields"
            )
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
        return starter_workflow(self._trees)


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


def starter_workflow(trees: list[Contents]) -> str:
    """Classifies the trees against each other or, with one, regresses a quantity of it."""
    first = trees[0]
    particles = _usable_particles(first)
    if any("units" in entry for entry in particles.values()):  # a file has one unit
        particles = {name: entry | {"units": "MeV"} for name, entry in particles.items()}
    used = {b for c in particles.values() for b in first.collections[c["from"]].fields.values()}
    numbers = [] if particles and len(first.chunk.names) > 40 else _usable_numbers(first, used)
    inputs = [*particles, *numbers]
    if not inputs:
        raise InputError(
            "the file has no particles or numbers to start from", file=first.chunk.source
        )
    lines = ["samples:"]
    for contents in trees:
        reader = contents.reader
        keys = {"files": reader.source.path, "tree": reader.tree, "columns": reader.source.columns}
        sample = {key: value for key, value in keys.items() if value}
        name = branch_name(reader.tree or "") if len(trees) > 1 else branch_name(reader.source.stem)
        lines.append(f"  {json.dumps(name)}: {json.dumps(sample)}")
    if particles:
        lines += [
            "particles:",
            *(f"  {name}: {json.dumps(entry)}" for name, entry in particles.items()),
        ]
    target = (
        f"sum({inputs[0]}.pt)" if particles else inputs.pop(0) if len(inputs) > 1 else inputs[0]
    )
    if len(trees) > 1 and not particles:
        inputs = numbers
    lines += ["inputs:", *(f"  - {json.dumps(text)}" for text in inputs)]
    if len(trees) == 1:
        cut = f"count({inputs[0]}) > 0" if particles else f"not is_missing({target})"
        lines += [
            "# A placeholder, so that this runs. To classify, remove it and add a second sample.",
            f"select: {json.dumps([cut])}",
            f"targets: {json.dumps({'target': target})}",
        ]
    return "\n".join(lines)


def _usable_particles(contents: Contents) -> dict[str, dict[str, str]]:
    """Up to six collections that read, the fullest first; of many, those with usual names."""
    names = list(contents.collections)
    if len(names) > 6:
        plain = sorted(names, key=lambda n: (bool(_TRUTH.match(n)), len(n)))
        names = [n for word in _USUAL for n in [n for n in plain if word in n.lower()][:1]] or names
    found: list[tuple[int, str, dict[str, str]]] = []
    for collection in dict.fromkeys(names):
        name = branch_name(collection).lower()
        name = name if name.isidentifier() and name not in contents.chunk.names else f"p4_{name}"
        for extra in ({}, {"units": "MeV"}):
            entry = {"from": collection, **extra, "where": "pt > 0"}
            try:
                selection = Selection.model_validate({"particles": {name: entry}, "inputs": [name]})
                lists = Plan(selection).rows(contents.chunk).inputs.get(name)
            except HepnnError:
                continue
            filled = int(np.count_nonzero(lists.counts)) if isinstance(lists, Lists) else 0
            if filled or not len(contents.chunk):
                found.append((filled, name, entry))
            break
    return {name: entry for _, name, entry in sorted(found[:6], key=lambda item: -item[0])}


def _usable_numbers(contents: Contents, used: set[str]) -> list[str]:
    chunk = contents.chunk
    names = [
        name for name in chunk.names if name not in used and name not in usual_ids(chunk.names)
    ]
    return [
        quoted(name)
        for name in names[:200]
        if not any(word in name.lower() for word in _NO_FEATURES)
        and branch_type(contents, name).rstrip("0123456789") in ("float", "int", "uint", "bool")
    ]
