"""Outputs appear under their final names whole, or not at all."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hepnn.core.errors import OutputError


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path to write a file or a folder at. It replaces `target` if the block succeeds."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        stage = Path(tempfile.mkdtemp(".partial", f".{target.name}.", target.parent))
        try:
            yield stage / "partial"
            if target.is_dir() and (stage / "partial").is_dir():
                target.rename(stage / "replaced")
            (stage / "partial").replace(target)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise OutputError(f"can't write {target}: {error.strerror or error}") from error


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder inside `parent` that lasts for the block."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise OutputError(f"can't write {parent}: {error.strerror or error}") from error
    with folder as name:
        yield Path(name)


def remove_stages(target: Path) -> None:
    """Delete what killed processes left beside `target`. The caller holds its lock."""
    for stage in target.parent.glob(f".{glob.escape(target.name)}.????????.partial"):
        shutil.rmtree(stage, ignore_errors=True)


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hepnn")
    existing = next(folder for folder in (usual, *usual.parents) if folder.exists())
    if not os.access(existing, os.W_OK):  # batch nodes often mount the home folder read-only
        usual = Path(tempfile.gettempdir(), f"hepnn-{os.getuid()}")
    return Path(os.environ.get("HEPNN_CACHE") or usual).absolute()


def protect(targets: Iterable[Path], inputs: Iterable[str], overwrite: bool) -> None:
    """Refuse to replace an input, or anything else unless asked."""
    guarded = {place: path for path in inputs for place in _places(Path(path))}
    for target in targets:
        if (path := guarded.get(target.resolve())) is not None:
            raise OutputError(f"writing {target} would replace the input {path}")
        taken = any(target.iterdir()) if target.is_dir() else target.exists()
        if taken and not overwrite:
            raise OutputError(f"{target} exists. Choose another output, or pass --overwrite")


def _places(path: Path) -> list[Path]:
    link = path.absolute().parent.resolve()
    return [path.resolve(), *path.resolve().parents, link, *link.parents]
