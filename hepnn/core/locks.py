"""One writer at a time for a path, by a lock file that is gone when the writer is."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hepnn.core.errors import OutputError

_CONTENT = b"hepnn lock\n"  # tells it from another program's lock file


@contextmanager
def lock(target: Path, patience: float = 0) -> Iterator[bool]:
    """Hold `.<name>.lock` beside `target`, or refuse after `patience` seconds.

    Yields False on a file system that has no locks.
    """
    path, deadline = target.with_name(f".{target.name}.lock"), time.monotonic() + patience
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        with os.fdopen(descriptor, "r+b", buffering=0) as file:
            try:
                held = _take(file)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise OutputError(f"{target} is locked: another job is writing it") from None
                time.sleep(0.05)
                continue
            # The last holder may have deleted the file between our opening and locking it.
            if not _is_at(file, path):
                continue
            content = file.read(len(_CONTENT) + 1)
            try:
                if not content:
                    file.write(_CONTENT)
                yield held
            finally:
                if content in (b"", _CONTENT):
                    path.unlink(missing_ok=True)  # while still locked, so that it is still ours
            return


def is_lock(path: Path) -> bool:
    """Whether this is one of hepnn's lock files, held or not."""
    with suppress(OSError):
        return path.lstat().st_size == len(_CONTENT) and path.read_bytes() == _CONTENT
    return False


def _take(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:  # each file system that has no locks says so in its own way
        return False
    return True


def _is_at(file: BinaryIO, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    return False
