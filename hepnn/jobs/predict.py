"""Friend ntuples for new files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hepnn.core.columns import Column
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import protect
from hepnn.inference.predictor import load
from hepnn.readers.sources import file_sources
from hepnn.writers.ntuples import TREE, file_names, write_tree


def predict(
    run: str | os.PathLike[str],
    files: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    tree: str | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> dict[Path, int]:
    """Write `output/<stem>.root` for each file; return the entries in each."""
    predictor = load(run)
    sources = file_sources(files, tree)
    targets = [Path(output, name) for name in file_names(sources)]
    protect(targets, (source.path for source in sources), overwrite)
    progress.start("Checking files", len(sources))
    totals = []
    for source in sources:  # so that a mistake in the last file shows before hours are spent
        reader = predictor.open(source)
        totals.append(reader.entries)
        if len(sources) > 1:
            next(predictor.stream(reader, keep=True, stop=10))
        progress.advance(1)
    progress.start("Scoring events", None if None in totals else sum(filter(None, totals)))

    def counted(blocks: Iterator[dict[str, Column]]) -> Iterator[dict[str, Column]]:
        for block in blocks:
            progress.advance(len(block["fold"]))
            yield block

    written = {}
    for source, target in zip(sources, targets, strict=True):
        reader = predictor.open(source)
        name = str(replace(source, tree=reader.tree))
        written[target] = write_tree(
            target, TREE, name, counted(predictor.stream(reader, keep=True))
        )
    return written
