"""Refuses work that would fill the disk, from the size of its first events."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from hepnn.core.columns import Column, Lists, Numbers
from hepnn.core.errors import OutputError
from hepnn.core.publishing import cache_folder
from hepnn.events.rows import Rows
from hepnn.readers.base import Reader

_ROW_BYTES = 20  # a shard's entry number, weight and key
_COMPRESSION = 0.5  # about the best that a ROOT file does on momenta


def shard_bytes(rows: Rows) -> int:
    """About what these rows take in the cache."""
    arrays = [*rows.per_event.values(), *rows.values.values()]
    inputs = (x if isinstance(x, Lists) else Numbers(x) for x in rows.inputs.values())
    columns = sum(map(_column_bytes, [*inputs, *rows.kept.values()]))
    return sum(array.nbytes for array in arrays) + columns + _ROW_BYTES * len(rows.entry)


def _column_bytes(column: Column) -> int:
    if isinstance(column, Lists):
        return int(column.offsets.nbytes) + _column_bytes(column.content)
    assert isinstance(column, Numbers)
    return int(column.data.nbytes)


def free_bytes(folder: Path) -> int:
    folder = folder.absolute()
    return shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free


def require_space(needed: Mapping[str, float], folder: Path, remedy: str) -> None:
    """`needed` has the bytes that each sample will write under `folder`."""
    if (total := sum(needed.values())) > (free := free_bytes(folder)):
        raise OutputError(
            f"the events would take about {total / 1e9:,.1f} GB, and {folder} has "
            f"{free / 1e9:,.1f} GB free. Ask for fewer 'events' or 'files', or {remedy}",
            key=("samples", max(needed, key=needed.__getitem__)),
        )


def require_cache_space(needed: Mapping[str, float]) -> None:
    require_space(needed, cache_folder(), "set HEPNN_CACHE to a folder on a larger disk")


def require_space_to_generate(readers: Mapping[str, Reader], output: Path) -> None:
    """Refuse to write these samples, with all of their branches, where they won't fit."""
    needed = {}
    for name, reader in readers.items():
        chunk = next(reader.chunks(1000))
        first = sum(_column_bytes(chunk[branch]) for branch in chunk.names)
        needed[name] = _COMPRESSION * first * (reader.entries or 0) / max(len(chunk), 1)
    require_space(needed, output, "choose an output on a larger disk")
    require_cache_space({name: reader.bytes_to_cache() for name, reader in readers.items()})
