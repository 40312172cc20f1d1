"""The workflows that a scan stands for."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import product, takewhile
from typing import Any

from hepnn.core.errors import HepnnError, WorkflowError
from hepnn.inference.predictor import load
from hepnn.tasks.base import Task
from hepnn.tasks.catalogue import task_name, task_of
from hepnn.tasks.setup import TrainingSetup
from hepnn.workflow.loading import changed
from hepnn.workflow.scan import Changes, Scan
from hepnn.workflow.schema import Selection, Workflow

HELD_OUT = 0.2
SIZES = {"hidden", "nodes", "depth", "members", "particle_hidden", "filters", "latent", "trees"}
_TRUTH = {
    *("samples", "luminosity", "corrections", "select", "each", "split"),
    *("targets", "assign", "classes", "signal"),
}


@dataclass
class Point:
    axes: dict[str, str]
    """The name of its value on each axis."""
    workflow: Workflow
    changes: Changes
    events: int = 0
    """Once they are read: a digest of the selected rows, with their truth and weights."""

    @cached_property
    def setup(self) -> TrainingSetup:
        with self.located():
            return TrainingSetup(self.workflow, load)

    @property
    def name(self) -> str:
        return ", ".join(self.axes.values()) or "the workflow"

    @contextmanager
    def located(self) -> Iterator[None]:
        """Say which point a refusal concerns."""
        try:
            with self.workflow.located():
                yield
        except HepnnError as error:
            error.message += f" (at the scan's point '{self.name}')"
            raise

    def _text(self, keys: Any) -> str:
        arrays = [id(sample.arrays) for sample in self.workflow.samples.values()]
        return f"{task_name(self.workflow)} {arrays} {self.workflow.model_dump_json(include=keys)}"

    @property
    def reading(self) -> str:
        """Equal for points that can share one read of the events."""
        whole = dict.fromkeys({*Selection.model_fields, *_TRUTH, "spectators"}, True)
        expressions = [*self.workflow.train.reweight, "|", *self.workflow.train.decorrelate]
        extended = {
            "teacher": {"run"},
            "start_from": True,
            "pretrain": {"samples"},
            "extensions": True,
        }
        return f"{self._text(whole | {'train': extended})} {expressions}"

    @property
    def samples(self) -> str:
        """Equal for points that can share their folds."""
        return self._text({"samples", "split"})

    @property
    def question(self) -> str:
        """Equal for points whose losses can be compared."""
        losses = {"loss", "negative_weights", "reweight", "decorrelate"}
        keys = _TRUTH | ({"inputs"} if self.setup.task.self_supervised else set())
        own = {"train": losses, "model": {"features"} if "inputs" in keys else set()}
        return f"{self._text(dict.fromkeys(keys, True) | own)} {self.events}"

    @property
    def family(self) -> str:
        """Equal for points that differ only in size."""
        return self.workflow.model_dump_json(exclude={"model": SIZES})


def points_of(workflow: Workflow) -> list[Point]:
    scan = workflow.scan or Scan()
    axes: list[list[tuple[str, str, Changes]]] = []
    if scan.variants:
        axes.append([("variant", name, own or {}) for name, own in scan.variants.items()])
    for key, values in scan.grid.items():
        named = (
            values.items() if isinstance(values, dict) else ((_spelled(key, v), v) for v in values)
        )
        axes.append([(key, str(name), {key: value}) for name, value in named])
    points: dict[str, Point] = {}
    for combination in product(*axes):
        changes = {key: value for _, _, own in combination for key, value in own.items()}
        point = Point({axis: name for axis, name, _ in combination}, workflow, changes)
        with point.located():
            if {key.split(".")[0] for key in changes} & {"scan", "preset", "presets"}:
                raise WorkflowError("a scan can't change 'scan' or 'presets'")
            point.workflow = changed(
                workflow, changes | {"scan": None, "variations": None}, ("scan",)
            )
            _settle_split(task_of(point.workflow))
        if points.setdefault(point.name, point) is not point:
            raise WorkflowError(f"the point '{point.name}' comes twice", key=("scan",))
    return list(points.values())


def _settle_split(task: Task) -> None:
    """One network for each trial, unless the workflow asks for folds."""
    workflow, split = task.workflow, task.workflow.split
    if not split.validation:
        message = "a scan chooses on validation events, so it needs some"
        raise WorkflowError(message, key=("split", "validation"))
    given = task.has_test_samples or workflow.train.teacher or workflow.train.earlier_run
    if split.folds is None and split.test is None and not given:
        workflow.split = split.model_copy(update={"test": HELD_OUT})


def _spelled(key: str, value: Any) -> str:
    if isinstance(value, list) and value and all(isinstance(item, int) for item in value):
        return "-".join(map(str, value))
    if isinstance(value, str):
        return value
    return f"{key.rpartition('.')[2]} {json.dumps(value, default=str)}"


def family_name(members: list[Point]) -> str:
    """What the names of a family's points have in common."""
    parts = []
    for axis in members[0].axes:
        names = [point.axes[axis] for point in members]
        if len(set(names)) == 1 and axis.removeprefix("model.") not in SIZES:
            parts.append(names[0])
        elif axis == "variant":
            words = zip(*(name.replace(",", " ").split() for name in names), strict=False)
            common = [same[0] for same in takewhile(lambda each: len(set(each)) == 1, words)]
            parts.append(" ".join(common) or " or ".join(names))
    return ", ".join(filter(None, parts)) or "all sizes"
