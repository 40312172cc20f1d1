"""The interface of a task.

A task's module imports torch and matplotlib only inside its methods, so that commands which need
neither, such as `hepnn features`, don't wait for them.
"""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

from hepnn.core.checks import Check
from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.core.tables import ReportTable
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.labelling import Labelling
from hepnn.evaluation.estimate import weighted_mean
from hepnn.evaluation.metrics import Metrics, estimate, metric_label
from hepnn.tasks.outputs import Outputs
from hepnn.tasks.results import OneVsRest, Results
from hepnn.training.objective import Objective
from hepnn.workflow.schema import Workflow

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = Iterator[tuple[str, str, "Figure"]]
"""Each with its file's name and its caption."""


class Task(Labelling):
    """What the networks are trained to do: their truth, loss, outputs, metrics and part of the
    report. Other code asks a task for these, and never which task it is.

    Args:
        workflow: It is refused here if it doesn't suit the task.
    """

    name: ClassVar[str]
    """Its value of `task`."""
    metric_name: ClassVar[str]
    """The key of its main metric, such as `auc`."""
    tolerance: ClassVar[float] = 0.2
    """The share by which two validation losses may differ and be as good, in a scan."""
    self_supervised: ClassVar[bool] = False
    """Whether the inputs are their own truth."""
    is_search: ClassVar[bool] = False
    """Whether the signal lies at high values of the first output, where data is then hidden."""

    def __init__(self, workflow: Workflow) -> None:
        super().__init__(workflow)
        with workflow.located():
            self.validate()

    # The workflow

    @classmethod
    def implied_by(cls, workflow: Workflow) -> bool:
        """Whether it is meant although `task` doesn't name it."""
        return False

    def validate(self) -> None:
        """Refuse a workflow that doesn't suit the task."""
        if (self.workflow.model.type or "").lower() == "autoencoder" and not self.self_supervised:
            message = "an autoencoder reconstructs, and nothing else does"
            raise WorkflowError(message, key=("model", "type"))
        if not self.workflow.targets:
            self.refuse("train.uncertainty", "only a regression's targets have a σ")
        for name, sample in self.workflow.samples.items():
            if sample.parameters:
                self.validate_parameters(name)

    def validate_parameters(self, sample: str) -> None:
        raise WorkflowError(
            "'parameters' needs signal samples with one label against one background class, and "
            "no 'classes' or 'teacher'",
            key=("samples", sample, "parameters"),
        )

    def refuse(self, key: str, message: str) -> None:
        """If the workflow sets that dotted key."""
        if attrgetter(key)(self.workflow):
            raise WorkflowError(message, key=tuple(key.split(".")))

    # The networks

    def objective(self, targets: Sequence[str]) -> Objective:
        """`targets` are the names of the truth's columns."""
        raise NotImplementedError

    def objective_for(self, dataset: Dataset) -> Objective:
        """The same once the events are read, with what their truth shows."""
        return self.objective(dataset.target_names)

    def saved_names(self, targets: Sequence[str], outputs: int) -> tuple[list[str], list[str]]:
        """The labels and the targets to save with a network of that many outputs."""
        return self.labels, list(targets)

    @classmethod
    def outputs(
        cls, labels: list[str], targets: list[str], points: list[dict[str, float]], bagged: bool
    ) -> Outputs:
        """From what is saved with a network."""
        return Outputs(targets, bagged)

    # The metrics

    def tallied(
        self, names: Outputs, outputs: Mapping[str, Array], values: Mapping[str, Array]
    ) -> dict[str, Array]:
        """What `test_metrics` needs of each row, from the rows' outputs and their own values."""
        return {name: outputs[name] for name in names.evaluated}

    def predicted_class(self, outputs: Mapping[str, Array]) -> Array | int:
        return 0

    def curves(self, results: Results) -> dict[str, OneVsRest]:
        """The ROC curves."""
        return {}

    def merit(
        self, results: Results, rows: Array, scores: Array, weights: Array
    ) -> tuple[float, Array]:
        """A number that is higher for better scores of these rows, and each row's pull on it."""
        raise NotImplementedError

    @property
    def importance_name(self) -> str:
        """What a loss of `merit` is called in a plot."""
        return "AUC lost" if self.labels else f"{metric_label(self.metric_name)} gained"

    def metric(self, results: Results, rows: Array, scores: Array) -> Metrics:
        """The main metric on some of the table's rows; empty if they don't allow it."""
        raise NotImplementedError

    def tallied_metrics(self, results: Results) -> Metrics:
        """All that the tallies give."""
        raise NotImplementedError

    def test_metrics(self, results: Results) -> Metrics:
        """`test` in metrics.json."""
        if not len(results.splits.test):
            return {"events": 0}
        metrics = {"events": results.tallies.tested_rows} | self.tallied_metrics(results)
        if not results.tallies.exact and results.dataset.events is not None:
            # Merged rows have lost their events. The table's have not, and show what that changes.
            right, wrong = (self.tallied_metrics(results.of_table_alone(x)) for x in (True, False))
            metrics = _with_errors_scaled(metrics, right, wrong)
        return metrics

    def add_metrics(self, results: Results, metrics: Metrics) -> None:
        """Add its own parts to a run's `metrics`, if there are test events."""

    def checks(self, results: Results, metrics: Metrics) -> Iterator[Check]:
        return iter(())

    def visible(self, results: Results, rows: Array) -> Array:
        """Those of the data's rows that blinding leaves."""
        return rows

    # The report

    @property
    def summary(self) -> str:
        """What the networks do, in a few words."""
        targets = ", ".join(self.workflow.targets) or "its own inputs"
        return " against ".join(self.labels) or f"Regression of {targets}"

    def result_figures(self, results: Results, metrics: Metrics) -> Figures:
        return iter(())

    def training_figures(self, results: Results) -> Figures:
        return iter(())

    @classmethod
    def headline(cls, metrics: Metrics) -> list[tuple[str, str]]:
        """The names and values that lead the report."""
        return [
            (
                f"Test {metric_label(cls.metric_name)}",
                str(estimate(metrics["test"], cls.metric_name)),
            )
        ]

    @classmethod
    def tables(cls, metrics: Metrics) -> list[ReportTable]:
        return []


def mean_with_pulls(values: Array, weights: Array) -> tuple[float, Array]:
    mean = weighted_mean(values, weights).value
    return mean, weights * (values - mean) / weights.sum()


def _with_errors_scaled(value: Any, right: Any, wrong: Any, is_error: bool = False) -> Any:
    """Each error among the metrics, times its ratio between the two others."""
    if isinstance(value, dict):
        return {
            key: _with_errors_scaled(item, right[key], wrong[key], key.endswith("_error"))
            if key in right
            and (key.endswith("_error") or not isinstance(item, list) or key == "working_points")
            else item
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            _with_errors_scaled(*each, is_error) for each in zip(value, right, wrong, strict=True)
        ]
    return value * right / wrong if is_error and wrong > 0 and right > 0 else value
