"""HDF5 files with a dataset per column, compound ones, or pandas' tables."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hepnn.core.columns import Column, Numbers
from hepnn.core.errors import import_extra
from hepnn.readers.base import Reader, SeveralTrees, Source, ranges, reading
from hepnn.readers.joining import TreeChain
from hepnn.readers.pandas_hdf5 import frame_columns, unnamed_index
from hepnn.readers.stored_arrays import StoredArrayReader, array_columns
from hepnn.readers.streams import open_stored
from hepnn.readers.trees import chosen_trees


class Hdf5File:
    """An open file with its groups and datasets by path, which their readers share."""

    def __init__(self, source: Source) -> None:
        h5py = import_extra("h5py", "Reading HDF5", "tables")
        import_extra("hdf5plugin", "Reading HDF5", "tables")  # Blosc, LZ4 and other compressions
        with reading(source, "the file as HDF5"):
            self.top = h5py.File(open_stored(source.path) if "://" in source.path else source.path)
            items: dict[str, Any] = {}
            self.top.visititems(items.__setitem__)
            self.groups = [name for name, item in items.items() if isinstance(item, h5py.Group)]
            self.datasets = {n: item for n, item in items.items() if isinstance(item, h5py.Dataset)}
            frames = [name for name in self.groups if "pandas_type" in items[name].attrs]
            # pandas keeps a column's categories in a frame of their own.
            self.frames = [name for name in frames if name.partition("/meta/")[0] == name]


class Hdf5Reader(StoredArrayReader):
    @classmethod
    def open(cls, source: Source) -> Reader:
        file, wanted = Hdf5File(source), (source.tree or "").strip("/")
        if not glob.has_magic(wanted) or wanted in file.groups:
            return cls(source, file)
        with reading(source, "the file as HDF5"):
            groups = chosen_trees(wanted, file.groups, "group")
        return TreeChain(source, [cls(replace(source, tree=group), file) for group in groups])

    def __init__(self, source: Source, opened: Hdf5File | None = None) -> None:
        super().__init__(source)
        self.file = file = opened or Hdf5File(source)
        with reading(source, "the file as HDF5"):
            group = ""
            if source.tree:
                (group,) = chosen_trees(source.tree.strip("/"), file.groups, "group")
            elif file.frames:
                (group,) = chosen_trees(None, file.frames, "table")
            self.group = group
            if group in file.frames:
                self.set_columns(*frame_columns(file.top[group]))
                return
            prefix = f"{group}/" if group else ""
            datasets = {
                path.removeprefix(prefix): item
                for path, item in file.datasets.items()
                if path.startswith(prefix) and item.ndim
            }
            lengths = {len(item) for item in datasets.values()}
            if len(lengths) > 1 and not group and all("/" in path for path in datasets):
                raise SeveralTrees("group", [name for name in file.groups if "/" not in name])
            arrays = {path.replace("/", "."): item for path, item in datasets.items()}
            self.set_columns(*array_columns(arrays, source.columns))

    def identity(self) -> tuple[object, str | None]:
        return super().identity()[0], self.group

    def stored_index(self) -> Iterator[Column]:
        with reading(self.source, "the frame's index"):
            if self.group in self.file.frames and (
                index := unnamed_index(self.file.top[self.group])
            ):
                for rows in ranges(self.entries or 0, None):
                    yield Numbers(index.values(*rows, {}))
