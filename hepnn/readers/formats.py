"""Which reader opens which source."""

from hepnn.core.registry import Registry
from hepnn.readers.base import Reader, Source, reading
from hepnn.readers.streams import open_bytes

READERS: Registry[type[Reader]] = Registry(
    "format",
    "hepnn.readers",
    {
        "root": "hepnn.readers.root:RootReader",
        "lhe": "hepnn.readers.lhe:LheReader",
        "hepmc": "hepnn.readers.hepmc:HepMCReader",
        "parquet": "hepnn.readers.parquet:ParquetReader",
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
    b"HepMC::": "hepmc",
    b"<LesHouchesEvents": "lhe",
}


def open_reader(source: Source) -> Reader:
    """The reader for a generator's type, for arrays, or for a file."""
    if source.is_file:
        return READERS[_format(source)](source)
    return READERS[source.generator.type if source.generator else "arrays"](source)


def _format(source: Source) -> str:
    """By suffix; for the likes of .dat, .txt and .pool.root.1, by the first bytes."""
    suffix = source.name[len(source.stem) + 1 :].lower().partition(".")[0]
    suffix = _SUFFIXES.get(suffix, suffix)
    if suffix in READERS and suffix not in _NOT_FILES:
        return suffix
    with reading(source, "the file"), open_bytes(source.path) as stream:
        start = stream.read(256)
    return next((name for signature, name in _SIGNATURES.items() if signature in start), "csv")
