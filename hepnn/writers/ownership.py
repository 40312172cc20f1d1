"""Whether a file that stands where a command is to write is that command's own earlier output."""

from pathlib import Path

from hepnn.core.publishing import FOREIGN
from hepnn.writers import version_0_2
from hepnn.writers.ntuples import Origin, read_origin
from hepnn.writers.seals import is_sealed


def ntuple_origin(path: Path) -> Origin | None:
    """None unless hepnn wrote the file, and it is unchanged."""
    try:
        return read_origin(path) if is_sealed(path) else version_0_2.ntuple_origin(path)
    except OSError:
        return None


def ntuple_objection(found: Origin | None, command: str, source: str | None = None) -> str | None:
    """Why `command` may not replace an ntuple of this origin with the one for `source`."""
    if found is None:
        return f"hepnn {command} didn't write it, or it has been changed since"
    if found.command != command:
        return f"it is the output of hepnn {found.command}"
    if source not in (None, found.source):
        return f"it belongs to another input, {found.source}"
    return None


def templates_objection(path: Path) -> str | None:
    """Why the templates.root or workspace.json at `path` may not be replaced."""
    try:
        own = is_sealed(path) or version_0_2.is_templates(path)
    except OSError:
        own = False
    return None if own and not (path.suffix == ".root" and read_origin(path)) else FOREIGN


def export_objection(path: Path) -> str | None:
    """Why the fold<k>.onnx or inputs.json at `path` may not be replaced."""
    try:
        return None if is_sealed(path) or version_0_2.is_export(path) else FOREIGN
    except OSError:
        return FOREIGN
