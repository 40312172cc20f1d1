"""A run's folder: locked while it runs, published whole, and with its checkpoints beside it."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

from hepnn.core import publishing
from hepnn.core.errors import InputError, OutputError, TrainingError
from hepnn.writers import file_list
from hepnn.writers.file_list import LIST, FileList

Kind = Literal["training", "scan", "comparison", "fit"]
_ALWAYS: dict[Kind, list[str]] = {
    "training": ["metrics.json", "report.html", "workflow.yaml", "model/model.json"],
    "scan": ["metrics.json", "report.html", "chosen.yaml"],
    "comparison": ["metrics.json", "report.html"],
    "fit": ["fit.json", "report.html"],
}
_CHECKPOINT = re.compile(r".+\.safetensors|model\.json|trial\.json|workflow\.yaml")


def _replaceable(
    folder: Path,
    kind: Kind,
    inputs: Iterable[str],
    overwrite: bool,
    names: Iterable[str] | None = None,
) -> set[str]:
    """The files that give way to a new run. Refuses if it would cost anything else.

    `names` are the new run's files. Until they are known, those of the old run stand for them.
    """
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file; a run needs a folder")
    if not folder.exists() or not any(folder.iterdir()):
        return set()
    if (listed := file_list.read_list(folder)) is None:
        publishing.refuse_inputs([folder], inputs)
        raise OutputError(
            f"{folder} isn't a run and isn't empty, so --overwrite won't replace it. "
            "Choose another output"
        )
    if listed.kind != kind:
        raise OutputError(
            f"{folder} is a {listed.kind}, which a {kind} never replaces, even with --overwrite. "
            "Choose another output"
        )
    own = listed.unchanged(folder)
    # An input may be a folder, as a teacher's `model` is. Its files are then inputs too.
    files = [str(p) for path in map(Path, inputs) for p in (path, *path.glob("*"))]
    publishing.refuse_inputs((folder / name for name in sorted(own)), files)
    if (listed.finished or (folder / "metrics.json").exists()) and not overwrite:
        raise OutputError(f"{folder} exists. Choose another output, or pass --overwrite")
    if names is None:
        names = [*_ALWAYS[kind], *(entry.path for entry in listed.files)]
    if path := file_list.obstacle(folder, names, own):
        raise publishing.in_the_way(path)
    return own


def _real(folder: Path) -> Path:
    return folder.resolve() if folder.is_symlink() or not folder.name.strip(".") else folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder = _real(folder)
    publishing.remove_leftovers(folder.parent)
    with publishing.reserved(folder, publishing.state(folder)):
        yield


@contextmanager
def published(folder: Path, kind: Kind, inputs: Iterable[str], overwrite: bool) -> Iterator[Path]:
    """An empty folder whose files go to `folder` on success. Until then the old run is whole."""
    folder, inputs = _real(folder), list(inputs)
    if kind in (
        "comparison",
        "fit",
    ):  # the others have asked their Destination, before the long work
        _replaceable(folder, kind, inputs, overwrite)
    with publishing.stage(folder) as stage:
        (new := stage / "new").mkdir()
        yield new
        files = file_list.list_files(new, kind, new.rglob("*"))
        file_list.write_list(files, new / LIST)
        try:
            own = _replaceable(folder, kind, inputs, overwrite, (e.path for e in files.files))
        except OutputError as error:
            beside = (folder.with_name(f"{folder.name}-{number}") for number in count(2))
            new.replace(free := next(path for path in beside if not publishing.state(path)))
            raise OutputError(f"{error}. The finished {kind} is in {free} instead") from None
        if folder.exists():
            file_list.replace_files(folder, own, files, stage)
            publishing.remove_leftovers(folder / "templates")
        else:
            new.replace(folder)


@contextmanager
def redrawn(folder: Path) -> Iterator[Path]:
    """An empty folder whose files replace a finished run's report and plots, and nothing else."""
    folder = _real(folder)
    listed = file_list.read_list(folder) or FileList(program="hepnn", kind="training", files=[])
    drawn = [e for e in listed.files if e.path == "report.html" or e.path.startswith("plots/")]
    others = [entry for entry in listed.files if entry not in drawn]
    with publishing.stage(folder) as stage:
        (new := stage / "new").mkdir()
        yield new
        files = file_list.list_files(new, listed.kind, new.rglob("*"))
        own = listed.model_copy(update={"files": drawn}).unchanged(folder) & {e.path for e in drawn}
        if path := file_list.obstacle(folder, (entry.path for entry in files.files), own):
            raise OutputError(f"{path} is in the way: {publishing.FOREIGN}. Move it")
        file_list.write_list(files.model_copy(update={"files": others + files.files}), new / LIST)
        file_list.replace_files(folder, own, files, stage, others)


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


@dataclass
class Destination:
    """Where a training or a scan goes, and what may become of the work that is there."""

    folder: Path
    kind: Kind
    overwrite: bool
    resume: bool

    def __post_init__(self) -> None:
        self._seen = publishing.state(self.folder / LIST)
        self._inputs: list[str] = []
        self._names: list[str] = []

    @property
    def _begun(self) -> Path:
        return (folder := _real(self.folder)).absolute().parent / f".{folder.name}.checkpoints"

    def refuse_loss(self, inputs: Iterable[str], names: Iterable[str] = ()) -> None:
        """`names` are files that the work is known to write, relative to the folder."""
        self._inputs += inputs
        self._names += names
        listed = file_list.read_list(self.folder) if self.resume else None
        # --resume may find the work done, and then replaces nothing.
        if not listed or listed.kind != self.kind:
            self._refuse_now()

    def _refuse_now(self) -> None:
        own = _replaceable(self.folder, self.kind, self._inputs, self.overwrite)
        if path := file_list.obstacle(self.folder, self._names, own):
            raise publishing.in_the_way(path)

    def finished(self, mark: str) -> dict[str, Any] | None:
        """For --resume: the metrics, if this very work is done. Refuses if other work is there."""
        if not self.resume:
            return None
        metrics = stored_metrics(self.folder) if (self.folder / "metrics.json").exists() else None
        if metrics and metrics.get("fingerprint") == mark:
            _remove(self._begun / mark)
            return metrics
        begun = [path.name for path in self._begun.glob("[0-9a-f]" * len(mark))]
        if (begun and mark not in begun) or (metrics and not self.overwrite):
            flags = "without --resume and with --overwrite" if metrics else "without --resume"
            raise OutputError(
                f"can't resume {self.folder}: the workflow, its files or your own code have "
                f"changed since it was started. Undo that, or start anew {flags}"
            )
        return None

    @contextmanager
    def checkpoints(self, mark: str) -> Iterator[Path]:
        """Where this work's checkpoints go. They stay if it is interrupted."""
        publishing.refuse_change(self.folder / LIST, self._seen)
        self._refuse_now()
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
    publishing.remove_matching(own, _CHECKPOINT)
    with suppress(OSError):
        own.parent.rmdir()
