"""NumPy's .npy and .npz files. `np.load` would read whole arrays, so here rows are read as bytes,
which also means that no pickle is ever loaded."""

import threading
import weakref
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from math import prod
from typing import IO

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import InputError
from hepnn.readers.base import Source, reading
from hepnn.readers.stored_arrays import SlicedArray, StoredArrayReader, array_columns
from hepnn.readers.streams import open_bytes

_STREAMS = 8  # for each array; as many chunks may be read out of order at no cost


class _Rows(SlicedArray):
    """Slices of one array in the .npy format."""

    def __init__(self, opener: Callable[[], IO[bytes]]) -> None:
        self.opener, self.streams, self.lock = opener, [opener()], threading.Lock()
        stream, npy = self.streams[0], np.lib.format
        first = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        self.shape, self.by_column, self.dtype = read_header(stream)
        self.offset = stream.tell()

    def __getitem__(self, rows: slice) -> Array:
        count, width = rows.stop - rows.start, prod(self.shape[1:])
        if not self.by_column:
            return self._items(rows.start * width, count * width).reshape(count, *self.shape[1:])
        columns = [self._items(k * self.shape[0] + rows.start, count) for k in range(width)]
        return np.concatenate(columns).reshape((count, *self.shape[1:]), order="F")

    def _items(self, first: int, count: int) -> Array:
        start, size = self.offset + first * self.dtype.itemsize, count * self.dtype.itemsize
        with self.lock:
            # Going back in a compressed stream means decompressing it again from its start.
            behind = [stream for stream in self.streams if stream.tell() <= start]
            if not behind and len(self.streams) < _STREAMS:
                self.streams.append(self.opener())
            stream = max(behind, key=lambda own: own.tell(), default=self.streams[-1])
            stream.seek(start)
            content = stream.read(size)
        if len(content) < size:
            raise InputError("the file is truncated")
        return np.frombuffer(bytearray(content), self.dtype, count)


class NumpyReader(StoredArrayReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        files = ExitStack()
        weakref.finalize(self, files.close)

        def opened() -> IO[bytes]:
            return files.enter_context(open_bytes(source.path))

        with reading(source, "the file as NumPy's"):
            if (stream := opened()).read(2) == b"PK":
                archive = zipfile.ZipFile(stream)
                members = [name for name in archive.namelist() if name.endswith(".npy")]
                arrays = {name[:-4]: _Rows(partial(archive.open, name)) for name in members}
            else:
                arrays = {"": _Rows(opened)}
            tables = {name.replace("/", "."): each for name, each in arrays.items() if each.shape}
            columns, entries = array_columns(tables, source.columns)
        for name, column in columns.items():
            if column.array.dtype.hasobject:
                columns[name] = replace(
                    column, refusal="holds pickled objects, which aren't loaded"
                )
        self.set_columns(columns, entries)
