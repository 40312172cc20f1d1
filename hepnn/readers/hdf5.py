"""HDF5 files with a dataset per column, or compound ones. A second axis is a padded list."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Lists
from hepnn.core.conversion import to_column
from hepnn.core.errors import InputError, import_extra
from hepnn.readers.base import Reader, SeveralTrees, Source, only_one, ranges, reading
from hepnn.readers.streams import open_bytes


class Hdf5Reader(Reader):
    random_access = True

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        h5py = import_extra("h5py", "Reading HDF5", "tables")
        with reading(source, "the file as HDF5"):
            self.file = h5py.File(
                open_bytes(source.path) if "://" in source.path else source.path, "r"
            )
            objects: dict[str, Any] = {}
            self.file.visititems(objects.__setitem__)
            groups = [name for name, item in objects.items() if isinstance(item, h5py.Group)]
            if any("pandas_type" in objects[name].attrs for name in groups):
                raise InputError(
                    "this is pandas' own layout; use to_parquet, or pass the DataFrame"
                )
            prefix = f"{only_one(source.tree.strip('/'), groups, 'group')}/" if source.tree else ""
            self.leaves: dict[str, tuple[Any, str | None]] = {}
            for path, item in objects.items():
                if path.startswith(prefix) and isinstance(item, h5py.Dataset) and item.ndim:
                    for field in item.dtype.names or [None]:
                        name = path.removeprefix(prefix).replace("/", ".")
                        self.leaves[f"{name}.{field}" if field else name] = (item, field)
            if not self.leaves:
                raise InputError("the file holds no datasets")
            lengths = Counter(len(item) for item, _ in self.leaves.values())
            if (
                len(lengths) > 1
                and not prefix
                and all(item.parent.name != "/" for item, _ in self.leaves.values())
            ):
                raise SeveralTrees("group", [name for name in groups if "/" not in name])
            self.entries = max(lengths, key=lambda length: (lengths[length], length))

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        widest = max(item.size // max(len(item), 1) for item, _ in self.leaves.values())
        for first, last in ranges(self.entries or 0, stop, size=4_000_000 // max(widest, 40)):
            yield Chunk(
                str(self.source), first, last, self.leaves, partial(self._read, first, last)
            )

    def _read(self, start: int, stop: int, name: str) -> Column:
        dataset, field = self.leaves[name]
        with reading(self.source, f"the dataset '{name}'"):
            if len(dataset) != self.entries:
                raise InputError(
                    f"'{name}' has {len(dataset):,} rows, and the others {self.entries:,}"
                )
            values = (dataset.fields(field) if field else dataset)[start:stop]
            column = to_column(values.astype(str) if values.dtype.kind == "S" else values)
            if field and isinstance(column, Lists) and "valid" in dataset.dtype.names:
                return column.keep(np.ravel(dataset.fields("valid")[start:stop]) > 0)
            return column
