"""Which reader opens which source."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from hepnn.core.errors import HepnnError, InputError
from hepnn.core.registry import Registry
from hepnn.readers.arrays import ArrayReader
from hepnn.readers.base import Reader, Source, reading
from hepnn.readers.friends import FriendReader
from hepnn.readers.parquet_folder import ParquetFolderReader
from hepnn.readers.streams import open_bytes

READERS: Registry[type[Reader]] = Registry(
    "format",
    "hepnn.readers",
    {
        "root": "hepnn.readers.root:RootReader",
        "lhe": "hepnn.readers.lhe:LheReader",
        "hepmc": "hepnn.readers.hepmc:HepMCReader",
        "parquet": "hepnn.readers.parquet:ParquetReader",
        "numpy": "hepnn.readers.numpy_file:NumpyReader",
        "h5": "hepnn.readers.hdf5:Hdf5Reader",
        "csv": "hepnn.readers.csv_file:CsvReader",
        "arrays": "hepnn.readers.arrays:ArrayReader",
        "decays": "hepnn.generators.decays:DecaysReader",
        "vectors": "hepnn.generators.vectors:VectorsReader",
        "neutrinos": "hepnn.studies.toy_neutrinos:NeutrinosReader",
        "muons": "hepnn.studies.toy_muons:MuonsReader",
        "pythia": "hepnn.generators.pythia:PythiaReader",
    },
)
_NOT_FILES = ("arrays", "decays", "vectors", "neutrinos", "muons", "pythia")
_SUFFIXES = {"hepmc2": "hepmc", "hepmc3": "hepmc", "hdf5": "h5", "pq": "parquet", "tsv": "csv"}
_SIGNATURES = {
    b"root\0": "root",
    b"PAR1": "parquet",
    b"\x89HDF": "h5",
    b"\x93NUMPY": "numpy",
    b"HepMC::": "hepmc",
    b"<LesHouchesEvents": "lhe",
}


def open_reader(source: Source) -> Reader:
    """The reader for a generator's type, for arrays, or for a file."""
    if source.friends:
        return FriendReader(source, open_reader)
    if source.is_file and "://" not in source.path and Path(source.path).is_dir():
        return ParquetFolderReader(source)
    if source.is_file:
        return READERS[_format(source)].open(source)
    return READERS[source.generator.type if source.generator else "arrays"](source)


def _format(source: Source) -> str:
    """By suffix; for the likes of .dat, .txt and .pool.root.1, by the first bytes."""
    suffix = source.name[len(source.stem) + 1 :].lower().partition(".")[0]
    suffix = _SUFFIXES.get(suffix, suffix)
    if suffix in READERS and suffix not in _NOT_FILES:
        return suffix
    if suffix in ("npy", "npz"):  # these two are left free for a user's own reader
        return "numpy"
    with reading(source, "the file"), open_bytes(source.path) as stream:
        start = stream.read(256)
    return next((name for signature, name in _SIGNATURES.items() if signature in start), "csv")


class _WholeFile(ArrayReader):
    """The events that a user's function makes of a file."""

    read_file: ClassVar[Callable[[str], Any]]
    first_events: ClassVar[dict[tuple[str, str | None], int]]
    """A hash of them, for each version of a file that was read."""

    def __init__(self, source: Source) -> None:
        with reading(source, "the file"):
            super().__init__(replace(source, arrays=type(self).read_file(source.path)))
        self.source = source
        seen = zlib.crc32(repr([own[:20].tolist() for own, _ in self.leaves.values()]).encode())
        if self.first_events.setdefault((source.path, self.version()), seen) != seen:
            raise InputError(
                "your reader gives other events each time. An ntuple has to line up with its "
                "input, so keep the file's order",
                file=str(source),
            )


def register_suffix(suffix: str, read: Any) -> None:
    """`read` is a Reader's class, or a function from a path to events."""
    suffix = suffix.lower().removeprefix(".")
    if suffix in _SUFFIXES or not suffix.isalnum():
        raise HepnnError(f"'{suffix}' is a built-in format's suffix, or has more than one part")
    if not (isinstance(read, type) and issubclass(read, Reader)):
        read = type(
            "FunctionReader", (_WholeFile,), {"read_file": staticmethod(read), "first_events": {}}
        )
    READERS.register(suffix, read)
