"""`task: regress`: predicts numbers or four-vectors."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.core.tables import ReportTable
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.ranges import ALL_CHANNELS
from hepnn.evaluation import residual_summary
from hepnn.evaluation.estimate import weighted_mean
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.evaluation.regression import pull_summary, residuals_of
from hepnn.events.packing import quantities
from hepnn.expressions.parsing import parse
from hepnn.tasks.angles import angle_start
from hepnn.tasks.base import Figures, Task, mean_with_pulls
from hepnn.tasks.outputs import Outputs
from hepnn.tasks.pulls import coverage_along_sigma, coverage_checks, pull_table, pulls_and_sigmas
from hepnn.tasks.results import Results
from hepnn.training.objective import Objective
from hepnn.workflow.schema import Workflow

MOST_TARGETS = 8  # that get a figure
_MEAN_SQUARE = "mean square"
_RELATIVE = ("delta_phi", "deltaphi", "delta_r", "deltar", "mt")


class Regress(Task):
    """Predicts the workflow's `targets`."""

    name, metric_name = "regress", "mse"

    @classmethod
    def implied_by(cls, workflow: Workflow) -> bool:
        return bool(workflow.targets)

    def validate(self) -> None:
        if not self.workflow.targets:
            message = f"'{self.name}' needs targets, and the other tasks take none"
            raise WorkflowError(message, key=("task",))
        self.refuse("signal", "only a classifier has classes to choose the signal from")
        super().validate()

    def objective(self, targets: Sequence[str]) -> Objective:
        from hepnn.training.losses import Distance

        given = self.workflow.targets
        words = (
            w for text in given.values() for w in _words(parse(text).tree, self.workflow, set())
        )
        azimuthal = any(word.lower().rpartition("_")[2] in ("px", "py", "phi") for word in words)
        return Objective(
            Distance,
            len(targets),
            loss_name="mse",
            model="dnn" if azimuthal else None,  # the default for particles is blind to azimuth
            vectors=tuple(k for k, n in enumerate(targets) if n not in given and n.endswith("_px")),
            stretch=math.inf,  # precision keeps growing with the steps
        )

    def objective_for(self, dataset: Dataset) -> Objective:
        from hepnn.training.losses import Distance

        objective, table, workflow = super().objective_for(dataset), dataset.table, self.workflow
        if objective.loss is not Distance:  # a quantile of a cosine, say, isn't one of the angle
            return objective
        rows = np.flatnonzero(dataset.used_for("train"))
        rows = rows[np.unique(table.key[rows], return_index=True)[1]]
        inputs = quantities(dataset.layout, table.inputs, ALL_CHANNELS).values()
        starts = [
            angle_start(values, inputs, rows, workflow.targets.get(name), workflow.define)
            for name, values in zip(dataset.target_names, table.values["targets"].T, strict=True)
        ]
        return objective.with_angles(starts)

    def tallied(
        self, names: Outputs, outputs: Mapping[str, Array], values: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Each target's residual and pull, and the residuals' mean square."""
        if "targets" not in values:
            return {}
        predicted = np.stack([outputs[name] for name in names.evaluated], 1)
        residuals = residuals_of(values["targets"], predicted, names.angles)
        tallied = dict(zip(names.evaluated, residuals.T, strict=True))
        for name in (
            name for name in names.evaluated if names.sigmas and f"{name}_sigma" in outputs
        ):
            tallied[f"{name} pull"] = tallied[name] / outputs[f"{name}_sigma"]
        return tallied | {_MEAN_SQUARE: np.square(residuals).mean(1)}

    def _squares(self, results: Results, rows: Array, scores: Array) -> Array:
        truths = results.table.values["targets"][rows]
        return np.asarray(np.square(residuals_of(truths, scores, results.outputs.angles)).mean(1))

    def merit(
        self, results: Results, rows: Array, scores: Array, weights: Array
    ) -> tuple[float, Array]:
        return mean_with_pulls(-self._squares(results, rows, scores), weights)

    def metric(self, results: Results, rows: Array, scores: Array) -> Metrics:
        if not results.measurable(rows):
            return {}
        squares, events = self._squares(results, rows, scores), results.dataset.events_of(rows)
        return weighted_mean(squares, results.class_scaled(rows), events=events).named("mse")

    def tallied_metrics(self, results: Results) -> Metrics:
        targets = {}
        for name in results.outputs.evaluated:
            residual = results.tallies.tested(name)
            summary = residual_summary(0, residual.value, *residual.weighting)
            if f"{name} pull" in results.tallies.all:
                pull = results.tallies.tested(f"{name} pull")
                summary |= pull_summary(pull.value, *pull.weighting)
            targets[name] = {
                k: v for key, each in summary.items() for k, v in each.named(key).items()
            }
        square = results.tallies.tested(_MEAN_SQUARE)
        return weighted_mean(square.value, *square.weighting).named("mse") | {"targets": targets}

    def add_metrics(self, results: Results, metrics: Metrics) -> None:
        if results.outputs.sigmas:
            metrics["coverage"] = coverage_along_sigma(results)

    def checks(self, results: Results, metrics: Metrics) -> Iterator[Check]:
        rows, problems = results.splits.test, []
        truths, weights = results.table.values["targets"][rows], results.splits.test_weight[rows]
        means = np.array([weighted_mean(truth, weights).value for truth in truths.T])
        for k, _ in results.outputs.angles:
            means[k] = np.angle(weights @ np.exp(1j * truths[:, k]))
        deviations = residuals_of(truths, means, results.outputs.angles).T
        for deviation, (name, own) in zip(
            deviations, metrics["test"].get("targets", {}).items(), strict=False
        ):
            if own["mse"] > 0.95 * weighted_mean(deviation**2, weights).value:
                problems.append(f"The prediction of {name} is no better than its mean.")
        passed = "Each target is predicted better than by its mean."
        yield from verdict("Prediction", problems, passed) if len(rows) else ()
        yield from coverage_checks(metrics) if "coverage" in metrics else ()

    def result_figures(self, results: Results, metrics: Metrics) -> Figures:
        from hepnn import plots

        rows = results.splits.test
        truths, weights = results.table.values["targets"][rows], results.splits.test_weight[rows]
        for k, name in enumerate(results.dataset.target_names[:MOST_TARGETS]):
            events, periodic = results.dataset.events_of(rows), k in dict(results.outputs.angles)
            figure = plots.residuals(
                truths[:, k], results.scores[rows, k], weights, name, events, periodic
            )
            yield f"residuals_{name}", f"{name} on test events, in its own units.", figure
            if results.outputs.sigmas:
                bins = [
                    (own["sigma"], *estimate(own, "coverage")) for own in metrics["coverage"][name]
                ]
                pulls = pulls_and_sigmas(results, k)[0]
                caption = f"The pulls of {name}, and how often ±σ holds its true value."
                yield (
                    f"pulls_{name}",
                    caption,
                    plots.pulls(pulls, weights, np.array(bins), name, events),
                )

    @classmethod
    def headline(cls, metrics: Metrics) -> list[tuple[str, str]]:
        targets = list(metrics["test"]["targets"].items())
        keys = ["resolution", "bias"] if len(targets) == 1 else ["resolution"]
        keys += ["coverage"] * ("coverage" in metrics and len(targets) <= 2)
        return [(f"{name} {key}", str(estimate(m, key))) for name, m in targets[:4] for key in keys]

    @classmethod
    def tables(cls, metrics: Metrics) -> list[ReportTable]:
        keys, targets = ("bias", "resolution", "mse"), metrics["test"]["targets"]
        rows = [[name, *(str(estimate(m, key)) for key in keys)] for name, m in targets.items()]
        note = "The mean, the standard deviation and the mean square of predicted − true."
        tables = [ReportTable("Residuals", ["Target", "Bias", "Resolution", "MSE"], rows, note)]
        return [*tables, pull_table(targets)] if "coverage" in metrics else tables


def _words(node: ast.AST, workflow: Workflow, seen: set[str]) -> Iterator[str]:
    """The branches and fields that an expression rests on, outside differences of angles."""
    match node:
        case (
            ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) | ast.Attribute(attr=name)
        ) if name.lower() in _RELATIVE:
            return
        case ast.Name(id=name) if name in workflow.define and name not in seen:
            seen.add(name)
            yield from _words(parse(workflow.define[name]).tree, workflow, seen)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            yield name
    for child in ast.iter_child_nodes(node):
        yield from _words(child, workflow, seen)
