"""From a sample's paths, globs, URLs and lists of them to its sources."""

import glob
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from hepnn.core.errors import InputError
from hepnn.readers.base import Source, reading
from hepnn.readers.file_lists import is_file_list, listed_files
from hepnn.readers.pairing import GlobMatches, with_friends
from hepnn.readers.parquet_folder import is_parquet_folder
from hepnn.readers.url_globs import split_query, url_matches
from hepnn.workflow.samples import Sample

Patterns = Sequence[str | os.PathLike[str]]
Files = str | os.PathLike[str] | Patterns
_WITH_TREE = re.compile(r"(.+\.(?:root(?:\.\d+)?|h5|hdf5)):([^:]+)")


def sample_sources(name: str, sample: Sample) -> list[Source]:
    if sample.generate is not None:
        seed = zlib.crc32(name.encode()) if sample.generate.seed is None else sample.generate.seed
        return [Source(name, generator=sample.generate.model_copy(update={"seed": seed}))]
    if sample.arrays is not None:
        return [Source(name, arrays=sample.arrays)]
    return file_sources(sample.files, sample.tree, sample.columns, sample.friends)


def file_sources(
    patterns: Files, tree: str | None, columns: Sequence[str] = (), friends: Files = ()
) -> list[Source]:
    """Each pattern may end in uproot's `file.root:tree`, or name a text file that lists others."""
    return with_friends(_groups(patterns, tree, tuple(columns)), _groups(friends, None, ()))


def _groups(files: Files, tree: str | None, columns: tuple[str, ...]) -> list[list[Source]]:
    """The sources of each pattern, and of each line of a list."""
    groups = []
    patterns = [files] if isinstance(files, str | os.PathLike) else files
    for pattern in (os.fspath(given) for given in patterns):
        sources = _sources(pattern, tree, columns)
        lists = [source.path for source in sources if _is_list(source)]
        if tables := [source for source in sources if source.path not in lists]:
            groups.append(type(sources)(tables))
        for path in lists:
            with reading(Source(path), "the list"):
                lines = listed_files(path, lambda line: _matches(_without_tree(line)[0]))
            groups += [_sources(line, tree, columns) for line in lines]
    return groups


def _is_list(source: Source) -> bool:
    with reading(source, "the file"):
        return is_file_list(source.path)


def _without_tree(pattern: str) -> tuple[str, str | None]:
    named = _WITH_TREE.fullmatch(pattern)
    return (named[1], named[2]) if named and not Path(pattern).exists() else (pattern, None)


def _sources(pattern: str, tree: str | None, columns: tuple[str, ...]) -> list[Source]:
    files, own_tree = _without_tree(pattern)
    if not (paths := _matches(files)):
        raise InputError(f"no file matches {files}")
    for folder in (Path(path) for path in paths if "://" not in path and Path(path).is_dir()):
        if not is_parquet_folder(folder):
            raise InputError(f'{folder} is a folder; name its files, as in "{folder}/*.root"')
        if any(path.startswith(f"{folder}/") for path in paths):
            raise InputError(f"{files} matches both the folder {folder} and what is in it")
    is_glob = glob.has_magic(split_query(files)[0]) if "://" in files else not Path(files).exists()
    sources = [Source(path, own_tree or tree, columns) for path in paths]
    return GlobMatches(sources) if is_glob else sources


def _matches(pattern: str) -> list[str]:
    if "://" in pattern:
        with reading(Source(pattern), "the folder"):
            return url_matches(pattern)
    literal = Path(pattern).exists()
    paths = [pattern] if literal else glob.glob(pattern, recursive=True)  # noqa: PTH207
    # A link to a file keeps its own name, which its ntuple takes.
    return sorted(str(Path(path).parent.resolve() / Path(path).name) for path in paths)
