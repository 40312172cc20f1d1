"""The list of the files that a run wrote, and the replacing of just those by another run's."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from hepnn.core.publishing import State, is_plain_file, state
from hepnn.writers import version_0_2
from hepnn.writers.ownership import templates_objection

LIST = "files.json"
_TEMPLATES = ("templates/templates.root", "templates/workspace.json")
_FINISHING = ("model/model.json", "metrics.json")
"""Readers take a folder with these for a finished run, so they go first and arrive last."""


class Entry(BaseModel, frozen=True):
    path: str
    size: int
    sha256: str


class FileList(BaseModel):
    """The content of files.json."""

    program: Literal["hepnn"]
    kind: str
    finished: bool = True
    """False while one run replaces another. The list then has the files of both."""
    files: list[Entry]

    def unchanged(self, folder: Path) -> set[str]:
        """The listed files that are still as hepnn wrote them, and the templates and the fit
        that were made from them."""
        names = {
            entry.path
            for entry in self.files
            if _is_inside(folder, entry.path)
            and (folder / entry.path).stat().st_size == entry.size
            and _digest(folder / entry.path) == entry.sha256
        }
        if self.kind == "training" and (fit := _stored(folder / "fit")) and fit.kind == "fit":
            own = (f"fit/{name}" for name in (LIST, *fit.unchanged(folder / "fit")))
            names |= {name for name in own if _is_inside(folder, name)}
        return names | {
            name
            for name in _TEMPLATES
            if _is_inside(folder, name) and not templates_objection(folder / name)
        }


def list_files(folder: Path, kind: str, paths: Iterable[Path]) -> FileList:
    names = sorted(path.relative_to(folder).as_posix() for path in paths)
    files = [
        Entry(path=name, size=(folder / name).stat().st_size, sha256=_digest(folder / name))
        for name in names
        if _is_inside(folder, name)
    ]
    return FileList(program="hepnn", kind=kind, files=files)


def read_list(folder: Path) -> FileList | None:
    """None unless the folder is a training, a scan or a comparison."""
    if stored := _stored(folder):
        return stored
    found = version_0_2.run_files(folder)
    return list_files(folder, *found) if found else None


def _stored(folder: Path) -> FileList | None:
    with suppress(OSError, ValidationError):
        return FileList.model_validate_json((folder / LIST).read_bytes())
    return None


def write_list(files: FileList, path: Path) -> None:
    path.write_text(files.model_dump_json(indent=1), encoding="utf-8")


def _digest(path: Path) -> str:
    return _digest_at(path.absolute(), state(path))


@lru_cache(1 << 16)
def _digest_at(path: Path, _: State) -> str:
    """Remembered, since a run is checked several times and its ntuples may be large."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_inside(folder: Path, name: str) -> bool:
    """Whether it is a file, and neither a link nor `..` leads to it."""
    path = folder.resolve() / name
    return is_plain_file(path) and path.resolve() == path and path.is_relative_to(folder.resolve())


def obstacle(folder: Path, names: Iterable[str], own: set[str]) -> Path | None:
    """A file, link or folder of the user's that stands where one of `names` is to go."""
    own = own | ({LIST} if _stored(folder) else set())
    for name in sorted({*names, LIST} - own):
        for step in reversed(Path(name).parents[:-1]):
            path = folder / step
            passable = step.as_posix() in own or (path.is_dir() and not path.is_symlink())
            if state(path) and not passable:
                return path
        if state(folder / name):
            return folder / name
    return None


def replace_files(
    folder: Path, own: set[str], files: FileList, stage: Path, staying: Sequence[Entry] = ()
) -> None:
    """Move the folder's `own` files to `stage/old`, and those of `stage/new` into the folder.

    Nothing else moves, so a kill loses nothing of the user's. An error undoes the moves.
    `staying` are listed files that are left as they are.
    """
    new, old = stage / "new", stage / "old"
    old.mkdir()
    before = list_files(folder, files.kind, (folder / name for name in own))
    before.files += staying
    both = before.model_copy(update={"files": before.files + files.files, "finished": False})
    moves = [(folder / name, old / name) for name in reversed(_finishing_last(own))]
    moves += [(new / name, folder / name) for name in _finishing_last(e.path for e in files.files)]

    def announce(listed: FileList) -> None:
        write_list(listed, old / LIST)
        (old / LIST).replace(folder / LIST)

    announce(both)
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            done.append((source, target))
            source.replace(target)
        (new / LIST).replace(folder / LIST)
    except BaseException:
        for source, target in reversed(done):
            if not source.exists():
                target.replace(source)
        announce(before.model_copy(update={"finished": "metrics.json" in own or bool(staying)}))
        raise
    for emptied in sorted({step for name in own for step in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / emptied).rmdir()


def _finishing_last(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (name in _FINISHING, name == _FINISHING[-1], name))
