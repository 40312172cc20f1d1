"""Copies the branches that `keep`'s globs match from an input to its ntuple. They may be a
thousand, so they pass by the cache, and are read in small pieces as the ntuple is written."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise, zip_longest
from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Lists, Numbers, innermost, repeated
from hepnn.core.errors import InputError, InputWarning
from hepnn.core.names import branch_name
from hepnn.events.branches import adapted
from hepnn.events.keep import (
    finds_something,
    free_name,
    globbed,
    left_out,
    may_be_glob,
    some,
    unmatched,
)
from hepnn.events.plan import Plan
from hepnn.expressions.operators import numbers
from hepnn.readers.base import Reader, Source
from hepnn.readers.formats import open_reader
from hepnn.readers.friends import FriendReader, with_replaced_branches
from hepnn.readers.joining import Chain
from hepnn.readers.root import RootReader

Block = dict[str, Column]
FIRST_EVENTS = 100
PIECE_BYTES = 50e6
_NO_ROWS = np.zeros(0, int)


def _branches(plan: Plan, chunk: Chunk) -> Chunk:
    chunk = with_replaced_branches(chunk, plan.rename)
    return plan.branches(adapted(chunk, plan.rename, plan.defaults))


def require_matches(files: Iterable[tuple[Plan, Source]]) -> None:
    """Refuse a glob that matches nothing anywhere. Data may lack what simulation has."""
    pending: list[str] | None = None
    for plan, source in files:
        selection = plan.selection
        if not (pending := [*filter(may_be_glob, selection.keep)] if pending is None else pending):
            return
        names = _branches(plan, next(open_reader(source).chunks(1))).names
        pending = [text for text in pending if not finds_something(text, selection, names)]
    if pending:
        raise unmatched(pending[0])


class Copier:
    """For one file.

    Attributes:
        examples: Each branch that can be copied, with no rows.
        left_out: The others that the globs match.
    """

    def __init__(self, source: Source, plan: Plan) -> None:
        self.reader, self.plan = open_reader(source), plan
        first = _branches(plan, next(self.reader.chunks(FIRST_EVENTS)))
        self.examples: Block = {}
        self.left_out: list[str] = []
        size = 0
        for name in globbed(plan.selection, first.names):
            try:
                column = self._writable(first, name)
            except InputError:
                self.left_out.append(name)
                continue
            self.examples[name] = column.take(_NO_ROWS)
            size += 8 * numbers(innermost(column)).data.size
        self._piece = max(int(PIECE_BYTES * len(first) / max(size, 1)), 1)
        # The writer makes the counter n<list> itself.
        for name in (*self.examples, *plan.selection.keep):
            if _has_own_counter(self.reader, name):
                self.examples.pop(f"n{name}", None)

    def _writable(self, chunk: Chunk, name: str) -> Column:
        """Numbers, text or lists of numbers, as a TTree can hold them."""
        column = repeated(chunk[name], len(chunk))
        values = innermost(column)
        assert isinstance(values, Numbers)
        if values.data.dtype == np.float16:
            values = Numbers(values.data.astype(np.float32))
        if not isinstance(column, Lists):
            return values
        if shape := _fixed_shape(self.reader, name):
            return Numbers(values.data.reshape(len(chunk), *shape))
        if isinstance(column.content, Lists) or values.kind == "U":
            raise InputError(f"a TTree can't hold '{name}'", file=chunk.source)
        return column.holding(values)

    def notes(self, own: Mapping[str, Column]) -> list[str]:
        """What differs from the input, in an ntuple that has these branches itself."""
        names = copied_names(self.examples, own)
        renamed = [f"'{old}' as '{new}'" for old, new in names.items() if old != new]
        return [f"The ntuple has the input's {some(renamed)}."] if renamed else []

    def losses(self) -> list[str]:
        return [left_out(self.left_out)] if self.left_out else []

    def beside(
        self, blocks: Iterable[Block], stop: int | None = None, warn: bool = False
    ) -> Iterator[Block]:
        """The `blocks`, one for each of the file's chunks, with the copies. A block without rows
        gets only the branches, and may be another file's."""
        blocks = iter(blocks)
        first = next(blocks)
        names = copied_names(self.examples, first)
        for text in (*self.notes(first), *self.losses()) if warn else ():
            warnings.warn(f"{self.reader.source}: {text}", InputWarning, stacklevel=2)
        filled = filter(_length, chain([first], blocks))
        written = False
        for block, chunk in zip_longest(filled, filter(len, self.reader.chunks(stop))):
            if block is None and not written:
                break
            if block is None or chunk is None or _length(block) != len(chunk):
                raise InputError("the file changed while it was read", file=str(self.reader.source))
            for part in self._pieces(chunk):
                rows = np.arange(part.start, part.stop) - chunk.start
                branches = _branches(self.plan, part)
                copies = {new: self._writable(branches, old) for old, new in names.items()}
                yield {name: column.take(rows) for name, column in block.items()} | copies
                written = True
        if not written:
            yield first | {new: self.examples[old] for old, new in names.items()}

    def _pieces(self, chunk: Chunk) -> Iterator[Chunk]:
        if not isinstance(reader := self.reader, RootReader):
            return iter([chunk])
        edges = pairwise([*range(chunk.start, chunk.stop, self._piece), chunk.stop])
        return (reader.chunk(*pair) for pair in edges)


def copied_names(copies: Mapping[str, Column], own: Mapping[str, Column]) -> dict[str, str]:
    """Each copied branch's name in an ntuple that has `own` branches. `weight` is taken even where
    none is written, so that it means one thing in every ntuple."""
    names: dict[str, str] = {}
    taken = {"weight", *own, *(f"n{name}" for name in own if isinstance(own[name], Lists))}
    # Lists first, since each takes its counter's name as well.
    for old in sorted(copies, key=lambda name: not isinstance(copies[name], Lists)):
        # In a leaf's title ROOT gives these characters a meaning.
        plain = branch_name(old) if re.search(r"[\[\]/:]", old) else old
        if plain != old and plain in copies:
            taken.add(plain)
        if is_list := isinstance(copies[old], Lists):
            taken.update([plain] if f"n{plain}" in taken else [])
        names[old] = new = free_name(plain, taken, copies)
        taken.update([new, f"n{new}"] if is_list else [new])
    return {old: names[old] for old in copies}


def _length(block: Mapping[str, Column]) -> int:
    return len(next(iter(block.values())))


def _root_branch(reader: Reader, name: str) -> Any:
    if isinstance(reader, FriendReader):
        return _root_branch(reader.main, name)
    if isinstance(reader, Chain):
        return _root_branch(reader.parts[0], name)
    leaves = reader.leaves if isinstance(reader, RootReader) else {}
    return leaves[name][0] if name in leaves else None


def _has_own_counter(reader: Reader, name: str) -> bool:
    """Whether a TTree or an RNTuple says that n<name> is this list's length."""
    counter = getattr(_root_branch(reader, name), "count_branch", None)
    stored_type = getattr(_root_branch(reader, f"n{name}"), "typename", "")
    return getattr(counter, "name", None) == f"n{name}" or "Cardinality" in stored_type


def _fixed_shape(reader: Reader, name: str) -> tuple[int, ...]:
    """Of an array such as float[3][3]; empty for any other branch."""
    interpretation = getattr(_root_branch(reader, name), "interpretation", None)
    return tuple(getattr(interpretation, "inner_shape", ()))
