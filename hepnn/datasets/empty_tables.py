"""An input without events may lack any branch, but any line of text reads as such a table."""

from collections.abc import Callable

from hepnn.core.chunk import Chunk
from hepnn.core.errors import HepnnError, InputError
from hepnn.readers.base import Reader
from hepnn.readers.csv_file import CsvReader


def require_columns(reader: Reader, first: Chunk, evaluate: Callable[[Chunk], object]) -> None:
    """Refuse a text table without rows whose header lacks what `evaluate` needs."""
    if len(first) or not isinstance(getattr(reader, "main", reader), CsvReader):
        return
    try:
        evaluate(first)
    except HepnnError as error:
        raise InputError(
            "this text has no rows, and its first line doesn't have the needed columns. If it "
            f"lists inputs, put one on each line of a local .txt file. As a table: {error.message}",
            file=str(reader.source),
        ) from None
