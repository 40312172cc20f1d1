"""The main job: from a workflow to networks, a report and ntuples."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hepnn import __version__
from hepnn.core.checks import as_metrics
from hepnn.core.errors import HepnnError
from hepnn.core.parallel import Workers, workers_of
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.identification import read_for_training
from hepnn.datasets.splitting import Splits, split
from hepnn.inference.predictor import Predictor, load
from hepnn.training.extensions import decorrelation
from hepnn.training.extensions import distillation
from hepnn.writers import folders
from hepnn.runs.check import preflight_for_training
from hepnn.training.fitting import Trained, fit
from hepnn.report.checks import run_checks
from hepnn.tasks.search.curves import Metrics
from hepnn.inference.friends import ntuple_names, write_ntuples
from hepnn.runs.evaluation import as_json, measure
from hepnn.tasks.results import Outcome
from hepnn.report.page import write_report
from hepnn.training.ranks import Ranks, joined
from hepnn.workflow.learning import Model
from hepnn.workflow.loading import WorkflowLike, load_workflow, save_workflow
from hepnn.workflow.schema import Workflow


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, the content of its metrics.json, and its networks."""

    path: Path
    metrics: Metrics
    predictor: Predictor

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


def train(
    workflow: WorkflowLike,
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    resume: bool = False,
    scheduler: Any = None,
    progress: Progress = SILENT,
) -> Run:
    """Train a workflow (a path, a dict or a Workflow) into `output`, by default runs/<its stem>.

    `scheduler` is a Dask client or a scheduler's address.
    """
    settings = load_workflow(workflow, overrides)
    folder = Path(output or Path("runs", Path(settings.file or "workflow").stem))
    with settings.located(), joined() as ranks, workers_of(scheduler) as workers:
        if ranks.size > 1 and workers.remote:
            raise HepnnError("use torchrun or a scheduler, not both")
        if ranks.rank:
            _assist(settings, ranks)
        destination = folders.Destination(folder, "training", overwrite, resume)
        metrics = ranks.broadcast(
            {} if ranks.rank else _lead(settings, destination, progress, workers, ranks)
        )
    return Run(folder, metrics, load(folder))


def _lead(
    settings: Workflow,
    destination: folders.Destination,
    progress: Progress,
    workers: Workers,
    ranks: Ranks,
) -> Metrics:
    timing: dict[str, float] = {}
    teacher, folder = settings.train.teacher, destination.folder
    own = [path for path in (settings.file, teacher and f"{teacher.run}/model") if path]
    destination.refuse_loss(own)
    with _timed(timing, "checking"):
        found = preflight_for_training(settings, progress)
    inputs = found.paths(settings)
    destination.refuse_loss(inputs, ntuple_names(found))
    with folders.locked(folder), ExitStack() as stack:
        with _timed(timing, "reading"):
            dataset = stack.enter_context(read_for_training(settings, found, progress, workers))
            mark = folders.fingerprint(dataset)
            if finished := destination.finished(mark):
                ranks.broadcast(None)
                return finished
            splits = split(dataset)
        checkpoints = ranks.broadcast(stack.enter_context(destination.checkpoints(mark)))
        with _timed(timing, "training"):
            trained = fit(dataset, splits, progress, checkpoints, workers, ranks)
            references = decorrelation.train_references(
                dataset, splits, trained, progress, checkpoints, ranks
            )
        with folders.published(folder, "training", inputs, destination.overwrite) as partial:
            with _timed(timing, "writing"):
                trained.predictor.model.save(partial / "model")
                save_workflow(resolved(dataset, splits, trained), partial / "workflow.yaml")
                tallies = write_ntuples(dataset, trained.predictor, partial / "ntuples", progress)
            progress.start("Evaluating", None)
            with _timed(timing, "evaluation"):
                outcome = Outcome(dataset, splits, trained, tallies)
                metrics: Metrics = measure(outcome)
                if references:
                    metrics["decorrelation"] = decorrelation.comparison(outcome, references)
                if teacher:
                    metrics["distillation"] = distillation.comparison(outcome)
                metrics = as_json(as_metrics(run_checks(outcome, metrics)) | metrics)
            with _timed(timing, "report"):
                write_report(outcome, metrics, folder.resolve().name, partial)
            metrics |= provenance(mark) | {"timing": timing | {"total": sum(timing.values())}}
            folders.store_metrics(metrics, partial)
    return dict(metrics)


def _assist(settings: Workflow, ranks: Ranks) -> None:
    """The other ranks wait until the first has filled the cache, and then only train."""
    nothing: Path | None = None
    if (checkpoints := ranks.broadcast(nothing)) is not None:
        with read_for_training(settings, preflight_for_training(settings)) as dataset:
            splits = split(dataset)
            trained = fit(dataset, splits, SILENT, checkpoints, ranks=ranks)
            decorrelation.train_references(dataset, splits, trained, SILENT, checkpoints, ranks)


def provenance(mark: str) -> Metrics:
    versions = {"hepnn": __version__, "torch": str(torch.__version__), "numpy": np.__version__}
    return {"fingerprint": mark, "versions": versions, "threads": torch.get_num_threads()}


@contextmanager
def _timed(timing: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timing[name] = time.perf_counter() - start


def resolved(dataset: Dataset, splits: Splits, trained: Trained) -> Workflow:
    """The workflow with every default."""
    workflow, count = dataset.workflow, splits.folds.count
    kind = {"folds": count} if count > 1 else {"test": workflow.split.test or splits.folds.test}
    ids = {"event_id": list(dataset.identity.ids) or None}
    return workflow.model_copy(
        update={
            "task": workflow.goal,
            "model": Model.model_validate(trained.config.model),
            "train": trained.config.replayable,
            "split": workflow.split.model_copy(update=ids | kind),
        }
    )
