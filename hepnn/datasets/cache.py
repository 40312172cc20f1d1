"""The folders of shards, each named by a hash of all that its content depends on."""

import hashlib
import os
import re
import time
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

from pydantic import BaseModel, ValidationError

from hepnn.core.publishing import SCRATCH, cache_folder, remove_matching, staged
from hepnn.datasets.shards import Shard
from hepnn.expressions.functions import FUNCTIONS
from hepnn.readers import base
from hepnn.readers.base import Source
from hepnn.readers.formats import READERS
from hepnn.readers.weights import GeneratorRun

LIMIT = 10e9  # bytes
GRACE = 24 * 3600  # seconds for which an entry may still be in use
_MANIFEST = "manifest.json"
# HEPNN_CACHE may name a folder in which the user has a `features` of their own.
_ENTRY = re.compile(rf"[0-9a-f]{{32}}|{SCRATCH}.+")
_CONTENT = re.compile(r"\d+\.safetensors|manifest\.json")
_PACKAGES = (
    "core",
    "features",
    "expressions",
    "workflow",
    "readers",
    "generators",
    "studies",
    "events",
    "datasets",
)


class Manifest(BaseModel, ser_json_inf_nan="constants"):
    shards: list[Shard]
    generator_run: GeneratorRun | None = None


@cache
def _code() -> str:
    """Changes with the code that makes rows, hepnn's own and its plugins'."""
    root, digest = Path(__file__).parent.parent, hashlib.sha256()
    for path in sorted(path for name in _PACKAGES for path in (root / name).glob("*.py")):
        digest.update(path.read_bytes())
    for point in (
        p for group in ("functions", "readers") for p in entry_points(group=f"hepnn.{group}")
    ):
        digest.update(f"{point.value} {point.dist and point.dist.version}".encode())
        digest.update(Path(import_module(point.module).__file__ or "").read_bytes())
    return digest.hexdigest()


def entry_folder(recipe: str, source: Source, version: str | None) -> Path | None:
    """None for rows that can't be recognised later: arrays in memory, and whatever a registered
    function or reader makes, since it may have been edited or depend on a global variable."""
    calls = FUNCTIONS.registered.keys() & FUNCTIONS.own_names_in(recipe)
    names = " ".join(each.name.lower() for each in (source, *source.friends))
    own_reader = any(f".{suffix}" in names for suffix in READERS.registered)
    if version is None or calls or own_reader:
        return None
    recipe = repr(
        (_code(), base.CHUNK_ENTRIES, recipe, source.tree, source.columns, source.friends)
    )
    name = hashlib.sha256(f"{recipe} {source.path} {version}".encode()).hexdigest()[:32]
    return cache_folder() / "features" / name


def find_manifest(folder: Path) -> Manifest | None:
    """The entry's manifest, if all of its shards are there and whole."""
    try:
        manifest = Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
        if any((folder / shard.name).stat().st_size != shard.size for shard in manifest.shards):
            return None
    except (OSError, ValidationError):
        return None
    mark_used(folder)
    return manifest


def save_manifest(folder: Path, manifest: Manifest) -> None:
    with staged(folder / _MANIFEST) as partial:
        partial.write_text(manifest.model_dump_json(), encoding="utf-8")


def mark_used(folder: Path) -> None:
    with suppress(OSError):
        os.utime(folder)


def prune() -> None:
    """Delete the entries unused for longest, until the rest fit the limit."""
    entries = []
    for folder in (cache_folder() / "features").glob("*"):
        with suppress(OSError):  # another run may be pruning too
            if _ENTRY.fullmatch(folder.name):
                size = sum(path.stat().st_size for path in folder.rglob("*.safetensors"))
                entries.append((folder.stat().st_mtime, size, folder))
    excess = sum(size for _, size, _ in entries) - LIMIT
    for used, size, folder in sorted(entries):
        if excess > 0 and used < time.time() - GRACE:
            remove_matching(folder, _CONTENT)
            excess -= size
