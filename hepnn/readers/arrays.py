"""Events in memory: awkward arrays, NanoEvents, dicts of arrays, DataFrames, record arrays."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column
from hepnn.core.conversion import leaf_paths, to_column
from hepnn.core.errors import InputError
from hepnn.readers.base import Reader, Source, ranges, reading


class ArrayReader(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.leaves: dict[str, tuple[Any, tuple[str, ...]]] = {}
        with reading(source, "the arrays"):
            tables = _tables(source.arrays)
            lengths = {name: len(table) for name, table in tables.items()}
            if len(set(lengths.values())) > 1:
                listed = ", ".join(f"{name} has {n}" for name, n in lengths.items())
                raise InputError(f"the arrays differ in length: {listed}")
            for name, table in tables.items():
                for path in leaf_paths(table.layout.form) if isinstance(table, ak.Array) else [()]:
                    self.leaves[".".join(filter(None, (name, *path)))] = (table, path)
        self.entries = next(iter(lengths.values()), 0)

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        for first, last in ranges(self.entries or 0, stop):
            read = partial(self._read, first, last)
            yield Chunk(self.source.path, first, last, self.leaves, read)

    def _read(self, start: int, stop: int, name: str) -> Column:
        table, path = self.leaves[name]
        with reading(self.source, f"the array '{name}'"):
            values = table.layout if path else table
            for field in path:
                values = values[field]
            return to_column(values if stop - start == self.entries else values[start:stop])


def _tables(events: Any) -> dict[str, Any]:
    if isinstance(events, ak.Array) and events.fields:
        return {"": events}
    if isinstance(events, np.ndarray) and events.dtype.names:
        return {name: events[name] for name in events.dtype.names}
    if hasattr(events, "items"):
        return {str(name): _array(values) for name, values in events.items()}
    raise InputError(
        f"events need named fields, which a {type(events).__name__} lacks. "
        "Pass a dict of arrays, an awkward record array or a DataFrame"
    )


def _array(values: Any) -> Any:
    if isinstance(values, Mapping):
        return ak.zip(dict(values), depth_limit=1)
    if isinstance(values, list | tuple) or getattr(getattr(values, "dtype", 0), "names", None):
        return ak.Array(values)
    if isinstance(values, ak.Array | np.ndarray):
        return values
    if hasattr(values, "isna") and not isinstance(values.dtype, np.dtype):  # nullable, in pandas
        return values.to_numpy(dtype=object, na_value=None)
    return np.asarray(values)


def chunk_of(source: Source, start: int, events: Any) -> Chunk:
    """A block of events that a reader has parsed or generated, as a chunk."""
    block = ArrayReader(Source(str(source), arrays=events))
    entries = block.entries or 0
    return Chunk(
        str(source), start, start + entries, block.leaves, partial(block._read, 0, entries)
    )
