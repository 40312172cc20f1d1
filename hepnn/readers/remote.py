"""Files behind URLs, through fsspec. A request that fails for a passing reason is sent again."""

import io
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from hepnn.core.errors import InputError, import_extra

Result = TypeVar("Result")
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0)  # seconds before each further attempt
PATIENCE = 120  # seconds after which no further attempt starts, as when each one times out
BLOCK_BYTES = 1 << 20
_RECONNECTION = 15  # seconds between the XRootD client's own five attempts; it would wait 120

_HTTP = ("http", ("aiohttp", "requests"))
_XROOTD = ("xrootd", ("XRootD", "fsspec_xrootd"))
_EXTRAS = {"http": _HTTP, "https": _HTTP, "root": _XROOTD}
_BUSY = (408, 429, 500, 502, 503, 504)
# XRootD's errors arrive as text. These codes are: bad argument, not authorised, no such file, a
# folder, and failed authentication.
_FINAL = ("[3000]", "[3010]", "[3011]", "[3016]", "[3030]", "Auth failed", "Invalid address")


def file_system(url: str) -> tuple[Any, str]:
    """fsspec's file system for the URL, and the path in it."""
    scheme = url.partition("://")[0]
    extra, modules = _EXTRAS.get(scheme, ("", ()))
    for module in modules:
        import_extra(module, f"Reading {scheme}://", extra)
    if extra == "xrootd":  # unless XRD_CONNECTIONWINDOW is set, which this leaves alone
        import_module("XRootD.client").EnvPutInt("ConnectionWindow", _RECONNECTION)
    system, path = fsspec.core.url_to_fs(url, use_listings_cache=False)
    return system, path


def local_path(name: str) -> Path | None:
    """The file on this machine that a path or a URL names."""
    if "://" not in name:
        return Path(name)
    return Path(file_system(name)[1]) if name.startswith(("file://", "local://")) else None


def retried(request: Callable[[], Result]) -> Result:
    deadline, pauses = time.monotonic() + PATIENCE, list(PAUSES)
    while True:
        try:
            return request()
        except Exception as error:
            cause = error
            # fsspec reports any failure to get an HTTP file's size as a missing file.
            if isinstance(error, FileNotFoundError) and isinstance(error.__cause__, Exception):
                cause = error.__cause__
            if not _may_pass(cause):
                raise cause from None
            if not pauses or time.monotonic() > deadline:
                attempts = 1 + len(PAUSES) - len(pauses)
                reason = " ".join(str(cause).split()) or type(cause).__name__
                raise OSError(f"gave up after {attempts} attempts: {reason}") from error
        time.sleep(pauses.pop(0))


def _may_pass(error: Exception) -> bool:
    if status := getattr(error, "status", None):
        return status in _BUSY
    if isinstance(error, FileNotFoundError | PermissionError | ValueError):
        return False
    network = isinstance(error, OSError) or type(error).__module__.startswith("aiohttp")
    return network and not any(text in str(error) for text in _FINAL)


def remote_status(url: str) -> dict[str, Any]:
    system, path = file_system(url)
    return dict(retried(partial(system.info, path)))


class RemoteFile(io.RawIOBase):
    """Each read is a request for a range of bytes, so a dropped connection costs only that."""

    def __init__(self, url: str) -> None:
        self.system, self.path = file_system(url)
        self.position = 0
        self.whole: bytes | None = None
        """The content, from a server that sends only whole files."""
        size = remote_status(url)["size"]
        if size is None:
            self.whole = retried(partial(self.system.cat_file, self.path))
        self.size: int = size if self.whole is None else len(self.whole)

    def range(self, start: int, stop: int) -> bytes:
        stop = min(stop, self.size)
        return retried(partial(self._request, start, stop)) if start < stop else b""

    def ranges(self, wanted: Sequence[tuple[int, int]]) -> list[bytes]:
        """Requested together, which saves the round trips. What fails is fetched singly."""
        parts: list[Any] = [None] * len(wanted)
        if wanted and self.whole is None:
            starts, stops = map(list, zip(*wanted, strict=True))
            paths = [self.path] * len(wanted)
            parts = retried(partial(self.system.cat_ranges, paths, starts, stops))
        return [
            part if isinstance(part, bytes) and len(part) == b - a else self.range(a, b)
            for part, (a, b) in zip(parts, wanted, strict=True)
        ]

    def _request(self, start: int, stop: int) -> bytes:
        if self.whole is None:
            part: bytes = self.system.cat_file(self.path, start=start, end=stop)
            if len(part) == stop - start:
                return part
            if len(part) != self.size:
                raise InputError(f"the server sent {len(part):,} bytes for {stop - start:,}")
            self.whole = part
        return self.whole[start:stop]

    def readinto(self, buffer: Any) -> int:
        part = self.range(self.position, self.position + len(buffer))
        buffer[: len(part)] = part
        self.position += len(part)
        return len(part)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
