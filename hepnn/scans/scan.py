"""Trains a workflow's grid and says which size suffices."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hepnn.core.checks import Check, as_metrics, verdict
from hepnn.core.errors import WorkflowError
from hepnn.core.parallel import Processes, Workers, workers_of
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.identification import identify_by, read_for_training
from hepnn.datasets.preflight import Preflight
from hepnn.runs.check import preflight_for_training
from hepnn.runs.train import provenance
from hepnn.scans.choice import summarise
from hepnn.scans.points import Point, points_of
from hepnn.scans.report import write_report
from hepnn.scans.trial import Trial
from hepnn.tasks.search.curves import Metrics
from hepnn.training.devices import choose_device
from hepnn.training.fitting import config_of
from hepnn.workflow.loading import WorkflowLike, changed, load_workflow, save_workflow
from hepnn.writers import folders


@dataclass(frozen=True)
class ScanResult:
    """A finished scan: its folder, and the content of its metrics.json."""

    path: Path
    metrics: Metrics

    def __repr__(self) -> str:
        return f"ScanResult({str(self.path)!r})"


def scan(
    workflow: WorkflowLike,
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    resume: bool = False,
    scheduler: Any = None,
    progress: Progress = SILENT,
) -> ScanResult:
    """Train what the workflow lists under `scan`, by default into runs/<its stem>-scan."""
    settings, start = load_workflow(workflow, overrides), time.perf_counter()
    folder = Path(output or Path("runs", f"{Path(settings.file or 'workflow').stem}-scan"))
    with settings.located(), workers_of(scheduler) as workers, ExitStack() as stack:
        if settings.scan is None:
            raise WorkflowError(
                "the workflow has no 'scan'. Add one: scan: {model.hidden: [[25], [100]]}"
            )
        points = points_of(settings)
        destination = folders.Destination(folder, "scan", overwrite, resume)
        destination.refuse_loss(filter(None, [settings.file]))
        surveys = _surveys(points, progress)
        inputs = [path for found in surveys.values() for path in found.paths(settings)]
        destination.refuse_loss(inputs)
        stack.enter_context(folders.locked(folder))
        read = _read(points, surveys, stack, progress, workers)
        datasets = [
            [_reseeded(read[point.reading], point, trial) for trial in range(settings.scan.trials)]
            for point in points
        ]
        mark = folders.fingerprint(*(dataset for own in datasets for dataset in own))
        if finished := destination.finished(mark):
            return ScanResult(folder, finished)
        costs = [_cost(point, own[0]) for point, own in zip(points, datasets, strict=True)]
        checkpoints = stack.enter_context(destination.checkpoints(mark))
        trials = [
            [Trial(dataset, checkpoints / f"{number}-{trial}") for trial, dataset in enumerate(own)]
            for number, own in enumerate(datasets)
        ]
        # The longest first, so that no core is left with one of them at the end.
        queue = [
            t
            for _, own in sorted(zip(costs, trials, strict=True), key=lambda p: -p[0])
            for t in own
        ]
        _train(queue, workers, progress)
        results = [
            [(trial.result() or {}) | {"folder": f"trials/{trial.folder.name}"} for trial in own]
            for own in trials
        ]
        metrics = summarise(points, results, settings.scan.tolerance)
        metrics |= as_metrics(_checks(metrics, read)) | provenance(mark)
        with folders.published(folder, "scan", inputs, overwrite) as partial:
            for trial in queue:
                shutil.copytree(trial.folder, partial / "trials" / trial.folder.name)
            chosen = next(p for p in points if p.name == metrics["choices"][0]["chosen"])
            save_workflow(changed(settings, chosen.changes), partial / "chosen.yaml")
            write_report(settings, metrics, folder.resolve().name, partial)
            metrics["timing"] = {"total": time.perf_counter() - start}
            folders.store_metrics(metrics, partial)
    return ScanResult(folder, metrics)


def _surveys(points: list[Point], progress: Progress) -> dict[str, Preflight]:
    """Points on the same samples share their folds, even where their inputs differ."""
    surveys: dict[str, Preflight] = {}
    first: dict[str, Preflight] = {}
    for point in points:
        if point.reading not in surveys:
            known = first.get(point.samples)
            with point.located():
                found = preflight_for_training(
                    point.workflow, progress, known.identity if known else None
                )
            first.setdefault(point.samples, surveys.setdefault(point.reading, found))
    return surveys


def _read(
    points: list[Point],
    surveys: dict[str, Preflight],
    stack: ExitStack,
    progress: Progress,
    workers: Workers,
) -> dict[str, Dataset]:
    read: dict[str, Dataset] = {}
    first: dict[str, Preflight] = {}
    for point in points:
        if point.reading not in read:
            found = surveys[point.reading]
            identify_by(found, first.setdefault(point.samples, found).identity)
            with point.located():
                reading = read_for_training(point.workflow, found, progress, workers)
                read[point.reading] = stack.enter_context(reading)
            read[point.reading].forget_table()  # each trial loads its own
        dataset = read[point.reading]
        # An autoencoder's truth is its inputs.
        reconstructs = point.workflow.goal == "reconstruct"
        point.events = dataset.digest if reconstructs else dataset.truth_digest
    return read


def _reseeded(dataset: Dataset, point: Point, trial: int) -> Dataset:
    train = point.workflow.train
    train = train.model_copy(update={"seed": (train.seed + trial) % 2**32})
    return replace(dataset, workflow=point.workflow.model_copy(update={"train": train}))


def _cost(point: Point, dataset: Dataset) -> float:
    """A rough one. Drawing up the config also finds a point's mistakes before any training."""
    with point.located():
        config = config_of(dataset, max(dataset.trained_rows, 1))
    rows = config.recipe.steps * config.recipe.batch_size
    return rows * config.parameters * max(config.layout.particles, 1)


