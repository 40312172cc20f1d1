"""A run's folder: locked while it runs, and published whole."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hepnn.core.errors import OutputError
from hepnn.core.publishing import protect, staged

CONTENTS = ("report.html", "metrics.json", "workflow.yaml", "model", "plots", "ntuples")


def refuse_loss(folder: Path, inputs: Iterable[str], overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file; a run needs a folder")
    protect([folder], inputs, overwrite)
    if folder.exists() and any(folder.iterdir()) and not (folder / "metrics.json").exists():
        raise OutputError(f"{folder} isn't a run, so --overwrite won't replace it")


@contextmanager
def run_folder(folder: Path, inputs: Iterable[str], overwrite: bool) -> Iterator[Path]:
    """An empty folder that becomes `folder` on success. Until then an older run stays whole."""
    folder = folder.resolve() if folder.is_symlink() or not folder.name.strip(".") else folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.parent / f".{folder.name}.lock").acquire(blocking=False)
    except Timeout:
        raise OutputError(f"{folder} is locked: another run is writing it") from None
    except OSError as error:
        raise OutputError(f"can't write {folder}: {error.strerror}") from None
    with lock:
        refuse_loss(folder, inputs, overwrite)
        with staged(folder) as partial:
            partial.mkdir()
            yield partial
            if folder.exists():  # what the user put into the older run stays
                shutil.copytree(
                    folder,
                    partial,
                    symlinks=True,
                    dirs_exist_ok=True,
                    ignore=lambda parent, _: CONTENTS if Path(parent) == folder else (),
                )
