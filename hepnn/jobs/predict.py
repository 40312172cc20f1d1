"""Friend ntuples for new files."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from hepnn.core.columns import Column
from hepnn.core.parallel import workers_of
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import protect
from hepnn.inference.predictor import load
from hepnn.readers.base import Source
from hepnn.readers.sources import file_sources
from hepnn.writers.ntuples import TREE, file_names, write_tree


def predict(
    run: str | os.PathLike[str],
    files: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    tree: str | None = None,
    overwrite: bool = False,
    scheduler: Any = None,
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

    with workers_of(scheduler) as workers:

        def write(task: tuple[Source, Path]) -> int:
            reader = predictor.open(task[0])
            blocks = counted(predictor.stream(reader, keep=True, workers=workers))
            return write_tree(task[1], TREE, str(replace(task[0], tree=reader.tree)), blocks)

        # Small files have one chunk each, so a cluster is kept busy by several files at once.
        with ThreadPoolExecutor(min(workers.count, 32) if workers.remote else 1) as pool:
            entries = (pool.map if workers.remote else map)(
                write, zip(sources, targets, strict=True)
            )
            return dict(zip(targets, entries, strict=True))
