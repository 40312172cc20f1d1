"""An LHE file as text, so that a part of its events can be handed to Pythia."""

import hashlib
import re
from array import array
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO

from hepnn.core.errors import InputError
from hepnn.readers.streams import open_bytes

ENTRY_ATTRIBUTE = "lhe_entry"
"""Marks each event of a part with its place in the whole file."""

_EVENT = re.compile(rb"^[ \t]*<event(?=[\s>])", re.MULTILINE)
_STRATEGY = re.compile(rb"(^[ \t]*<init(?:\s[^>]*)?>\s*(?:\S+\s+){8})\S+", re.MULTILINE)
_CLOSING = b"</LesHouchesEvents>"


def read_header(stream: IO[bytes]) -> bytes:
    """Everything up to the end of the <init> block."""
    lines = []
    for line in stream:
        lines.append(line)
        if b"</init>" in line:
            return b"".join(lines)
    raise InputError("the file has no <init> block")


@dataclass(frozen=True)
class LheText:
    path: str
    header: bytes
    offsets: "array[int]"
    """Where each event starts, and where the last one ends."""
    events_digest: str
    """Equal for files with the same events, whatever their names, headers and compression."""

    @property
    def events(self) -> int:
        return len(self.offsets) - 1

    def write_part(self, start: int, stop: int, target: Path) -> None:
        """A whole LHE file with only these events."""
        with open_bytes(self.path) as stream:
            stream.seek(self.offsets[start])
            text = stream.read(self.offsets[stop] - self.offsets[start])
        entries = iter(range(start, stop))
        text = _EVENT.sub(lambda _: f'<event {ENTRY_ATTRIBUTE}="{next(entries)}"'.encode(), text)
        # Only with the weighting strategy ±4 does Pythia take every event, with its weight.
        header = _STRATEGY.sub(rb"\1-4", self.header, count=1)
        target.write_bytes(header + text + _CLOSING + b"\n")


@lru_cache(maxsize=16)
def lhe_text(path: str, version: str | None) -> LheText:
    """`version` changes with the file, so that a replaced one is read again."""
    offsets, digest = array("q"), hashlib.sha256()
    with open_bytes(path) as stream:
        header = read_header(stream)
        position = len(header)
        for line in stream:
            if _CLOSING in line:
                position += line.index(_CLOSING)
                break
            if _EVENT.match(line):
                offsets.append(position)
            digest.update(line)
            position += len(line)
    offsets.append(position)
    return LheText(path, header, offsets, digest.hexdigest())
