"""Reads a run's ntuples back."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hepnn.core.columns import Lists
from hepnn.core.conversion import as_plain_array
from hepnn.core.errors import InputError
from hepnn.features.particles import concatenate
from hepnn.readers.base import Source, reading
from hepnn.readers.root import RootReader
from hepnn.writers.ntuples import TREE


def read_ntuples(folder: Path, sources: Sequence[str]) -> dict[str, Any]:
    """The branches of the nominal ntuples of these sources, joined. What a glob under `keep`
    found in only some of them is left out."""
    found = {}
    for path in folder.glob("*.root"):
        with reading(Source(str(path)), "the ntuple"):
            reader = RootReader(Source(str(path)))
            # A variation's own ntuples have another name for the weight, and predict's have none.
            if reader.tree == TREE and "weight" in reader.leaves and "source" in reader.file:
                found[str(reader.file["source"])] = path
    # Matched by their order, which holds even if the inputs' folder was moved and the run edited.
    wanted, there = ([s.rpartition("/")[2] for s in sorted(own)] for own in (sources, found))
    if wanted != there:
        raise InputError(f"{folder} doesn't hold one ntuple for each of the sample's files")
    paths = dict(zip(sorted(sources), map(found.get, sorted(found)), strict=True))
    chunks = [c for source in sources for c in RootReader(Source(str(paths[source]))).chunks()]
    first = next(filter(len, chunks), chunks[0])
    counters = {f"n{name}" for name in first.names if isinstance(first[name], Lists)}
    return {
        name: as_plain_array(
            concatenate([chunk[name] for chunk in chunks if len(chunk)] or [first[name]])
        )
        for name in first.names
        if name not in counters and all(name in chunk.names for chunk in chunks if len(chunk))
    }
