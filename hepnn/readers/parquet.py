"""Parquet files, a column of some row groups at a time."""

import re
from collections.abc import Hashable, Iterator
from functools import partial

import awkward as ak

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column
from hepnn.core.conversion import leaf_paths, to_column
from hepnn.core.errors import import_extra
from hepnn.readers.base import Reader, Source, chunk_entries, reading
from hepnn.readers.streams import open_bytes


class ParquetReader(Reader):
    random_access = True

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.parquet = import_extra("pyarrow.parquet", "Reading Parquet", "tables")
        with reading(source, "the file as Parquet"), open_bytes(source.path) as stream:
            file = self.parquet.ParquetFile(stream)
            self.metadata, self.entries = file.metadata, file.metadata.num_rows
            self.schema = file.schema_arrow
            form = self.form = ak.from_arrow_schema(self.schema)
            self.leaves = {".".join(path): path for path in leaf_paths(form) if path}
            self.stored = {column.path for column in file.schema}
            if self.entries:
                first = self.metadata.row_group(0)
                sizes = (first.column(k).total_uncompressed_size for k in range(first.num_columns))
                self.chunk_entries = chunk_entries(max(first.num_rows, 1), max(sizes, default=0))

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        end = min(self.entries or 0, self.metadata.num_rows if stop is None else stop)
        start, size, groups = 0, 0, []
        for group in range(max(self.metadata.num_row_groups, 1)):
            if end:
                groups.append(group)
                size = min(size + self.metadata.row_group(group).num_rows, end - start)
            if (stop is None and size >= self.chunk_entries) or start + size == end:
                read = partial(self._read, groups, size)
                yield Chunk(str(self.source), start, start + size, self.leaves, read)
                start, size, groups = start + size, 0, []
                if start == end:
                    return

    def identity(self) -> tuple[object, str | None]:
        return super().identity()[0], None  # a sample's `tree` means nothing here

    def stored_type(self, name: str) -> Hashable:
        stored = str(self.schema.field(self.leaves[name][0]).type)
        return None if re.fullmatch(r"(\w*list<\w+: )*null>*", stored) else stored

    def example(self, chunk: Chunk, name: str) -> Column:
        """From the schema, since each read has to go through the metadata of all columns."""
        top, *inner = self.leaves[name]
        with reading(self.source, f"the column '{name}'"):
            values = self.form.content(top).length_zero_array()
            for field in inner:
                values = values[field]
            return to_column(values)

    def _read(self, groups: list[int], size: int, name: str) -> Column:
        path = self.leaves[name]
        # Inside a list, Parquet puts two levels of its own into a column's path.
        exact = [
            c
            for c in self.stored
            if c.replace(".list.element", "").replace(".list.item", "") == name
        ]
        with reading(self.source, f"the column '{name}'"), open_bytes(self.source.path) as stream:
            file = self.parquet.ParquetFile(
                stream, metadata=self.metadata, page_checksum_verification=True
            )
            try:
                table = file.read_row_groups(groups, exact or [path[0]], use_threads=False)
            except (ValueError, TypeError, OSError):  # awkward's own record types load only whole
                table = file.read_row_groups(groups, [path[0]], use_threads=False)
            return to_column(ak.from_arrow(table)[path][:size])
