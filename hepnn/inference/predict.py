"""Friend ntuples for new files."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from hepnn.core.columns import Column
from hepnn.core.errors import OutputError
from hepnn.core.parallel import workers_of
from hepnn.core.progress import ProgressLike, showing
from hepnn.core.publishing import Target, protect
from hepnn.inference.predictor import load
from hepnn.readers.base import Reader
from hepnn.readers.sources import Files, file_sources
from hepnn.writers.ntuples import TREE, Origin, file_names, write_ntuple
from hepnn.writers.ownership import ntuple_objection, ntuple_origin


def predict(
    run: str | os.PathLike[str],
    files: Files,
    output: str | os.PathLike[str],
    *,
    tree: str | None = None,
    friends: Files = (),
    device: str = "cpu",
    overwrite: bool = False,
    resume: bool = False,
    scheduler: Any = None,
    progress: ProgressLike = None,
) -> dict[Path, int]:
    """Write a friend ntuple for each file, as `hepnn predict` does.

    A file that this model has scored is skipped with `resume`, and without `overwrite` also
    whenever others are still to do, so that the same call goes on after an interruption.

    Args:
        run: A finished run, or its folder.
        files: Paths, globs or URLs, or a text file that lists them.
        output: Gets `<stem>.root` for each file.
        tree: The files' tree, if they have several.
        friends: Trees with further branches, as a sample's `friends`.
        device: `cpu`, `cuda`, `cuda:1` or `auto`. The other arguments are as for `train`.

    Returns:
        The number of entries in each ntuple that was written.

    Examples:
        >>> import hepnn
        >>> written = hepnn.predict("runs/quickstart", "data-samples/resonance.root", "scored")
        >>> [path.name for path in written]
        ['resonance.root']
    """
    with showing(progress) as shown:
        predictor = load(run, device)
        files_in = file_sources(files, tree, friends=friends)
        sources = {Path(output, n): s for n, s in zip(file_names(files_in), files_in, strict=True)}
        shown.start("Checking files", len(sources))
        origins, totals, inputs = {}, {}, []
        for path, source in sources.items():  # so that a mistake shows before hours are spent
            reader = predictor.open(source)
            name = str(replace(source, tree=reader.tree))
            origins[path] = Origin("predict", name, _stamp(predictor.model.digest, reader))
            totals[path] = reader.entries
            inputs += reader.source.paths
            if len(sources) > 1:
                next(predictor.stream(reader, keep=True, stop=10))
            shown.advance(1)
        targets = _still_to_write(origins, inputs, overwrite, resume)
        left = [totals[target.path] for target in targets]
        shown.start("Scoring events", None if None in left else sum(filter(None, left)))

        def counted(blocks: Iterator[dict[str, Column]]) -> Iterator[dict[str, Column]]:
            for block in blocks:
                shown.advance(len(block["fold"]))
                yield block

        with workers_of(scheduler) as workers:

            def write(target: Target) -> int:
                reader = predictor.open(sources[target.path])
                blocks = counted(predictor.stream(reader, keep=True, workers=workers))
                return write_ntuple(target, TREE, origins[target.path], blocks)

            # Small files have one chunk each, so a cluster is kept busy by several files at once.
            with ThreadPoolExecutor(min(workers.count, 32) if workers.remote else 1) as pool:
                entries = (pool.map if workers.remote else map)(write, targets)
                return dict(zip((target.path for target in targets), entries, strict=True))


def _stamp(model: str, reader: Reader) -> str:
    """Empty if nothing can tell whether the input changes."""
    version = reader.content_version()  # a batch job's fresh copy is then the same file
    return hashlib.sha256(f"{model} {version}".encode()).hexdigest()[:16] if version else ""


def _still_to_write(
    origins: dict[Path, Origin], inputs: list[str], overwrite: bool, resume: bool
) -> list[Target]:
    found: dict[Path, Origin | None] = {}

    def objection(path: Path) -> str | None:
        found[path] = ntuple_origin(path)
        return ntuple_objection(found[path], "predict", origins[path].source)

    targets = protect(origins, inputs, True, objection)
    if overwrite and not resume:
        return targets
    finished = {path for path, old in found.items() if old == origins[path] and old.stamp}
    if not overwrite and (other := next((path for path in found if path not in finished), None)):
        raise OutputError(
            f"{other} exists, and the model or the input may have changed since it was written. "
            "Choose another output, or pass --overwrite; with --resume too, finished files stay"
        )
    if not resume and len(finished) == len(targets):
        raise OutputError(
            f"{targets[0].path} exists. Pass --resume to keep finished files, or --overwrite to "
            "score them again"
        )
    return [target for target in targets if target.path not in finished]
