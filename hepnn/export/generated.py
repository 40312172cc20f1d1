"""Writes a workflow's generated samples as ROOT files."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hepnn.core.columns import Column, Lists
from hepnn.core.errors import WorkflowError, at
from hepnn.core.names import branch_name
from hepnn.core.progress import Progress, ProgressLike, showing
from hepnn.core.publishing import protect
from hepnn.datasets.disk_space import require_space_to_generate
from hepnn.readers.base import Reader
from hepnn.readers.formats import open_reader
from hepnn.readers.generated import runs_entry
from hepnn.readers.sources import sample_sources
from hepnn.workflow.loading import Overrides, WorkflowLike, load_workflow
from hepnn.writers.ntuples import Origin, write_ntuple
from hepnn.writers.ownership import ntuple_objection, ntuple_origin


def generate(
    workflow: WorkflowLike,
    output: str | os.PathLike[str],
    *,
    overrides: Overrides = None,
    overwrite: bool = False,
    progress: ProgressLike = None,
) -> dict[Path, int]:
    """Write a workflow's generated samples as ROOT files, as `hepnn generate` does.

    Args:
        workflow: As for `train`, like the other arguments.
        output: Gets `<sample>.root`, with a tree `Events`.

    Returns:
        The number of entries in each file.

    Examples:
        >>> import hepnn
        >>> toy = {"generate": {"type": "decays", "events": 100}}
        >>> list(hepnn.generate({"samples": {"z": toy}}, "toys").values())
        [100]
    """
    settings = load_workflow(workflow, overrides)
    samples = {name: sample for name, sample in settings.samples.items() if sample.generate}
    if not samples:
        raise WorkflowError("no sample has 'generate'")
    paths = [Path(output, f"{name}.root") for name in samples]
    targets = protect(
        paths, [], overwrite, lambda path: ntuple_objection(ntuple_origin(path), "generate")
    )

    with settings.located():
        readers = {name: open_reader(sample_sources(name, s)[0]) for name, s in samples.items()}
        require_space_to_generate(readers, Path(output))

    def blocks(reader: Reader, progress: Progress) -> Iterator[dict[str, Column]]:
        for chunk in reader.chunks():
            # The writer makes the lists' counters itself.
            counters = {f"n{name}" for name in chunk.names if isinstance(chunk[name], Lists)}
            yield {branch_name(name): chunk[name] for name in chunk.names if name not in counters}
            progress.advance(len(chunk))

    def runs(reader: Reader) -> dict[str, Any]:
        run = reader.generator_run()
        return runs_entry(run) if run else {}

    written = {}
    for (name, reader), target in zip(readers.items(), targets, strict=True):
        with settings.located(), at("samples", name, "generate"), showing(progress) as shown:
            source = reader.source
            assert source.generator is not None
            shown.start(f"Generating {name}", source.generator.events)
            origin = Origin("generate", source.generator.model_dump_json())
            events, totals = blocks(reader, shown), partial(runs, reader)
            written[target.path] = write_ntuple(target, "Events", origin, events, totals)
    return written
