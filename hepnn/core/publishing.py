"""Outputs appear under their final names whole, or not at all."""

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
        stage = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
        try:
            yield stage / "partial"
            if target.is_dir() and (stage / "partial").is_dir():
                target.rename(stage / "replaced")
            (stage / "partial").replace(target)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise OutputError(f"can't write {target}: {error.strerror or error}") from error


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
