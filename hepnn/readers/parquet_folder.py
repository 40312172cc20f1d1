"""A folder of Parquet files as one table, with the columns that its `name=value` folders give."""

import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Numbers
from hepnn.core.errors import InputError, import_extra
from hepnn.readers.base import Source, reading
from hepnn.readers.joining import Chain
from hepnn.readers.parquet import ParquetReader

_KEY = re.compile(r"([^/=]+)=[^/]*/")


def is_parquet_folder(path: Path) -> bool:
    return path.suffix in (".parquet", ".pq") or any(path.rglob("*.parquet"))


class ParquetFolderReader(Chain):
    """In the order of the files' paths, as pyarrow and pandas read it."""

    def __init__(self, source: Source) -> None:
        arrow, datasets = (
            import_extra(name, "Reading Parquet", "tables")
            for name in ("pyarrow", "pyarrow.dataset")
        )
        with reading(source, "the folder as Parquet"):
            if not (paths := sorted(datasets.dataset(source.path, format="parquet").files)):
                raise InputError("the folder holds no files")
            inner = [os.path.relpath(path, source.path) for path in paths]
            names = dict.fromkeys(name for path in inner for name in _KEY.findall(path))
            # As text: pyarrow would take neither `mass=62.5` nor `signal=True` for a number, and
            # refuses a file that has the same column in a wider type.
            hive = datasets.HivePartitioning(arrow.schema([(n, arrow.string()) for n in names]))
            keys = [datasets.get_partition_keys(hive.parse(f"/{path}")) for path in inner]
            values = {name: _typed([own.get(name) for own in keys]) for name in names}
        parts = [_Partition(Source(path), values, k) for k, path in enumerate(paths)]
        super().__init__(source, parts)

    def version(self) -> str | None:
        return str([(part.source.path, part.version()) for part in self.parts])


class _Partition(ParquetReader):
    """The file number `position` of a folder. `values` have an entry for each file."""

    def __init__(self, source: Source, values: Mapping[str, Numbers], position: int) -> None:
        super().__init__(source)
        self.values, self.position = values, position

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        names = dict.fromkeys([*self.leaves, *self.values])
        for chunk in super().chunks(stop):
            yield replace(chunk, names=names, read=partial(self._column, chunk), loaded={})

    def stored_type(self, name: str) -> Hashable:
        return super().stored_type(name) if name in self.leaves else "folder"

    def example(self, chunk: Chunk, name: str) -> Column:
        return super().example(chunk, name) if name in self.leaves else chunk[name]

    def _column(self, chunk: Chunk, name: str) -> Column:
        if name in chunk.names:
            return chunk.read(name)
        return self.values[name].take(np.full(len(chunk), self.position))


def _typed(values: Sequence[str | None]) -> Numbers:
    """Booleans, integers or floats if all of the values are, and else text."""
    absent = np.array([value is None for value in values])
    known = next(value for value in [*values, "0"] if value is not None)
    texts = np.array([known if value is None else value for value in values])
    data, lower = texts, np.strings.lower(texts)
    if np.isin(lower, ("true", "false")).all():
        data = lower == "true"
    # Python would read `2018_1` as a number.
    for kind in () if any("_" in text for text in texts) else (np.float64, np.int64):
        try:
            data = texts.astype(kind)
        except (ValueError, OverflowError):
            break
    return Numbers(data, absent if absent.any() else None)
