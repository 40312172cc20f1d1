"""From a sample's paths, globs and URLs to its sources."""

import glob
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import fsspec

from hepnn.core.errors import InputError
from hepnn.readers.base import Source, reading
from hepnn.workflow.samples import Sample


def sample_sources(name: str, sample: Sample) -> list[Source]:
    if sample.generate is not None:
        seed = zlib.crc32(name.encode()) if sample.generate.seed is None else sample.generate.seed
        return [Source(name, generator=sample.generate.model_copy(update={"seed": seed}))]
    if sample.arrays is not None:
        return [Source(name, arrays=sample.arrays)]
    return file_sources(sample.files, sample.tree, sample.columns)


def file_sources(
    patterns: Sequence[str | os.PathLike[str]], tree: str | None, columns: Sequence[str] = ()
) -> list[Source]:
    """Each pattern may end in uproot's `file.root:tree`."""
    sources = []
    for pattern in (os.fspath(given) for given in patterns):
        named = re.fullmatch(r"(.+\.root):([^:]+)", pattern)
        paths = _matches(named[1] if named else pattern)
        sources += [Source(path, named[2] if named else tree, tuple(columns)) for path in paths]
    return sources


def _matches(pattern: str) -> list[str]:
    if "://" in pattern:
        if "*" not in pattern:
            return [pattern]
        with reading(Source(pattern), "the folder"):
            system, path = fsspec.core.url_to_fs(pattern)
            paths = [system.unstrip_protocol(match) for match in system.glob(path)]
    elif Path(pattern).is_dir():
        raise InputError(f'{pattern} is a folder; name its files, as in "{pattern}/*.root"')
    elif Path(pattern).exists():
        paths = [pattern]
    else:
        paths = glob.glob(pattern, recursive=True)  # noqa: PTH207
    if not paths:
        raise InputError(f"no file matches {pattern}")
    if "://" in pattern:
        return sorted(paths)
    # A link to a file keeps its own name, which its ntuple takes.
    return sorted(str(Path(path).parent.resolve() / Path(path).name) for path in paths)
