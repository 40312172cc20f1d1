"""Particles and expressions from files, as awkward arrays."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
import vector

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Lists, Numbers
from hepnn.core.conversion import to_awkward
from hepnn.core.errors import at
from hepnn.core.parallel import in_order
from hepnn.core.pieces import in_pieces
from hepnn.datasets.packing import channels
from hepnn.datasets.scopes import EventScope, restricted
from hepnn.datasets.units import require_file_in_gev
from hepnn.expressions.parsing import quoted
from hepnn.features.particles import Particles
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.readers.sources import file_sources
from hepnn.workflow.loading import validated
from hepnn.workflow.schema import Selection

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
                name: _as_array((stored if name in kept else selected).evaluate(quoted(name)))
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


def _as_array(column: Column) -> Any:
    if isinstance(column, Lists):
        return ak.unflatten(_as_array(column.content), column.counts)
    if isinstance(column, Numbers):
        if (
            column.absent is not None
            and column.kind in "iu"
            and (np.abs(column.floats()) > 2**53).any()
        ):
            return ak.mask(column.data, ~column.absent)  # as floats with NaN they would lose digits
        return to_awkward(column)
    assert isinstance(column, Particles)
    fields: dict[str, Any] = dict(channels(column))
    if column.momentum == "full" and not np.isfinite(fields["eta"][~column.missing()]).all():
        # Along the beam η is infinite, and only Cartesian components hold the momentum.
        fields = {name: column[name] for name in ("px", "py", "pz")} | {
            name: values for name, values in fields.items() if name not in ("pt", "eta", "phi")
        }
    for name in sorted({"constituents", "pdg_id", "status"} & column.fields.keys()):
        fields[name] = _as_array(column.field(name))
    kind = {"full": "Momentum4D", "transverse": "Momentum2D", "none": None}[column.momentum]
    return ak.zip(fields, depth_limit=1, with_name=kind)
