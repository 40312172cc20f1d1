"""Particles and expressions from files, as awkward arrays."""

import os
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
import vector

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column
from hepnn.core.errors import InputError, InputWarning, at
from hepnn.core.parallel import in_order
from hepnn.core.pieces import in_pieces
from hepnn.events.arrays import as_array, joined
from hepnn.events.keep import finds_something, free_name, globbed, is_glob, left_out, unmatched
from hepnn.events.scopes import EventScope, restricted
from hepnn.events.units import require_file_in_gev
from hepnn.expressions.parsing import quoted
from hepnn.readers.base import Source, refuse_repeat
from hepnn.readers.formats import open_reader
from hepnn.readers.sources import file_sources
from hepnn.workflow.schema import Selection
from hepnn.workflow.validation import validated

FIRST_EVENTS = 200


def read(
    files: Any,
    *,
    particles: Mapping[str, Any] | None = None,
    define: Mapping[str, str] | None = None,
    select: Sequence[str] | str = (),
    keep: Sequence[str] = (),
    missing: Sequence[float] = (),
    tree: str | None = None,
    columns: Sequence[str] = (),
    fields: Sequence[str] = (),
) -> Any:
    """A record per selected event, with a field for each particle, defined name and kept branch.

    `files` is a path, a glob, a list of them, or arrays. The other arguments are the workflow's
    keys. Particles are vector's Momentum4D. With nothing asked for, all branches are kept.
    `fields` returns only those names, so the others are worked out only as far as they are needed.
    """
    given = {
        "particles": particles,
        "define": define,
        "select": select,
        "keep": keep,
        "missing": missing,
    }
    selection = validated(Selection, given)
    if isinstance(files, str | os.PathLike | list | tuple):
        sources = file_sources(files if isinstance(files, list | tuple) else [files], tree, columns)
    else:
        sources = [Source("the events passed to read", arrays=files)]

    unreadable: set[str] = set()
    matched: set[str] = set()

    def copies(chunk: Chunk) -> Iterator[tuple[str, Column]]:
        matched.update(
            text for text in selection.keep if finds_something(text, selection, chunk.names)
        )
        for name in globbed(selection, chunk.names):
            try:
                yield name, chunk[name]
            except InputError:
                unreadable.add(name)

    def evaluate(first_events: Chunk | None, chunk: Chunk) -> Any:
        scope, raw = EventScope(chunk, selection), EventScope(chunk, selection, raw=True)
        named = [text for text in selection.keep if not is_glob(text, selection, chunk.names)]
        own = [*selection.particles, *selection.define, *named]
        names = fields or (own if own or selection.keep else chunk.names)
        kept = set(selection.keep) - selection.define.keys() if selection.missing else ()
        with scope, raw, at(file=chunk.source), np.errstate(all="ignore"):
            passing = np.ones(len(chunk), bool)
            for cut in selection.select:
                passing &= scope.numbers(cut).true()
            rows = np.flatnonzero(passing)
            selected, stored = restricted(scope, rows), restricted(raw, rows)
            arrays = {}
            for name in names:
                is_name = name not in named or raw.branch(name) is not None
                text = quoted(name) if is_name else name
                arrays[name] = as_array((stored if name in kept else selected).evaluate(text))
            for name, column in () if fields else copies(chunk):
                arrays[free_name(name, own, chunk.names)] = as_array(column.take(rows))
            if first_events is not None:
                require_file_in_gev(scope, EventScope(first_events, selection))
        return (
            ak.zip(arrays, depth_limit=1, behavior=vector.backends.awkward.behavior)
            if arrays
            else ak.Array([])
        )

    def chunks() -> Iterator[tuple[Chunk | None, Chunk]]:
        """The very first comes with the events that its units are checked on."""
        unchecked = bool(selection.particles or selection.define)
        seen: dict[Hashable, Source] = {}
        for reader in map(open_reader, sources):
            refuse_repeat(reader, seen, "the files")
            first_events = next(reader.chunks(FIRST_EVENTS)) if unchecked else None
            for chunk in reader.chunks():
                yield first_events, chunk
                first_events, unchecked = None, unchecked and not len(chunk)

    def pieces(task: tuple[Chunk | None, Chunk]) -> list[Any]:
        return in_pieces(partial(evaluate, task[0]), task[1])

    parts = [part for done in in_order(pieces, chunks()) for part in done]
    if not fields and (missed := [text for text in selection.keep if text not in matched]):
        raise unmatched(missed[0])
    if unreadable:
        warnings.warn(left_out(sorted(unreadable)), InputWarning, stacklevel=2)
    return joined(parts)
