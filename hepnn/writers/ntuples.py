"""Friend ntuples: a TTree with one entry for each entry of its source."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import awkward as ak
import numpy as np
import uproot

from hepnn.core.columns import Column, Lists, Numbers
from hepnn.core.conversion import with_type
from hepnn.core.errors import InputError, WorkflowError
from hepnn.core.names import branch_name
from hepnn.core.publishing import Target, staged
from hepnn.readers.base import Source
from hepnn.readers.root import open_local
from hepnn.writers.seals import seal

TREE = "hepnn"
Blocks = Iterable[Mapping[str, Column]]
Runs = Callable[[], Mapping[str, Any]]
"""Gives the branches of a tree `Runs`, once all blocks are written."""


@dataclass(frozen=True)
class Origin:
    """What a command's ntuple says about itself, in its tree's title and the string `source`."""

    command: str
    source: str
    stamp: str = ""
    """Equal only where the command would write the same again."""


def read_origin(path: Path) -> Origin | None:
    with suppress(Exception):  # uproot's errors share no base
        file = open_local(path)
        title = file[file.keys()[0]].title
        if note := re.search(r" \[(\w+) ?(\w*)\]$", title):
            return Origin(note[1], str(file["source"]), note[2])
    return None


def refuse_clashes(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise WorkflowError(
                f"the ntuple would have two branches called '{name}'. "
                "Give one of them another name under 'define'"
            )


def file_names(sources: Sequence[Source], variation: str | None = None) -> list[str]:
    """`<stem>.root` for each; equal stems get their tree, suffix or folders added."""
    names = [source.stem for source in sources]
    extras = [
        [
            branch_name(source.tree or ""),
            source.name[len(source.stem) + 1 :],
            *reversed(PurePosixPath(source.path).parent.parts),
        ]
        for source in sources
    ]
    for level in range(max(map(len, extras), default=0)):
        groups: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            groups.setdefault(name.lower(), []).append(position)
        for group in groups.values():
            parts = {i: "".join(extras[i][level : level + 1]).strip("/") for i in group}
            if len(set(parts.values())) > 1:
                for i, part in parts.items():
                    names[i] = f"{names[i]}_{part}".strip("_")
    if len({name.lower() for name in names}) < len(names):
        name = Counter(name.lower() for name in names).most_common(1)[0][0]
        raise InputError(f"two inputs would both be written to {name}.root; is one listed twice?")
    return [f"{name}{f'__{variation}' if variation else ''}.root" for name in names]


def write_tree(path: Path, tree: str, source: str, blocks: Blocks) -> int:
    """Write the blocks as one TTree of a run, and return its number of entries."""
    with staged(path) as partial:
        return _fill(partial, tree, source, "", blocks)


def write_ntuple(
    target: Target, tree: str, origin: Origin, blocks: Blocks, runs: Runs = dict
) -> int:
    """The same outside a run, where no list says whose the file is, so that it has to."""
    note = f"{origin.command} {origin.stamp}".strip()
    with target.staged() as partial:
        entries = _fill(partial, tree, origin.source, f" [{note}]", blocks, runs)
        seal(partial, ".root")
    return entries


def _fill(path: Path, tree: str, source: str, note: str, blocks: Blocks, runs: Runs = dict) -> int:
    entries = 0
    # Given a path, uproot would take a `::` in it for a chain of URLs.
    with path.open("w+b") as stream, uproot.recreate(stream, compression=uproot.ZSTD(1)) as file:
        output = None
        dtypes: dict[str, np.dtype[Any]] = {}
        for block in blocks:
            arrays = {name: _array(name, column, dtypes, source) for name, column in block.items()}
            if output is None:
                jagged = [name for name, c in block.items() if not isinstance(c, Numbers)]
                refuse_clashes([*arrays, *(f"n{name}" for name in jagged)])
                types = {name: _type(array) for name, array in arrays.items()}
                # Assigning arrays would write an RNTuple, which can't be a friend.
                output = file.mktree(tree, types, title=f"hepnn output for {source}{note}")
            if size := len(next(iter(arrays.values()))):
                output.extend(arrays)
                entries += size
        if totals := runs():
            file.mktree("Runs", {name: _type(array) for name, array in totals.items()}).extend(
                totals
            )
        file["source"] = source
    return entries


def _array(name: str, column: Column, dtypes: dict[str, np.dtype[Any]], source: str) -> Any:
    """In the type that the branch's first block put in `dtypes`. uproot would cast with loss."""
    if isinstance(column, Lists):
        return ak.unflatten(_array(name, column.content, dtypes, source), column.counts)
    assert isinstance(column, Numbers)
    needs_nan = column.absent is not None and column.kind != "U"
    dtype = dtypes.setdefault(name, np.dtype(np.float64) if needs_nan else column.data.dtype)
    values = with_type(column, dtype)
    if values is not None and values.kind == "U":
        return ak.Array(np.where(values.missing(), "", values.data))
    if values is not None and not (values.absent is not None and values.absent.any()):
        return values.data
    if needs_nan and with_type(column, np.dtype(np.float64)) is None:
        problem = "has missing values, and integers that a float with NaN would round"
        remedy = "Fill the missing ones in the file"
    else:
        start = "text" if dtype.kind == "U" else dtype
        problem = f"starts as {start}, which can't hold its later values"
        remedy = f"Store it in one type, or define and keep {name} * 1.0"
    raise InputError(f"'{name}' {problem}. {remedy}, or leave it out of 'keep'", file=source)


def _type(array: Any) -> Any:
    if isinstance(array, ak.Array):
        return array.type.content
    return np.dtype((array.dtype, array.shape[1:]))  # with a shape, a fixed array