def _train(queue: list[Trial], workers: Workers, progress: Progress) -> None:
    pending = [trial for trial in queue if trial.result() is None]
    progress.start(f"Training {len(queue)} trials", len(queue))
    progress.advance(len(queue) - len(pending))
    on_cpu = all(choose_device(t.dataset.workflow.train.device).type == "cpu" for t in pending)
    if not workers.remote and on_cpu and (processes := Processes(len(queue))).count > 1:
        workers = processes
    for _ in workers.finished(Trial.run, pending) if workers.remote else map(Trial.run, pending):
        progress.advance(1)


def _checks(metrics: Metrics, read: dict[str, Dataset]) -> list[Check]:
    points, largest = {point["name"]: point for point in metrics["points"]}, []
    for choice in metrics["choices"]:
        best = points[choice["best"]]
        alike = [
            p for p in map(points.__getitem__, choice["among"]) if p["family"] == best["family"]
        ]
        if len(alike) > 1 and choice["chosen"] == max(alike, key=lambda p: p["parameters"])["name"]:
            largest.append(
                f"Only the largest size, {choice['chosen']}, suffices. A larger one may do better."
            )
    diverged = [
        f"A trial of {name} diverged, and went on at a lower learning rate."
        for name, point in points.items()
        if any(trial["history"]["recoveries"] for trial in point["trials"])
    ]
    unfinished = [
        f"max_time left a trial of {name} unfinished, so its loss says little about the point."
        for name, point in points.items()
        if any(trial["unfinished"] for trial in point["trials"])
    ]
    doubts = dict.fromkeys(filter(None, (dataset.recurrence for dataset in read.values())))
    return [
        *verdict("Training time", unfinished, "No trial was cut to under half of its steps."),
        *verdict("Range of sizes", largest, "No choice is the largest of several sizes."),
        *verdict("Divergence", diverged, "The loss stayed finite in every trial."),
        *verdict("Whole events", doubts, "No rows in different folds look like one event's."),
    ]
