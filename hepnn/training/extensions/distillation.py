"""A finished run as the teacher of another."""

import time
from dataclasses import replace

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError, at
from hepnn.datasets.preflight import FIRST_EVENTS, Preflight
from hepnn.events.branches import adapted
from hepnn.events.rows import Rows
from hepnn.inference.predictor import Predictor, load
from hepnn.readers.formats import open_reader
from hepnn.tasks.results import Outcome
from hepnn.tasks.search.curves import Metrics, figure
from hepnn.workflow.schema import Workflow


class Teacher:
    """Gives [rows, folds, outputs]; NaN where its own cuts drop a row."""

    def __init__(self, predictor: Predictor, labels: list[str]) -> None:
        self.predictor = predictor
        self.order = [predictor.description.labels.index(label) for label in labels]
        """Where the teacher has each of the student's classes."""

    def __repr__(self) -> str:
        return f"Teacher({self.predictor.model.digest}, {self.order})"

    def __call__(self, chunk: Chunk, rows: Rows) -> Array:
        predictor = self.predictor
        own = predictor.rows(chunk)
        shape = (len(rows.entry), len(predictor.model.scorers), predictor.width)
        taught = np.full(shape, np.nan, np.float32)
        _, ours, theirs = np.intersect1d(rows.numbers, own.numbers, return_indices=True)
        for fold in range(shape[1] if len(ours) else 0):
            taught[ours, fold] = predictor.scores_by(fold, own.packed.inputs, theirs)[:, : shape[2]]
        if self.order == [1, 0]:
            return 1 - taught
        return taught[..., self.order] if len(self.order) > 2 else taught


def load_teacher(workflow: Workflow) -> Predictor | None:
    if workflow.train.teacher is None:
        return None
    with at("train", "teacher"):
        teacher = load(workflow.train.teacher.run)
        described, settings = teacher.description, workflow.split
        if set(described.labels) != set(workflow.labels) or described.points:
            raise WorkflowError(
                f"the teacher's classes must match, with no parameters; it has {described.labels}"
            )
        if described.selection.each != workflow.each:
            raise WorkflowError("the teacher and the student need the same 'each'")
        count, ids = described.folds.count, described.identity.ids
        other_kind = settings.test is not None and count > 1
        if (
            (settings.folds or count) != count
            or other_kind
            or tuple(settings.event_id or ids) != ids
        ):
            message = "a student has its teacher's folds and event id; drop its own"
            raise WorkflowError(message, key=("split",))
    return teacher


def taught(
    found: Preflight, workflow: Workflow, teacher: Predictor, targets: tuple[str, ...]
) -> None:
    """Student k learns from teacher k, and neither has seen fold k."""
    if list(targets) != teacher.description.targets:
        message = f"the teacher's targets are {teacher.description.targets}; these have to match"
        raise WorkflowError(message, key=("train", "teacher"))
    found.folds = teacher.description.folds
    learned = {file for s in teacher.description.samples if s.trained_on for file in s.files}
    for sample in found.samples:
        tested = workflow.samples[sample.name].use == "test" and found.folds.count == 1
        if tested and learned & set(map(str, sample.sources)):
            message = "the teacher trained on these files, so they can't test its student"
            raise WorkflowError(message, key=("samples", sample.name))
        if workflow.samples[sample.name].use in ("train", "test"):
            sample.plan = replace(sample.plan, teacher=Teacher(teacher, workflow.labels))


def comparison(outcome: Outcome) -> Metrics:
    """Teacher and student on the same test events."""
    table, test = outcome.table, outcome.splits.test
    sample = next(file.sample for file, _ in outcome.dataset.filled if file.sample.plan.teacher)
    teacher = sample.plan.teacher
    assert isinstance(teacher, Teacher)
    scores = table.values["teacher"][test, outcome.splits.fold[test]]
    known = ~np.isnan(scores[:, 0])
    chunk = next(open_reader(sample.sources[0]).chunks(FIRST_EVENTS))
    chunk = adapted(chunk, sample.plan.rename, sample.plan.defaults)
    sides = {
        "teacher": (teacher.predictor, scores),
        "student": (outcome.predictor, outcome.scores[test]),
    }
    return {
        name: (figure(outcome, test[known], own[known]) if known.any() else {})
        | _cost(predictor, chunk)
        for name, (predictor, own) in sides.items()
    }


def _cost(predictor: Predictor, chunk: Chunk) -> Metrics:
    """One network's size, and its best time for one event alone and per event of a batch."""
    rows, scorer = predictor.rows(chunk), predictor.model.scorers[0]
    metrics: Metrics = {"parameters": sum(p.numel() for p in scorer.parameters())}
    for name, size in (("latency", 1), ("time_per_event", 1000)) if len(rows.entry) else ():
        some = np.arange(size) % len(rows.entry)
        times: list[float] = []
        while len(times) < 3 or (sum(times) < 0.1 and len(times) < 200):
            start = time.perf_counter()
            predictor.scores_by(0, rows.packed.inputs, some)
            times.append(time.perf_counter() - start)
        metrics[name] = min(times) / size
    return metrics
