"""Trains a workflow's grid and says which size suffices."""

import hashlib
import os
import shutil
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hepnn.core.checks import Check, as_metrics, verdict
from hepnn.core.errors import WorkflowError
from hepnn.core.parallel import Processes, Workers, workers_of
from hepnn.core.progress import Progress, ProgressLike, showing
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.identification import identify_by, read_for_training
from hepnn.datasets.preflight import Preflight
from hepnn.evaluation.metrics import Metrics
from hepnn.inference.predictor import load
from hepnn.scans.choice import summarise
from hepnn.scans.points import Point, points_of
from hepnn.scans.report import write_report
from hepnn.scans.trial import Trial
from hepnn.tasks.setup import TrainingSetup
from hepnn.training.description import provenance
from hepnn.training.devices import choose_device
from hepnn.workflow.loading import Overrides, WorkflowLike, changed, load_workflow, save_workflow
from hepnn.writers import folders


@dataclass(frozen=True)
class ScanResult:
    """A finished scan.

    Attributes:
        path: Its folder.
        metrics: The content of its metrics.json.
    """

    path: Path
    metrics: Metrics

    def __repr__(self) -> str:
        return f"ScanResult({str(self.path)!r})"


def scan(
    workflow: WorkflowLike,
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Overrides = None,
    overwrite: bool = False,
    resume: bool = False,
    scheduler: Any = None,
    progress: ProgressLike = None,
) -> ScanResult:
    """Train what a workflow lists under `scan`, as `hepnn scan` does.

    Args:
        workflow: As for `train`, like the other arguments.
        output: The scan's folder. Default: `runs/<the workflow's stem>-scan`.

    Examples:
        >>> import hepnn
        >>> grid = {"scan": {"model.hidden": [[4], [16]]}}
        >>> len(hepnn.scan("workflows/quickstart.yaml", overrides=grid).metrics["points"])
        2
    """
    settings, start = load_workflow(workflow, overrides), time.perf_counter()
    folder = Path(output or Path("runs", f"{Path(settings.file or 'workflow').stem}-scan"))
    with settings.located(), workers_of(scheduler) as workers, ExitStack() as stack:
        progress = stack.enter_context(showing(progress))
        if settings.scan is None:
            raise WorkflowError(
                "the workflow has no 'scan'. Add one: scan: {model.hidden: [[25], [100]]}"
            )
        points = points_of(settings)
        destination = folders.Destination(folder, "scan", overwrite, resume)
        destination.refuse_loss(path for point in points for path in point.setup.own_files)
        checked = _preflights(points, progress)
        inputs = [path for found in checked.values() for path in found.paths()]
        destination.refuse_loss(inputs)
        stack.enter_context(folders.locked(folder))
        read = _read(points, checked, stack, progress, workers)
        setups = [
            [_reseeded(read[point.reading], point, trial) for trial in range(settings.scan.trials)]
            for point in points
        ]
        marks = [setup.fingerprint(dataset) for own in setups for setup, dataset in own]
        mark = hashlib.sha256(repr(marks).encode()).hexdigest()[:16]
        if finished := destination.finished(mark):
            return ScanResult(folder, finished)
        costs = [_cost(point, read[point.reading]) for point in points]
        checkpoints = stack.enter_context(destination.checkpoints(mark))
        trials = [
            [Trial(*each, checkpoints / f"{number}-{trial}") for trial, each in enumerate(own)]
            for number, own in enumerate(setups)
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


def _preflights(points: list[Point], progress: Progress) -> dict[str, Preflight]:
    """Points on the same samples share their folds, even where their inputs differ."""
    checked: dict[str, Preflight] = {}
    first: dict[str, Preflight] = {}
    for point in points:
        if point.reading not in checked:
            known = first.get(point.samples)
            with point.located():
                found = point.setup.preflight(progress, known.identity if known else None)
            first.setdefault(point.samples, checked.setdefault(point.reading, found))
    return checked


def _read(
    points: list[Point],
    checked: dict[str, Preflight],
    stack: ExitStack,
    progress: Progress,
    workers: Workers,
) -> dict[str, Dataset]:
    read: dict[str, Dataset] = {}
    first: dict[str, Preflight] = {}
    for point in points:
        if point.reading not in read:
            found = checked[point.reading]
            identify_by(found, first.setdefault(point.samples, found).identity)
            with point.located():
                reading = read_for_training(found, progress, workers)
                read[point.reading] = stack.enter_context(reading)
            read[point.reading].forget_table()  # each trial loads its own
        dataset = read[point.reading]
        point.events = dataset.digest if point.setup.task.self_supervised else dataset.truth_digest
    return read


def _reseeded(dataset: Dataset, point: Point, trial: int) -> tuple[TrainingSetup, Dataset]:
    train = point.workflow.train
    train = train.model_copy(update={"seed": (train.seed + trial) % 2**32})
    setup = TrainingSetup(point.workflow.model_copy(update={"train": train}), load)
    return setup, replace(dataset, task=setup.task)


def _cost(point: Point, dataset: Dataset) -> float:
    """A rough one. Working it out also finds a point's mistakes before any training."""
    with point.located():
        config = point.setup.config(dataset, max(dataset.trained_rows, 1))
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
