"""Text files that list inputs, one on each line, as batch jobs are given them."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from hepnn.core.errors import InputError

_LIST_SUFFIXES = ("", ".txt", ".list", ".lst", ".dat", ".files", ".filelist", ".index", ".in")
_URL = re.compile(r"[a-z][\w+:]*://\S+")
_INPUT_NAME = re.compile(
    r"(?i)[^\s,;|]+\.(root|lhe|hepmc[23]?|parquet|pq|h5|hdf5|np[yz]|[ct]sv)([.:][^\s,;|]+|/)?"
)
_COMMENT = re.compile(r"(^|\s)#.*")
_FIRST_BYTES = 1 << 16


def is_file_list(path: str) -> bool:
    """Whether the first line, comments aside, names an input. A table's is a header or a row."""
    file = Path(path)
    if "://" in path or file.suffix.lower() not in _LIST_SUFFIXES or not file.is_file():
        return False
    with file.open("rb") as stream:
        start = stream.read(_FIRST_BYTES)
    if b"\0" in start or not (first := next(_lines(start), (0, ""))[1]):
        return False
    if _URL.fullmatch(first) or _INPUT_NAME.fullmatch(first):
        return True
    # A bare word is a column's name, even if a file has it too.
    is_path = bool({".", "/"} & set(first)) and re.search("[A-Za-z]", first)
    return bool(is_path) and any(map(_exists, _readings(first, file.parent)))


def input_named_in(line: str) -> str | None:
    """The first word that is a URL, or a file's name with a known suffix."""
    words = re.split(r"""[\s,;|"']+""", line)
    return next((w for w in words if _URL.fullmatch(w) or _INPUT_NAME.fullmatch(w)), None)


def listed_files(path: str, matches: Callable[[str], list[str]]) -> list[str]:
    """The list's patterns. A relative one counts from the list's folder or from the working
    folder, whichever has its `matches`."""
    patterns = []
    for number, line in _lines(Path(path).read_bytes()):
        if "://" in line:
            patterns.append(line)
            continue
        found = {tuple(matches(own)): own for own in _readings(line, Path(path).parent)}
        found.pop((), None)
        if not found:
            raise InputError(f"no file matches {line}, on line {number}", file=path)
        if len(found) > 1:
            raise InputError(
                f"{line}, on line {number}, is both beside the list and in the working folder. "
                "Give its absolute path",
                file=path,
            )
        patterns += found.values()
    return patterns


def _lines(content: bytes) -> Iterator[tuple[int, str]]:
    lines = content.decode("utf-8-sig", "surrogateescape").splitlines()
    for number, line in enumerate(lines, 1):
        if text := _COMMENT.sub("", line).strip():
            yield number, text


def _readings(line: str, folder: Path) -> list[str]:
    path = Path(line).expanduser() if line.startswith("~/") else Path(line)
    beside = folder / path if _exists(folder / path) else glob.escape(str(folder)) / path
    return list(dict.fromkeys([str(beside), str(path)]))


def _exists(path: str | Path) -> bool:
    """Unlike Path.exists, this takes a line that is too long for a name."""
    return os.path.exists(path)  # noqa: PTH110
