"""Writes the inputs and targets as ntuples, without training."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from hepnn.core.columns import Column, Numbers
from hepnn.core.names import branch_names
from hepnn.core.parallel import Workers, workers_of
from hepnn.core.progress import Progress, ProgressLike, showing
from hepnn.core.publishing import protect
from hepnn.datasets.preflight import Preflight, SamplePreflight, preflight
from hepnn.datasets.reading import read_dataset
from hepnn.events.copying import Copier, require_matches
from hepnn.events.folds import Identity
from hepnn.events.keep import has_globs
from hepnn.events.plan import Plan, SampleConfig
from hepnn.events.rows import aligned
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.readers.shipping import Shipment, received, shipments
from hepnn.tasks.catalogue import task_of
from hepnn.workflow.loading import Overrides, WorkflowLike, load_workflow
from hepnn.writers.ntuples import TREE, Origin, file_names, refuse_clashes, write_ntuple
from hepnn.writers.ownership import ntuple_objection, ntuple_origin

Block = dict[str, Column]
Work = tuple[int, Plan, float, Shipment, bool]
"""The file's number, its plan and normalisation, a chunk, and whether to keep no event of it."""


def write_features(
    workflow: WorkflowLike,
    output: str | os.PathLike[str],
    *,
    overrides: Overrides = None,
    overwrite: bool = False,
    scheduler: Any = None,
    progress: ProgressLike = None,
) -> dict[Path, int]:
    """Write the inputs, targets and weights without training, as `hepnn features` does.

    Args:
        workflow: As for `train`, like the other arguments.
        output: Gets `<sample>/<stem>.root` for each input file.

    Returns:
        The number of entries in each file.

    Examples:
        >>> import hepnn
        >>> len(hepnn.write_features("workflows/quickstart.yaml", "features"))
        2
    """
    settings = load_workflow(workflow, overrides)
    if settings.from_runs:  # only then is torch needed
        from hepnn.inference.predictor import load
        from hepnn.training.from_runs import attach_runs

        attach_runs(settings, load)
    with settings.located(), workers_of(scheduler) as workers, showing(progress) as progress:
        found = preflight(task_of(settings), progress)
        require_matches((s.plan, source) for s in found.samples for source in s.sources)
        sources = {
            Path(output, sample.name, name): str(source)
            for sample in found.samples
            for name, source in zip(file_names(sample.sources), sample.sources, strict=True)
        }

        def objection(path: Path) -> str | None:
            return ntuple_objection(ntuple_origin(path), "features", sources[path])

        targets = protect(sources, found.paths(), overwrite, objection)
        factors = [_factors(found, sample, progress, workers) for sample in found.samples]
        totals = [sample.entries for sample in found.samples]
        progress.start("Reading events", None if None in totals else sum(filter(None, totals)))

        def counted(results: Iterator[tuple[int, Block]]) -> Iterator[Block]:
            for _, block in results:
                progress.advance(len(block["weight"]))
                yield block

        results = workers.map(_evaluate, _work(found, factors, workers))
        files = [(s.plan, source) for s in found.samples for source in _with_branches(s)]
        written = {}
        for number, own in groupby(results, key=lambda result: result[0]):
            path = targets[number].path
            origin = Origin("features", sources[path])
            blocks = _with_copies(counted(own), *files[number])
            written[path] = write_ntuple(targets[number], TREE, origin, blocks)
        return written


def _factors(
    found: Preflight,
    sample: SamplePreflight,
    progress: Progress,
    workers: Workers,
) -> list[float]:
    """One for each file. They take a pass of their own, which reads only the weights."""
    known = sample.normalisation
    if not (known.origin or (known.generator_output and len(sample.sources) > 1)):
        return [1.0] * len(sample.sources)
    plan = sample.plan
    selection = plan.selection.model_copy(
        update={"select": [], "inputs": [], "keep": [], "each": {}}
    )
    weights = Plan(
        selection,
        SampleConfig(sample.name, weight=plan.config.weight),
        plan.rename,
        plan.defaults,
        Identity(("0",)),
    )
    alone = replace(found, samples=[replace(sample, plan=weights)], varied=[])
    with read_dataset(alone, progress, workers) as dataset:
        return [file.factor for file in dataset.files]


def _with_branches(sample: SamplePreflight) -> list[Source]:
    """Each source. An empty file may have no branches, so one that has events stands in for it."""
    files = list(zip(sample.sources, sample.first, strict=True))
    filled = next((source for source, rows in files if rows.events), None)
    return [source if rows.events else filled or source for source, rows in files]


def _with_copies(blocks: Iterator[Block], plan: Plan, source: Source) -> Iterator[Block]:
    if not has_globs(selection := plan.selection):
        return blocks
    copier = Copier(source, plan)
    # An input that is a branch as it stands is written once, with the file's own type.
    plain = {*selection.inputs, *(n for n, text in plan.config.targets.items() if n == text)}
    plain -= {*selection.define, *selection.particles, "weight", "selected"}
    same = set() if selection.missing or selection.each else plain & copier.examples.keys()
    own = ({name: block[name] for name in block if name not in same} for block in blocks)
    return copier.beside(own, warn=True)


def _work(found: Preflight, factors: list[list[float]], workers: Workers) -> Iterator[Work]:
    number = 0
    for sample, own in zip(found.samples, factors, strict=True):
        plan = replace(sample.plan, named_columns=True, identity=None)
        for source, like, factor in zip(sample.sources, _with_branches(sample), own, strict=True):
            borrowed, reader = like != source, open_reader(like)
            for shipment in shipments(reader, workers, 1 if borrowed else None):
                yield number, plan, factor, shipment, borrowed
            number += 1


def _evaluate(work: Work) -> tuple[int, Block]:
    number, plan, factor, shipment, borrowed = work
    rows = plan.rows(received(shipment))
    names = branch_names([*rows.columns, *rows.kept])
    named = [(names[name], column) for name, column in rows.columns.items()]
    kept = [(names[name], c) for name, c in rows.kept.items() if name not in rows.columns]
    refuse_clashes([*(name for name, _ in [*named, *kept]), "selected", "weight"])
    block = aligned(rows, dict(named), bool(plan.selection.each))
    block |= {"weight": Numbers(rows.per_event["weight"] * factor)} | dict(kept)
    return number, {n: c.take(np.zeros(0, int)) for n, c in block.items()} if borrowed else block
