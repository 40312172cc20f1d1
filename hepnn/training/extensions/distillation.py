"""Distillation (Hinton, Vinyals and Dean, arXiv:1503.02531): a network learns a finished run's
outputs as well as the truth."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError, at
from hepnn.core.tables import ReportTable
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.labelling import Labelling
from hepnn.datasets.preflight import FIRST_EVENTS, Preflight
from hepnn.evaluation.metrics import Metrics, estimate, metric_label
from hepnn.events.branches import adapted
from hepnn.events.packing import quantities
from hepnn.events.rows import Rows
from hepnn.events.table import Table
from hepnn.models.scorer import FoldNetworks
from hepnn.readers.formats import open_reader
from hepnn.training.extensions.base import HeldOut
from hepnn.training.extensions.earlier_run import BuildsOnRun, EarlierRun
from hepnn.training.learner import Learner, Targets
from hepnn.training.seen_events import load_events, names_of
from hepnn.workflow.learning import Teacher


class Distillation(BuildsOnRun):
    name, role = "distillation", "the teacher"

    def __init__(
        self, key: str, task: Labelling, settings: Teacher, load: Callable[[str], EarlierRun]
    ) -> None:
        super().__init__(key, task, settings, load)
        teacher = load(settings.run)
        if (
            set(labels := teacher.description.labels) != set(task.labels)
            or teacher.description.points
        ):
            raise WorkflowError(
                f"the teacher's classes must match, with no parameters; it has {labels}"
            )
        self.open(teacher)

    def prepare(self, preflight: Preflight, targets: Sequence[str]) -> None:
        if list(targets) != (theirs := self.earlier.description.targets):
            raise WorkflowError(f"the teacher's targets are {theirs}; these have to match")
        super().prepare(preflight, targets)
        for sample in preflight.samples:
            if self.task.workflow.samples[sample.name].use in ("train", "test"):
                sample.computed = [_TeacherOutputs(self.earlier, self.task.labels)]

    def earlier_inputs(self, dataset: Dataset) -> dict[str, Array]:
        matrix = dataset.table.values["teacher_inputs"]
        return dict(zip(_noted_inputs(self.earlier), matrix.T, strict=True))

    def targets(self, learner: Learner, table: Table) -> Targets:
        taught = np.ascontiguousarray(table.values["teacher"][:, learner.events.fold])
        as_tensor = learner.loss.as_outputs if learner.scorer.regression else torch.from_numpy
        return {"teacher": as_tensor(taught)}

    def loss(self, learner: Learner, loss: Tensor, outputs: Tensor, targets: Targets) -> Tensor:
        temperature = None if learner.scorer.regression else self.settings.temperature
        distance = distance_from_teacher(outputs, targets["teacher"], temperature)
        truth: float = self.settings.truth
        return truth * loss + (1 - truth) * (distance * targets["weight"].abs()).mean()

    def metrics(self, held_out: HeldOut) -> Metrics:
        """Teacher and student on the same test events."""
        dataset, test = held_out.dataset, held_out.splits.test
        taught = dataset.table.values["teacher"][test, held_out.splits.fold[test]]
        known = ~np.isnan(taught[:, 0])
        sample = next(file.sample for file, _ in dataset.filled if file.sample.computed)
        chunk = next(open_reader(sample.sources[0]).chunks(FIRST_EVENTS))
        theirs = self.earlier.rows(adapted(chunk, sample.plan.rename, sample.plan.defaults))
        sides = {
            "teacher": (self.earlier.networks, theirs, taught),
            "student": (held_out.networks, sample.plan.rows(chunk), held_out.scores[test]),
        }
        return {
            name: (held_out.metric(test[known], scores[known]) if known.any() else {})
            | _cost(networks, rows)
            for name, (networks, rows, scores) in sides.items()
        }

    @classmethod
    def tables(cls, own: Metrics, metric: str) -> list[ReportTable]:
        rows = [
            [name.title(), str(estimate(side, metric)), f"{side['parameters']:,}"]
            + [f"{side[t] * 1e6:,.2f} µs" if t in side else "–" for t in _TIMES]
            for name, side in own.items()
        ]
        header = [
            "Network",
            f"Test {metric_label(metric)}",
            "Parameters",
            "One event",
            "Per event of 1,000",
        ]
        note = "On the same events. The times are of one network in torch, on this machine."
        return [ReportTable("Distillation", header, rows, note)]


def _noted_inputs(teacher: EarlierRun) -> list[str]:
    """Those by which its events are recognised. The student's own may be others."""
    names = {name for key in load_events(teacher.folder) or () for name in names_of(key)}
    return sorted(names & teacher.description.ranges.keys())


class _TeacherOutputs:
    """For a chunk's rows, `teacher` as [rows, folds, outputs] and some `teacher_inputs`. Both are
    NaN where the teacher's own cuts drop a row."""

    def __init__(self, teacher: EarlierRun, labels: list[str]) -> None:
        self.teacher, self.inputs = teacher, _noted_inputs(teacher)
        self.order = [teacher.description.labels.index(label) for label in labels]
        """Where the teacher has each of the student's classes."""

    def __repr__(self) -> str:
        return f"Teacher({self.teacher.digest}, {self.order}, {self.inputs})"

    def __call__(self, chunk: Chunk, rows: Rows) -> dict[str, Array]:
        with at("train", "teacher"):
            own, networks = self.teacher.rows(chunk), self.teacher.networks
        width = networks[0].scorers[0].outputs
        taught = np.full((len(rows), len(networks), width), np.nan, np.float32)
        _, ours, theirs = np.intersect1d(rows.numbers, own.numbers, return_indices=True)
        for fold in range(len(networks) if len(ours) else 0):
            taught[ours, fold] = networks.scores_by(fold, own.inputs, theirs)[:, :width]
        taught = 1 - taught if self.order == [1, 0] else taught
        inputs = np.full((len(rows), len(self.inputs)), np.nan)
        columns = quantities(own.layout, own.inputs, 3)
        for k, name in enumerate(self.inputs):
            inputs[ours, k] = columns[name][theirs]
        taught = taught[..., self.order] if len(self.order) > 2 else taught
        return {"teacher": taught, "teacher_inputs": inputs}


def distance_from_teacher(outputs: Tensor, taught: Tensor, temperature: float | None) -> Tensor:
    """Each row's distance from a teacher's probabilities or, with no `temperature`, its targets.
    It is 0 where the teacher gave none."""
    known = ~taught[:, 0].isnan()
    if temperature is None:
        return (outputs - taught.nan_to_num()).square().mean((0, 2)) * known
    if outputs.shape[-1] == 1:
        outputs, taught = functional.pad(outputs, (0, 1)), torch.cat([taught, 1 - taught], 1)
    soft = (taught.nan_to_num(1).clamp(min=1e-7).log() / temperature).log_softmax(-1)
    divergence = soft.exp() * (soft - (outputs / temperature).log_softmax(-1))
    return divergence.sum(-1).mean(0) * temperature**2 * known


_TIMES = {"latency": 1, "time_per_event": 1000}


def _cost(networks: FoldNetworks, rows: Rows) -> Metrics:
    """One network's size, and its best time for one event alone and per event of a batch."""
    metrics: Metrics = {"parameters": networks.parameters}
    for name, size in _TIMES.items() if len(rows) else ():
        some = np.arange(size) % len(rows)
        times: list[float] = []
        while len(times) < 3 or (sum(times) < 0.1 and len(times) < 200):
            start = time.perf_counter()
            networks.scores_by(0, rows.inputs, some)
            times.append(time.perf_counter() - start)
        metrics[name] = min(times) / size
    return metrics
