"""The main command: from a workflow to networks, a report and ntuples, stage by stage."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hepnn.core.errors import HepnnError
from hepnn.core.parallel import Workers, workers_of
from hepnn.core.progress import Progress, ProgressLike, showing
from hepnn.datasets.identification import read_for_training
from hepnn.datasets.splitting import split
from hepnn.inference.friends import ntuple_names, write_ntuples
from hepnn.inference.predictor import load
from hepnn.inference.probing import predictor_of
from hepnn.inference.scores import score
from hepnn.report.checks.training import training_checks
from hepnn.report.page import write_report
from hepnn.runs.evaluation import evaluate, extension_metrics, training_record, with_control_plots
from hepnn.runs.run import Run
from hepnn.tasks.setup import TrainingSetup
from hepnn.training.description import provenance
from hepnn.training.extensions.callbacks import Callback
from hepnn.training.fitting import Fitting, Trained
from hepnn.training.ranks import Ranks, joined
from hepnn.workflow.loading import Overrides, WorkflowLike, load_workflow, save_workflow
from hepnn.writers import folders


def train(
    workflow: WorkflowLike,
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Overrides = None,
    overwrite: bool = False,
    resume: bool = False,
    scheduler: Any = None,
    callbacks: Sequence[Callback] = (),
    progress: ProgressLike = None,
) -> Run:
    """Train and evaluate a workflow, as `hepnn train` does.

    Args:
        workflow: A YAML file's path, a dict with the same keys, or a `Workflow`. In a dict, a
            sample may be arrays: `{"signal": frame}`, or `{"signal": {"arrays": frame, ...}}`.
        output: The run's folder. Default: `runs/<the workflow's stem>`.
        overrides: Changes to the workflow: `{"train.epochs": 5}`, or `["train.epochs=5"]`.
        overwrite: Replace an earlier run in `output`.
        resume: Go on after an interruption, and refuse if anything has changed.
        scheduler: A Dask client, or a scheduler's address, to work on.
        callbacks: Functions that get a `Validation` after each one.
        progress: By default, bars in a terminal or a notebook. True also writes lines to a log,
            and False shows nothing.

    Examples:
        >>> import hepnn
        >>> short = {"train.epochs": 2}
        >>> run = hepnn.train("workflows/quickstart.yaml", "runs/short", overrides=short)
        >>> run.metrics["classes"]
        ['signal', 'background']
    """
    settings = load_workflow(workflow, overrides)
    folder = Path(output or Path("runs", Path(settings.file or "workflow").stem))
    if not isinstance(callbacks, Sequence) or any(
        isinstance(c, type) or not callable(c) for c in callbacks
    ):
        raise HepnnError(f"'callbacks' takes a list of functions, not {callbacks!r:.60}")
    with (
        settings.located(),
        joined(settings.train.device) as ranks,
        workers_of(scheduler) as workers,
    ):
        if ranks.size > 1 and workers.remote:
            raise HepnnError("use torchrun or a scheduler, not both")
        setup = TrainingSetup(settings, load, () if ranks.rank else callbacks)
        if ranks.rank:
            _assist(setup, ranks)
        else:
            destination = folders.Destination(folder, "training", overwrite, resume)
            with showing(progress) as progress:
                _lead(setup, destination, progress, workers, ranks)
        ranks.broadcast(None)  # the others wait until the run is there
    arrays = {name: s.arrays for name, s in settings.samples.items() if s.arrays is not None}
    run = Run(folder, samples=arrays)
    run.predictor = load(folder)  # now, since a later training may replace the folder
    return run


def _lead(
    setup: TrainingSetup,
    destination: folders.Destination,
    progress: Progress,
    workers: Workers,
    ranks: Ranks,
) -> None:
    timing: dict[str, float] = {}
    destination.refuse_loss(setup.own_files)
    with _timed(timing, "checking"):
        found = setup.preflight(progress)
    destination.refuse_loss(found.paths(), ntuple_names(found))
    with folders.locked(destination.folder), ExitStack() as stack:
        with _timed(timing, "reading"):
            dataset = stack.enter_context(read_for_training(found, progress, workers))
            if destination.finished(mark := setup.fingerprint(dataset)):
                ranks.broadcast(None)
                return
            splits = split(dataset)
            checks = setup.check_events(dataset, splits)
        checkpoints = ranks.broadcast(stack.enter_context(destination.checkpoints(mark)))
        with _timed(timing, "training"):
            trained = _fit(setup, Fitting(dataset, splits, progress, checkpoints, workers, ranks))
        published = folders.published(
            destination.folder, "training", found.paths(), destination.overwrite
        )
        folder, resolved = stack.enter_context(published), setup.resolved(dataset, splits, trained)
        with _timed(timing, "writing"):
            predictor = predictor_of(setup, dataset, splits, trained)
            predictor.model.save(folder / "model")
            save_workflow(resolved, folder / "workflow.yaml")
            scores = stack.enter_context(score(dataset, predictor))
            write_ntuples(scores, folder / "ntuples", progress)
        progress.start("Evaluating", None)
        with _timed(timing, "evaluation"):
            results = scores.results(setup.task, splits)
            checks = [*training_checks(trained, setup.workflow.train.max_time), *checks]
            record = training_record(trained, checks)
            record |= extension_metrics(results, trained, setup.extensions)
            metrics = evaluate(results, record, predictor.description.ranges)
            metrics, control = with_control_plots(results, metrics, predictor, folder)
        with _timed(timing, "report"):
            write_report(
                results, metrics, destination.folder.resolve().name, resolved, folder, control
            )
        metrics |= provenance(mark) | {"timing": timing | {"total": sum(timing.values())}}
        folders.store_metrics(metrics, folder)


def _fit(setup: TrainingSetup, fitting: Fitting) -> Trained:
    trained = setup.fit(fitting)
    fitting.add_references(trained, setup.extensions)
    return trained


def _assist(setup: TrainingSetup, ranks: Ranks) -> None:
    """The other ranks wait until the first has filled the cache, and then only train."""
    nothing: Path | None = None
    if (checkpoints := ranks.broadcast(nothing)) is not None:
        with read_for_training(setup.preflight()) as dataset:
            _fit(setup, Fitting(dataset, split(dataset), checkpoints=checkpoints, ranks=ranks))


@contextmanager
def _timed(timing: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timing[name] = time.perf_counter() - start
