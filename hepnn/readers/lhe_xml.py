"""An LHE file as well-formed XML. Generators paste their cards and logs into it unescaped."""

import re
from typing import IO

from hepnn.core.errors import InputError
from hepnn.readers.lhe_text import read_header
from hepnn.readers.streams import EditedLines

_ROOT = re.compile(rb"<LesHouchesEvents[^>]*>")
_INIT = re.compile(rb"<init[\s>]")
_COMMENT = re.compile(rb"<!--.*?-->", re.DOTALL)
_DECLARED = re.compile(rb"<initrwgt[\s>].*?</initrwgt>", re.DOTALL)
_WEIGHT = re.compile(rb"""<weight\s(?:[^>]*?\s)?(id\s*=\s*(?:"[^"]*"|'[^']*'))""")
_BARE_AMPERSAND = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);)")
_BARE_LESS_THAN = re.compile(rb"<(?![A-Za-z_/!?])")


def well_formed(stream: IO[bytes]) -> EditedLines:
    """Of the header, only the weights' ids are left, which an event's <weights> refers to."""
    header = read_header(stream)
    root, inits = _ROOT.search(header), list(_INIT.finditer(header))
    if root is None or not inits:
        raise InputError("the file lacks <LesHouchesEvents> or <init>")
    start = inits[-1].start()
    declared = b"".join(_DECLARED.findall(_COMMENT.sub(b"", header[:start])))
    weights = b"".join(b"<weight %b/>" % own for own in _WEIGHT.findall(declared))
    kept = b"%b<header><initrwgt>%b</initrwgt></header>%b" % (root[0], weights, header[start:])
    return EditedLines(stream, _escaped, kept)


def _escaped(text: bytes) -> bytes:
    """Nothing here can turn damaged numbers into valid ones."""
    text = _BARE_LESS_THAN.sub(b"&lt;", _BARE_AMPERSAND.sub(b"&amp;", text))
    return text.replace(b"\x1b", b"?").decode(errors="replace").encode()
