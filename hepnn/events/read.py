"""Particles and expressions from files, as awkward arrays."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
import vector

from hepnn.core.chunk import Chunk
from hepnn.core.errors import at
from hepnn.core.parallel import in_order
from hepnn.core.pieces import in_pieces
from hepnn.events.arrays import as_array
from hepnn.events.scopes import EventScope, restricted
from hepnn.events.units import require_file_in_gev
from hepnn.expressions.parsing import quoted
from hepnn.readers.base import Source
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

    def evaluate(first_events: Chunk | None, chunk: Chunk) -> Any:
        scope, raw = EventScope(chunk, selection), EventScope(chunk, selection, raw=True)
        names = fields or [*selection.particles, *selection.define, *selection.keep] or chunk.names
        kept = set(selection.keep) - selection.define.keys() if selection.missing else ()
        with scope, raw, at(file=chunk.source), np.errstate(all="ignore"):
            passing = np.ones(len(chunk), bool)
            for cut in selection.select:
                passing &= scope.numbers(cut).true()
            selected, stored = (restricted(own, np.flatnonzero(passing)) for own in (scope, raw))
            arrays = {
                name: as_array((stored if name in kept else selected).evaluate(quoted(name)))
                for name in names
            }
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
        for reader in map(open_reader, sources):
            first_events = next(reader.chunks(FIRST_EVENTS)) if unchecked else None
            for chunk in reader.chunks():
                yield first_events, chunk
                first_events, unchecked = None, unchecked and not len(chunk)

    def pieces(task: tuple[Chunk | None, Chunk]) -> list[Any]:
        return in_pieces(partial(evaluate, task[0]), task[1])

    parts = [part for done in in_order(pieces, chunks()) for part in done]
    return parts[0] if len(parts) == 1 else ak.concatenate(parts)
