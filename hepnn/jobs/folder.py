"""A run's folder: locked while it runs, published whole, and with its checkpoints beside it."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from hepnn import __version__
from hepnn.core.errors import InputError, OutputError, TrainingError
from hepnn.core.publishing import protect, remove_stages, staged
from hepnn.datasets.dataset import Dataset

Kind = Literal["training", "scan", "comparison"]
CONTENTS = (
    *("report.html", "metrics.json", "workflow.yaml", "model", "plots", "ntuples"),
    *("templates", "trials", "chosen.yaml"),
)


def _refuse_loss(folder: Path, inputs: Iterable[str], overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file; a run needs a folder")
    protect([folder], inputs, overwrite)
    if folder.exists() and any(folder.iterdir()) and not (folder / "metrics.json").exists():
        raise OutputError(f"{folder} isn't a run, so --overwrite won't replace it")


def _real(folder: Path) -> Path:
    return folder.resolve() if folder.is_symlink() or not folder.name.strip(".") else folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder = _real(folder)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.parent / f".{folder.name}.lock").acquire(blocking=False)
    except Timeout:
        raise OutputError(f"{folder} is locked: another run is writing it") from None
    except OSError as error:
        raise OutputError(f"can't write {folder}: {error.strerror}") from None
    with lock:
        remove_stages(folder)
        yield


@contextmanager
def published(folder: Path, kind: Kind, inputs: Iterable[str], overwrite: bool) -> Iterator[Path]:
    """An empty folder that becomes `folder` on success. Until then an older run stays whole."""
    _refuse_loss(folder := _real(folder), inputs, overwrite)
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


def store_metrics(metrics: dict[str, Any], folder: Path) -> None:
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=1), encoding="utf-8")


def stored_metrics(folder: Path) -> dict[str, Any]:
    try:
        metrics = json.loads((folder / "metrics.json").read_bytes())
    except (OSError, ValueError):
        metrics = None
    if not isinstance(metrics, dict):
        raise InputError(f"{folder} isn't a finished run: it has no readable metrics.json")
    return metrics


def fingerprint(*datasets: Dataset) -> str:
    """Equal only for the same workflows on the same events."""
    ignored: Any = {"train": {"checkpoint"}, "presets": True}
    parts = [(d.workflow.model_dump_json(exclude=ignored), d.digest) for d in datasets]
    return hashlib.sha256(repr((__version__, parts)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Destination:
    """Where a training or a scan goes, and what may become of the work that is there."""

    folder: Path
    kind: Kind
    overwrite: bool
    resume: bool

    @property
    def _begun(self) -> Path:
        return (folder := _real(self.folder)).absolute().parent / f".{folder.name}.checkpoints"

    def refuse_loss(self, inputs: Iterable[str]) -> None:
        _refuse_loss(self.folder, inputs, self.overwrite or self.resume)

    def finished(self, mark: str) -> dict[str, Any] | None:
        """For --resume: the metrics, if this very work is done. Refuses if other work is there."""
        if not self.resume:
            return None
        metrics = stored_metrics(self.folder) if (self.folder / "metrics.json").exists() else None
        if metrics and metrics.get("fingerprint") == mark:
            _remove(self._begun / mark)
            return metrics
        begun = [path.name for path in self._begun.glob("*")]
        if (begun and mark not in begun) or (metrics and not self.overwrite):
            flags = "without --resume and with --overwrite" if metrics else "without --resume"
            raise OutputError(
                f"can't resume {self.folder}: the workflow or its files have changed since it was "
                f"started. Undo that, or start anew {flags}"
            )
        return None

    @contextmanager
    def checkpoints(self, mark: str) -> Iterator[Path]:
        """Where this work's checkpoints go. They stay if it is interrupted."""
        own = self._begun / mark
        if self.overwrite and not self.resume:
            _remove(own)
        try:
            own.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(f"can't write {own}: {error.strerror}") from None
        try:
            yield own
        except TrainingError:  # it would only fail again
            _remove(own)
            raise
        _remove(own)


def _remove(own: Path) -> None:
    shutil.rmtree(own, ignore_errors=True)
    with suppress(OSError):
        own.parent.rmdir()
