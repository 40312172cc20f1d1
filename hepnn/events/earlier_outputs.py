"""A chunk with the outputs of the workflow's `from_runs` as further branches."""

from functools import cache

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column
from hepnn.core.errors import InputError, at
from hepnn.workflow.schema import Selection


def with_earlier_outputs(chunk: Chunk, selection: Selection, nominal: Chunk | None = None) -> Chunk:
    """A run scores the chunk when one of its outputs is first read. If the chunk is a variation,
    the folds are those of the `nominal` one."""
    if not selection.from_runs:
        return chunk
    models, added = selection.earlier_models, {}
    for run in selection.from_runs:
        for output in (*models[run].names, "selected"):
            if (name := f"{run}_{output}") in chunk.names or name in added:
                message = f"there is a '{name}' already. Give the run another name"
                raise InputError(message, key=("from_runs", run))
            added[name] = run, output

    @cache
    def outputs(run: str) -> dict[str, Column]:
        with at("from_runs", run):
            return models[run].as_branches(chunk, chunk if nominal is None else nominal)

    def read(name: str) -> Column:
        return outputs(added[name][0])[added[name][1]] if name in added else chunk[name]

    names = dict.fromkeys([*chunk.names, *added]).keys()
    return Chunk(chunk.source, chunk.start, chunk.stop, names, read)
