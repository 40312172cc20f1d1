"""A chunk under the names that the workflow uses."""

from collections.abc import Collection, Mapping

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Numbers, elementwise
from hepnn.core.errors import InputError


def adapted(chunk: Chunk, rename: Mapping[str, str], defaults: Mapping[str, float]) -> Chunk:
    """Apply `rename` and `defaults`."""
    stored = {new: old for old, new in rename.items() if old in chunk.names}
    for new, old in stored.items():
        if new in chunk.names and new not in rename:
            raise InputError(f"can't rename '{old}' to '{new}': the file has both")
    if not stored and not defaults:
        return chunk
    # A default must not hide a branch that the file has under another spelling.
    spelled = {name: stored_name(chunk, name) for name in defaults if name not in rename}
    names = {name: found for name, found in spelled.items() if found}
    names |= {name: name for name in chunk.names if name not in rename} | stored

    def read(name: str) -> Column:
        return chunk[names[name]] if name in names else Numbers(defaults[name])

    return Chunk(chunk.source, chunk.start, chunk.stop, {**defaults, **names}.keys(), read)


def spellings(name: str) -> tuple[str, ...]:
    """What a file may call a branch: Muon_pt is Muon.pt once it is zipped into records."""
    return name, name.replace("_", ".", 1), name.replace(".", "_", 1)


def spelling_among(branches: Collection[str], name: str) -> str | None:
    return next((spelling for spelling in spellings(name) if spelling in branches), None)


def stored_name(chunk: Chunk, name: str) -> str | None:
    """The chunk's spelling of a branch."""
    return spelling_among(chunk.names, name)


def without_sentinels(column: Column, sentinels: list[float]) -> Column:
    def mask(values: Column) -> Column:
        assert isinstance(values, Numbers)
        if values.kind not in "fi":
            return values
        # At the branch's precision, since float32(-999.9) isn't -999.9.
        marks = np.array(sentinels, values.data.dtype if values.kind == "f" else None)
        if values.kind == "f":  # it may have been a float32 before it was widened
            marks = np.append(marks, marks.astype(np.float32))
        marked = np.isin(values.data, marks)
        return Numbers(values.data, marked | values.missing()) if marked.any() else values

    return elementwise(mask, column) if sentinels else column
