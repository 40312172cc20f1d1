"""Which reader opens which source."""

from pathlib import PurePosixPath

from hepnn.core.registry import Registry
from hepnn.readers.base import Reader, Source

READERS: Registry[type[Reader]] = Registry(
    "format",
    "hepnn.readers",
    {
        "root": "hepnn.readers.root:RootReader",
        "arrays": "hepnn.readers.arrays:ArrayReader",
        "decays": "hepnn.readers.decays:DecaysReader",
        "vectors": "hepnn.readers.vectors:VectorsReader",
    },
)


def open_reader(source: Source) -> Reader:
    """The reader for a generator's type, for arrays, or for a file's suffix (by default ROOT)."""
    if not source.is_file:
        return READERS[source.generator.type if source.generator else "arrays"](source)
    suffixes = [suffix[1:].lower() for suffix in reversed(PurePosixPath(source.name).suffixes)]
    return READERS[next((suffix for suffix in suffixes if suffix in READERS), "root")](source)
