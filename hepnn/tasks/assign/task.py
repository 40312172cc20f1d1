"""The task itself: its workflow, its loss and its metrics."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.core.parents import NONE, SHARED, Assignment
from hepnn.core.tables import ReportTable
from hepnn.datasets.dataset import Dataset
from hepnn.evaluation.assignment import efficiencies, right_parents, share, whole_parents
from hepnn.evaluation.estimate import weighted_mean
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.tasks.assign.outputs import FoundParents
from hepnn.tasks.base import Figures, Task, mean_with_pulls
from hepnn.tasks.outputs import Outputs
from hepnn.tasks.results import Results
from hepnn.training.objective import Objective
from hepnn.workflow.schema import Workflow

if TYPE_CHECKING:
    from hepnn.tasks.assign.comparison import Comparison

BASE = 8  # a tally holds one number, so the right and the whole parents are its two digits
ALL = "all parents"
MISCALIBRATED = 0.03
METHODS = {"network": "Network", "chi_square": "Mass χ²"}


class Assign(Task):
    """Finds the daughters of the parents that the workflow's `assign` names."""

    name, metric_name = "assign", "parent_efficiency"
    tolerance = 0.02

    @classmethod
    def implied_by(cls, workflow: Workflow) -> bool:
        return workflow.assign is not None

    @cached_property
    def assignment(self) -> Assignment:
        if self.workflow.assign is None:
            raise WorkflowError("this task needs the key 'assign'", key=("task",))
        return self.workflow.assign.assignment

    @property
    def summary(self) -> str:
        parents = ", ".join(parent.name for parent in self.assignment.parents)
        return f"Assignment of {self.assignment.source} to {parents}"

    def validate(self) -> None:
        source = self.assignment.source
        for key in ("targets", "classes", "signal", "each", "model.ensemble"):
            self.refuse(key, f"'assign' takes no '{key}'")
        for key in ("loss", "reweight", "decorrelate", "pretrain", "teacher"):
            self.refuse(f"train.{key}", f"'assign' takes no '{key}'")
        if source not in self.workflow.inputs:
            raise WorkflowError(f"'{source}' has to be among the inputs", key=("assign", "from"))
        self._require_collection(source, ("assign", "from"), set())
        super().validate()

    def _require_collection(self, name: str, key: tuple[str, ...], seen: set[str]) -> None:
        """Otherwise an index would count the particles that an expression has left."""
        if name in self.workflow.define or any(sign in name for sign in "[("):
            raise WorkflowError(
                f"the daughters' indices need a collection to count in, and '{name}' is an "
                "expression. Make it an entry of 'particles', with 'from', 'where' and 'sort'",
                key=key,
            )
        entry = None if name in seen else self.workflow.particles.get(name)
        for source in entry.source if entry and not entry.cluster else ():
            self._require_collection(source, ("particles", name, "from"), seen | {name})

    def objective(self, targets: Sequence[str]) -> Objective:
        from hepnn.training.losses import AssignmentLikelihood

        outputs = len(self.assignment.outputs)
        return Objective(
            AssignmentLikelihood, outputs, model="assigner", stretch=2, assignment=self.assignment
        )

    def objective_for(self, dataset: Dataset) -> Objective:
        truth = dataset.table.values["targets"][dataset.used_for("train")]
        whole = whole_parents(self.assignment, truth)
        for kind in (kind for kind in self.assignment.kinds if not whole[:, kind].any()):
            raise WorkflowError(
                f"no training event has all of its daughters in '{self.assignment.source}'. "
                "Check their truth, and the list's cuts",
                key=("assign", "parents", self.assignment.parents[kind[0]].name),
            )
        for parent, own in zip(self.assignment.parents, self.assignment.columns, strict=True):
            for k in np.flatnonzero((truth[:, own] == NONE).all(0)):
                raise WorkflowError(
                    f"{self.assignment.daughters[own][k]} is in '{self.assignment.source}' in no "
                    "training event. Check its truth",
                    key=("assign", "parents", parent.name),
                )
        return super().objective_for(dataset)

    def saved_names(self, targets: Sequence[str], outputs: int) -> tuple[list[str], list[str]]:
        return [], self.assignment.outputs

    @classmethod
    def outputs(
        cls, labels: list[str], targets: list[str], points: list[dict[str, float]], bagged: bool
    ) -> Outputs:
        return FoundParents(targets)

    def _judged(self, scores: Array, truth: Array) -> tuple[Array, Array]:
        """[rows, parents]: which found ones are right, and which true ones whole."""
        right = right_parents(self.assignment, scores[:, : truth.shape[1]], truth)
        return right, whole_parents(self.assignment, truth)

    def _counted(self, results: Results, rows: Array, scores: Array) -> tuple[Array, Array]:
        right, whole = self._judged(scores, results.table.values["targets"][rows])
        return right.sum(1), whole.sum(1)

    def tallied(
        self, names: Outputs, outputs: Mapping[str, Array], values: Mapping[str, Array]
    ) -> dict[str, Array]:
        if "targets" not in values:
            return {}
        found = np.stack([outputs[name] for name in self.assignment.daughters], 1)
        right, whole = self._judged(found, truth := values["targets"])
        both = np.where(np.isnan(truth[:, :1]), np.nan, right + BASE * whole).astype(np.float32)
        kinds = {self.assignment.name_of(kind): kind for kind in self.assignment.kinds}
        return {ALL: both.sum(1)} | {name: both[:, kind].sum(1) for name, kind in kinds.items()}

    def merit(
        self, results: Results, rows: Array, scores: Array, weights: Array
    ) -> tuple[float, Array]:
        right, whole = self._counted(results, rows, scores)
        return mean_with_pulls(right / np.maximum(whole, 1), weights * whole)

    @property
    def importance_name(self) -> str:
        return "Parent efficiency lost"

    def metric(self, results: Results, rows: Array, scores: Array) -> Metrics:
        weights, events = results.table.weight[rows], results.dataset.events_of(rows)
        efficiency = share(*self._counted(results, rows, scores), weights, events=events)
        return efficiency.named(self.metric_name) if np.isfinite(efficiency.value) else {}

    def tallied_metrics(self, results: Results) -> Metrics:
        every, parents = results.tallies.tested(ALL), {}
        for kind in self.assignment.kinds:
            own = results.tallies.tested(name := self.assignment.name_of(kind))
            whole, right = np.divmod(own.value, BASE)
            parents[name] = share(right, whole, *own.weighting).named("efficiency")
            parents[name] |= weighted_mean(whole / len(kind), *own.weighting).named("whole")
        whole, right = np.divmod(every.value, BASE)
        count = len(self.assignment.parents)
        return efficiencies(right, whole, count, *every.weighting) | {"parents": parents}

    def _comparison(self, results: Results) -> "Comparison":
        from hepnn.tasks.assign.comparison import Comparison

        if "comparison" not in results.derived:
            results.derived["comparison"] = Comparison(results, self.assignment)
        comparison: Comparison = results.derived["comparison"]
        return comparison

    def add_metrics(self, results: Results, metrics: Metrics) -> None:
        metrics["assignment"] = self._comparison(results).metrics()

    def checks(self, results: Results, metrics: Metrics) -> Iterator[Check]:
        truth = results.table.values["targets"][results.dataset.used_for("train")]
        shared = (truth == SHARED).any(1).mean()
        text = f"In {shared:.1%} of the events two daughters have one particle, so neither has it."
        yield from verdict("Shared daughters", [text] * bool(shared > 0.3), text)
        if not (compared := metrics.get("assignment")):
            return
        ours, theirs = (estimate(compared[name], self.metric_name) for name in METHODS)
        text = f"The network finds {ours} of the whole parents, and the mass χ² {theirs}."
        yield from verdict(
            "Against the χ²", [text] * (ours.value + 2 * ours.error < theirs.value), text
        )
        problems = []
        for own in compared["calibration"]:
            stated, right = own["probability"], estimate(own, "right")
            # A few parents that happen to be all right, or all wrong, have no scatter.
            error = max(right.error, (stated * (1 - stated) / own["parents"]) ** 0.5)
            if abs(right.value - stated) > MISCALIBRATED + 2.5 * error:
                problems.append(
                    f"Of the parents with a probability near {stated:.2f}, {right} are right."
                )
        passed = f"The probabilities are right to {MISCALIBRATED}, within the errors."
        yield from verdict("Calibration", problems[:2], passed)

    def result_figures(self, results: Results, metrics: Metrics) -> Figures:
        from hepnn.tasks.assign.figures import figures

        return figures(self._comparison(results), metrics["assignment"], METHODS)

    @classmethod
    def headline(cls, metrics: Metrics) -> list[tuple[str, str]]:
        test, baseline = metrics["test"], metrics["assignment"]["chi_square"]
        return [
            ("Parent efficiency", str(estimate(test, "parent_efficiency"))),
            ("Event efficiency", str(estimate(test, "event_efficiency"))),
            ("Parent efficiency of a mass χ²", str(estimate(baseline, "parent_efficiency"))),
        ]

    @classmethod
    def tables(cls, metrics: Metrics) -> list[ReportTable]:
        def cells(own: Metrics, *keys: str) -> list[str]:
            return [str(estimate(own, key)) for key in keys]

        compared, parents = metrics["assignment"], metrics["test"]["parents"]
        return [
            ReportTable(
                "Parents",
                ["Parent", "Whole", "Efficiency"],
                [[name, *cells(own, "whole", "efficiency")] for name, own in parents.items()],
                "A parent is whole if all its daughters are in the list. The efficiency is the "
                "share of those that get exactly their daughters.",
            ),
            ReportTable(
                "Against a mass χ²",
                ["Method", "Parent efficiency", "Event efficiency"],
                [
                    [label, *cells(compared[name], "parent_efficiency", "event_efficiency")]
                    for name, label in METHODS.items()
                ],
                f"On the same {compared['events']:,} test events. The χ² takes its masses, "
                "widths and tag rates from the training events.",
            ),
            ReportTable(
                "Cuts on a parent's probability",
                ["At least", "Efficiency", "Purity"],
                [
                    [f"{own['cut']:g}", *cells(own, "efficiency", "purity")]
                    for own in compared["working_points"]
                ],
                "The purity is the share of the found parents that are right.",
            ),
        ]
