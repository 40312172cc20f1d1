"""CSV files, through Arrow. Cells are read as text, and a column is converted when it is used."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Numbers
from hepnn.core.errors import InputError, import_extra
from hepnn.readers.base import Reader, Source, reading
from hepnn.readers.csv_layout import ABSENT, find_layout
from hepnn.readers.file_lists import input_named_in
from hepnn.readers.streams import open_bytes

FIRST_LINES = 300
MAX_LINE = 1_000_000
BLOCK_BYTES = 1 << 23


class _Names(list[str]):
    """Column names, which match in any letter case."""

    def matching(self, name: object) -> list[int]:
        exact = [i for i, known in enumerate(self) if known == name]
        return exact or [i for i, known in enumerate(self) if known.lower() == str(name).lower()]

    def __contains__(self, name: object) -> bool:
        return bool(self.matching(name))


class CsvReader(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.arrow, self.csv, self.compute = (
            import_extra(f"pyarrow{part}", "Reading CSV", "tables")
            for part in ("", ".csv", ".compute")
        )
        with reading(source, "the file as CSV in UTF-8"), open_bytes(source.path) as stream:
            text = io.TextIOWrapper(stream, encoding="utf-8-sig")
            lines = list(islice(iter(partial(text.readline, MAX_LINE), ""), FIRST_LINES))
            if any(len(line) >= MAX_LINE or "\0" in line for line in lines):
                raise InputError(
                    f"this isn't CSV in UTF-8 with lines under {MAX_LINE:,} characters"
                )
            self.layout = find_layout(lines, source.columns)
            self.has_rows = any(line.strip() for line in lines[self.layout.preamble :])
            header = "".join(lines[: self.layout.preamble][-1:])
            has_numbers = self.has_rows and len(self.layout.text) < len(self.layout.names)
            if not has_numbers and (named := input_named_in(header)):
                raise InputError(
                    f"this names the input {named}, so it is no table. A list of inputs has to be "
                    "a local .txt file with one on each line, and can't name another list"
                )
        self.names = _Names(self.layout.names)

    def stored_index(self) -> Iterator[Column]:
        """pandas leaves its header empty."""
        if self.names[0] == "" and self.names.count("") == 1:
            yield from (chunk.read("") for chunk in self.chunks())

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        start, visible = 0, _Names(filter(None, self.names))
        with reading(self.source, "the file as CSV in UTF-8"):
            for batch in self._batches() if self.has_rows else ():
                rows = self._without_empty_rows(batch)[: None if stop is None else stop - start]
                if len(rows):
                    read = partial(self._read, rows, start)
                    yield Chunk(str(self.source), start, start := start + len(rows), visible, read)
                if start == stop:
                    break
        if not start:
            yield Chunk(str(self.source), 0, 0, visible, lambda _: Numbers(np.zeros(0)))

    def _batches(self) -> Iterator[Any]:
        layout, keys = self.layout, [str(i) for i in range(len(self.names))]

        def on_short_row(row: Any) -> str:
            blank = not row.text.strip(f" \t{layout.separator}") or row.text.startswith("#")
            return "skip" if blank else "error"

        with open_bytes(self.source.path) as stream:
            yield from self.csv.open_csv(
                stream,
                self.csv.ReadOptions(
                    use_threads=False,
                    block_size=BLOCK_BYTES,
                    skip_rows=layout.preamble,
                    column_names=keys,
                ),
                self.csv.ParseOptions(delimiter=layout.separator, invalid_row_handler=on_short_row),
                self.csv.ConvertOptions(column_types=dict.fromkeys(keys, self.arrow.string())),
            )

    def _without_empty_rows(self, batch: Any) -> Any:
        """Spreadsheets save an empty row as a line of separators."""
        empty = np.ones(len(batch), bool)
        for column in batch.columns:
            empty &= np.asarray(self.compute.equal(self.compute.utf8_trim_whitespace(column), ""))
            if not empty.any():
                return batch
        return batch.filter(~empty)

    def _read(self, rows: Any, start: int, name: str) -> Column:
        compute = self.compute
        position, *others = self.names.matching(name)
        if others:
            raise InputError(f"several columns are called '{name}'", file=str(self.source))
        if (decimals := self._decimals(rows.column(position), position)) is not None:
            return decimals
        cells = compute.utf8_trim_whitespace(rows.column(position))
        if position in self.layout.text:
            text = np.array(cells.to_pylist(), str)
            return Numbers(text, text == "" if (text == "").any() else None)
        if (numbers := self._numbers(cells)) is not None:
            return numbers
        row = next(i for i in range(len(cells)) if self._numbers(cells[i : i + 1]) is None)
        mark = "comma" if self.layout.decimal_comma else "point"
        raise InputError(
            f"'{name}' is {cells[row].as_py()!r:.60} in data row {start + row + 1:,}, which isn't "
            f"a number with a decimal {mark} and no thousands separator",
            file=str(self.source),
        )

    def _decimals(self, cells: Any, position: int) -> Numbers | None:
        """The usual column, of clean numbers with fractions, needs no tidying."""
        if self.layout.decimal_comma or position in self.layout.text:
            return None
        try:
            first = np.asarray(cells[:20].cast(self.arrow.float64()))
            fractions = (np.floor(first) < first).any()
            return Numbers(np.asarray(cells.cast(self.arrow.float64()))) if fractions else None
        except self.arrow.ArrowInvalid:
            return None

    def _numbers(self, cells: Any) -> Numbers | None:
        compute, arrow = self.compute, self.arrow
        if self.layout.decimal_comma:
            if compute.any(compute.match_substring(cells, ".")).as_py():
                return None
            cells = compute.replace_substring(cells, ",", ".")
        lower = compute.ascii_lower(compute.ascii_ltrim(cells, "+"))
        absent = compute.is_in(lower, arrow.array(ABSENT))
        missing = np.asarray(absent) if compute.any(absent).as_py() else None
        known = lower if missing is None else compute.if_else(absent, "0", lower)
        for kind in (arrow.int64(), arrow.float64(), arrow.bool_()):
            try:
                known[:20].cast(kind)  # a cast that fails is slow, so try a few first
                return Numbers(np.asarray(known.cast(kind)), missing)
            except arrow.ArrowInvalid:
                continue
        return None
