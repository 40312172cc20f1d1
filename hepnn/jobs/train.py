"""The main job: from a workflow to networks, a report and ntuples."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from hepnn import __version__
from hepnn.core.columns import Numbers
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import read_dataset
from hepnn.datasets.splitting import split
from hepnn.inference.predictor import Predictor
from hepnn.jobs.check import input_paths, survey_for_training
from hepnn.jobs.findings import findings
from hepnn.jobs.fitting import fit
from hepnn.jobs.folder import refuse_loss, run_folder
from hepnn.jobs.metrics import Metrics, as_json, measure
from hepnn.jobs.outcome import Outcome
from hepnn.jobs.reporting import write_report
from hepnn.workflow.learning import Model
from hepnn.workflow.loading import WorkflowLike, load_workflow, save_workflow
from hepnn.workflow.schema import Workflow
from hepnn.writers.ntuples import TREE, file_names, write_tree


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
    progress: Progress = SILENT,
) -> Run:
    """Train a workflow (a path, a dict or a Workflow) into `output`, by default runs/<its stem>."""
    settings = load_workflow(workflow, overrides)
    folder = Path(output or Path("runs", Path(settings.file or "workflow").stem))
    timing: dict[str, float] = {}
    with settings.located():
        refuse_loss(folder, filter(None, [settings.file]), overwrite)
        with _timed(timing, "checking"):
            found = survey_for_training(settings, progress)
        with run_folder(folder, input_paths(settings, found), overwrite) as partial:
            with _timed(timing, "reading"):
                dataset = read_dataset(settings, found, progress)
                splits = split(dataset)
            with _timed(timing, "training"):
                trained, predictor = fit(dataset, splits, progress)
            progress.start("Evaluating and writing", None)
            with _timed(timing, "evaluation"):
                scores = predictor.scores(dataset.packed.inputs, splits.fold)
                outcome = Outcome(dataset, splits, trained, predictor, scores)
                metrics = measure(outcome)
                metrics = as_json({"warnings": findings(outcome, metrics)} | metrics)
            with _timed(timing, "writing"):
                predictor.model.save(partial / "model")
                save_workflow(_resolved(settings, outcome), partial / "workflow.yaml")
                _write_ntuples(outcome, partial / "ntuples")
            with _timed(timing, "report"):
                write_report(outcome, metrics, folder.resolve().name, partial)
            metrics["timing"] = timing | {"total": sum(timing.values())}
            metrics["versions"] = {
                "hepnn": __version__,
                "torch": str(torch.__version__),
                "numpy": np.__version__,
            }
            metrics["threads"] = torch.get_num_threads()
            (partial / "metrics.json").write_text(json.dumps(metrics, indent=1), encoding="utf-8")
    return Run(folder, metrics, predictor)


@contextmanager
def _timed(timing: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timing[name] = time.perf_counter() - start


def _resolved(workflow: Workflow, outcome: Outcome) -> Workflow:
    resolved = {
        "task": "classify" if outcome.labels else "regress",
        "model": Model.model_validate(outcome.trained.model),
        "train": outcome.trained.settings,
        "split": workflow.split.model_copy(
            update={"event_id": list(outcome.dataset.identity.ids) or None}
            | (
                {"folds": count}
                if (count := outcome.splits.folds.count) > 1
                else {"test": workflow.split.test or 0}
            )
        ),
    }
    return workflow.model_copy(update=resolved)


def _write_ntuples(outcome: Outcome, folder: Path) -> None:
    predictor, start = outcome.predictor, 0
    files = iter(outcome.dataset.files)
    for sample in outcome.dataset.survey.samples:
        trained_on = outcome.dataset.workflow.samples[sample.name].use == "train"
        for name in file_names(sample.sources):
            file = next(files)
            rows = file.rows
            scores = outcome.scores[start : (start := start + len(rows.entry))]
            fold = outcome.splits.folds.of(rows.per_event["key"], trained_on)
            columns = predictor.columns(rows, scores, fold) | {
                "weight": Numbers(rows.per_event["weight"])
            }
            write_tree(
                folder / sample.name / name,
                TREE,
                str(file.source),
                [columns | predictor.kept(rows)],
            )
