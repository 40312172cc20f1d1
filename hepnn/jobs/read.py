"""Particles and expressions from files, as awkward arrays."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import awkward as ak
import numpy as np
import vector

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Lists, Numbers
from hepnn.core.conversion import to_awkward
from hepnn.core.errors import at
from hepnn.core.parallel import in_order
from hepnn.datasets.packing import channels
from hepnn.datasets.scopes import EventScope, restricted
from hepnn.expressions.parsing import quoted
from hepnn.features.particles import Particles
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.readers.sources import file_sources
from hepnn.workflow.loading import validated
from hepnn.workflow.schema import Selection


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

    def evaluate(chunk: Chunk) -> Any:
        scope = EventScope(chunk, selection)
        names = fields or [*selection.particles, *selection.define, *selection.keep] or chunk.names
        with scope, at(file=chunk.source), np.errstate(all="ignore"):
            passing = np.ones(len(chunk), bool)
            for cut in selection.select:
                passing &= scope.numbers(cut).true()
            selected = restricted(scope, np.flatnonzero(passing))
            arrays = {name: _as_array(selected.evaluate(quoted(name))) for name in names}
        return (
            ak.zip(arrays, depth_limit=1, behavior=vector.backends.awkward.behavior)
            if arrays
            else ak.Array([])
        )

    chunks = (chunk for source in sources for chunk in open_reader(source).chunks())
    parts = list(in_order(evaluate, chunks))
    return parts[0] if len(parts) == 1 else ak.concatenate(parts)


def _as_array(column: Column) -> Any:
    if isinstance(column, Lists):
        return ak.unflatten(_as_array(column.content), column.counts)
    if isinstance(column, Numbers):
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
