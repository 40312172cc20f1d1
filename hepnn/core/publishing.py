"""Outputs appear under their final names whole, or not at all, and replace only hepnn's own."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hepnn.core.errors import OutputError
from hepnn.core.locks import is_lock, lock

SCRATCH = "hepnn-scratch-"
"""How a scratch folder's name starts."""
FOREIGN = "hepnn didn't write it, or it has been changed since"
_STAGE = re.compile(r"\.(.+)\.[a-z0-9_]{8}\.partial", re.DOTALL)
_LOCK = re.compile(r"\.(.+)\.lock", re.DOTALL)

State = tuple[int, ...] | None


def state(path: Path) -> State:
    """Differs after any change of what is at `path`. None if nothing is."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Makes the parent folder, and turns the system's errors into refusals."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise OutputError(f"can't write {target}: {error.strerror or error}") from error


@contextmanager
def stage(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, for the block. It may hold `new` and `old`."""
    with writing(target):
        folder = Path(tempfile.mkdtemp(".partial", f".{target.name}.", target.parent))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path to write a file or a folder at. It replaces `target` if the block succeeds.

    This is for places that are hepnn's alone. In a user's folder, use `protect`.
    """
    with stage(target) as folder:
        yield folder / "new"
        if target.is_dir() and (folder / "new").is_dir():
            target.rename(folder / "old")
        (folder / "new").replace(target)


@contextmanager
def reserved(target: Path, seen: State) -> Iterator[None]:
    """Keeps other jobs from writing `target`, which must still be as it was `seen`."""
    with ExitStack() as stack:
        with writing(target):
            # Another job holds the lock for a moment if it is removing leftovers.
            stack.enter_context(lock(target, patience=1))
        refuse_change(target, seen)
        yield


def refuse_change(target: Path, seen: State) -> None:
    if state(target) not in (seen, None):
        raise OutputError(
            f"{target} was written by something else while this job ran, and stays as it is. "
            "Give each job its own output"
        )


@dataclass(frozen=True)
class Target:
    """A file that may be written, as long as nobody else writes it first."""

    path: Path
    seen: State

    @contextmanager
    def staged(self) -> Iterator[Path]:
        with reserved(self.path, self.seen), staged(self.path) as partial:
            yield partial
            refuse_change(self.path, self.seen)

    def remove(self) -> None:
        with reserved(self.path, self.seen), writing(self.path):
            self.path.unlink()


def protect(
    paths: Iterable[Path],
    inputs: Iterable[str],
    overwrite: bool,
    objection: Callable[[Path], str | None],
) -> list[Target]:
    """Refuse to replace an input, a file with an `objection` to it, or any other unless asked."""
    targets = [Target(path, state(path)) for path in paths]
    refuse_inputs((target.path for target in targets), inputs)
    taken = [target.path for target in targets if target.seen]
    for path in taken:
        if reason := objection(path) if is_plain_file(path) else FOREIGN:
            raise in_the_way(path, reason)
    if taken and not overwrite:
        raise OutputError(f"{taken[0]} exists. Choose another output, or pass --overwrite")
    for folder in {target.path.parent for target in targets}:
        remove_leftovers(folder)
    return targets


def in_the_way(path: Path, reason: str = FOREIGN) -> OutputError:
    return OutputError(
        f"{path} is in the way, and --overwrite won't replace it: {reason}. "
        "Move it, or choose another output"
    )


def is_plain_file(path: Path) -> bool:
    """hepnn makes no symbolic links, so a link is the user's, wherever it leads."""
    return path.is_file() and not path.is_symlink()


def refuse_inputs(targets: Iterable[Path], inputs: Iterable[str]) -> None:
    """Refuse a target that is an input, or a folder above one."""
    guarded = {place: path for path in inputs for place in _places(Path(path))}
    for target in targets:
        if (path := guarded.get(Path(os.path.realpath(target)))) is not None:
            raise OutputError(f"writing {target} would replace the input {path}")


def _places(path: Path) -> list[Path]:
    link = path.absolute().parent.resolve()
    return [path.resolve(), *path.resolve().parents, link, *link.parents]


def is_stage(path: Path) -> bool:
    with suppress(OSError):
        if _STAGE.fullmatch(path.name) and not path.is_symlink():
            # Version 0.2 wrote to `partial`.
            return {inner.name for inner in path.iterdir()} <= {"new", "old", "partial"}
    return False


def remove_leftovers(folder: Path) -> None:
    """Delete the stages and locks of killed jobs. A live job holds its lock, and is passed over."""
    left: dict[str, list[Path]] = {}
    with suppress(OSError):
        for path in folder.iterdir():
            if (match := _STAGE.fullmatch(path.name)) and is_stage(path):
                left.setdefault(match[1], []).append(path)
            elif (match := _LOCK.fullmatch(path.name)) and is_lock(path):
                left.setdefault(match[1], [])
    for name, stages in left.items():
        with suppress(OSError, OutputError), lock(folder / name) as held:
            for path in stages if held else ():
                shutil.rmtree(path, ignore_errors=True)


def remove_matching(folder: Path, names: re.Pattern[str]) -> None:
    """Delete stages and files of these names at any depth, and the folders left empty by it."""
    if folder.is_symlink():
        return
    with suppress(OSError):
        for path in list(folder.iterdir()):
            with suppress(OSError):
                if is_stage(path):
                    shutil.rmtree(path)
                elif path.is_dir():
                    remove_matching(path, names)
                elif names.fullmatch(path.name) and is_plain_file(path):
                    path.unlink()
        folder.rmdir()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder inside `parent` that lasts for the block."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=SCRATCH, dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise OutputError(f"can't write {parent}: {error.strerror or error}") from error
    with folder as name:
        yield Path(name)


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hepnn")
    existing = next(folder for folder in (usual, *usual.parents) if folder.exists())
    if not os.access(existing, os.W_OK):  # batch nodes often mount the home folder read-only
        usual = Path(tempfile.gettempdir(), f"hepnn-{os.getuid()}")
    return Path(os.environ.get("HEPNN_CACHE") or usual).absolute()
