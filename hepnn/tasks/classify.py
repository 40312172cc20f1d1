"""`task: classify`: tells two or more classes apart."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError, at, suggestion
from hepnn.core.inputs import Inputs
from hepnn.core.names import branch_names
from hepnn.datasets.labelling import named_background, named_signal
from hepnn.evaluation import confusion_matrix, kolmogorov_smirnov, mean_auc
from hepnn.evaluation.estimate import Estimate
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.tasks.base import Figures
from hepnn.tasks.outputs import Outputs
from hepnn.tasks.results import OneVsRest, Results
from hepnn.tasks.search.base import Search
from hepnn.tasks.search.curves import curve_metrics
from hepnn.tasks.search.fold_correlation import widen_errors
from hepnn.tasks.search.leaks import leak_checks
from hepnn.tasks.search.tables import search_headline
from hepnn.training.objective import Objective


class ClassOutputs(Outputs):
    """The first class's probability or, of more than two classes, each one's and the likeliest."""

    regression = False

    @property
    def names(self) -> list[str]:
        return self.columns + ["predicted_class"] * (len(self.network) > 1)

    def compute(self, score: Callable[[Inputs], Array], inputs: Inputs) -> dict[str, Array]:
        outputs = super().compute(score, inputs)
        if len(self.network) > 1:
            likeliest = np.argmax([outputs[name] for name in self.network], axis=0)
            outputs["predicted_class"] = likeliest.astype(np.float32)
        return outputs


class Classify(Search):
    """Tells two or more classes apart, by their cross entropy."""

    name, metric_name, tolerance = "classify", "auc", 0.01

    @cached_property
    def _listed(self) -> list[str]:
        """The classes in the workflow's order."""
        trained = [self.label(n) for n, s in self.workflow.samples.items() if s.use == "train"]
        return list(dict.fromkeys(self.workflow.classes or trained))

    @cached_property
    def labels(self) -> list[str]:
        """Of two, the first is the one that `score` stands for."""
        first = self.signals or [name for name in self._listed if not named_background(name)][:1]
        return list(dict.fromkeys([*first, *self._listed]))

    @cached_property
    def signals(self) -> list[str]:
        """As `signal` says, or else as the names do."""
        if self.workflow.signal:
            return list(dict.fromkeys(self.workflow.signal))
        others = [name for name in self._listed if not named_background(name)]
        named = [name for name in self._listed if named_signal(name)]
        hypotheses = {self.label(n) for n, s in self.workflow.samples.items() if s.parameters}
        for found in (
            [name for name in others if name in hypotheses],
            sorted(named, key=lambda name: name.lower() != "signal"),
            [name for name in others if name.lower() == "signal"],
            others if len(others) == 1 else [],
        ):
            if 0 < len(found) < len(self._listed):
                return found
        return []

    def validate(self) -> None:
        if self.workflow.targets:
            raise WorkflowError(
                "'regress' needs targets, and the other tasks take none", key=("task",)
            )
        with at("signal"):
            for name in (signal := self.workflow.signal):
                if name not in self._listed:
                    raise WorkflowError(f"'{name}' isn't a class. {suggestion(name, self._listed)}")
                if name.lower() == "background":
                    raise WorkflowError("the background can't be the signal; rename the class")
            if signal and set(signal) == set(self._listed):
                raise WorkflowError("some class has to be the background")
        super().validate()

    def objective(self, targets: Sequence[str]) -> Objective:
        if len(self.labels) < 2:
            raise WorkflowError(
                f"there is only the class '{self.labels[0]}'. Add a sample with another label, "
                "'classes' to split a file, or 'targets' to regress",
                key=("samples",),
            )
        return classification(len(self.labels))

    @classmethod
    def outputs(
        cls, labels: list[str], targets: list[str], points: list[dict[str, float]], bagged: bool
    ) -> Outputs:
        each = [f"score_{name}" for name in branch_names(labels).values()]
        return ClassOutputs(each if len(labels) > 2 else ["score"], bagged)

    def predicted_class(self, outputs: Mapping[str, Array]) -> Array | int:
        many = len(self.labels) > 2
        return (outputs["predicted_class"] if many else outputs["score"] < 0.5).astype(int)

    def curves(self, results: Results) -> dict[str, OneVsRest]:
        """Each class that has a score, against the rest."""
        tested = {name: results.tallies.tested(name) for name in results.outputs.evaluated}
        return {
            self.labels[k]: OneVsRest(entries, entries.label == k, name)
            for k, (name, entries) in enumerate(tested.items())
        }

    def metric(self, results: Results, rows: Array, scores: Array) -> Metrics:
        if not results.measurable(rows):
            return {}
        weights, events = results.class_scaled(rows), results.dataset.events_of(rows)
        return mean_auc(results.table.label[rows], scores, weights, events).named("auc")

    def tallied_metrics(self, results: Results) -> Metrics:
        metrics = with_mean_auc(curve_metrics(results), results)
        if len(results.curves) > 1 and results.dataset.complete:
            metrics |= self.metric(
                results, results.splits.test, results.scores[results.splits.test]
            )
        each = next(iter(results.curves.values())).entries
        matrix = np.array(
            confusion_matrix(each.label, each.predicted, len(self.labels), *each.weighting)
        )
        values, errors = matrix.transpose(2, 0, 1).tolist()
        return metrics | {"confusion": values, "confusion_error": errors}

    def test_metrics(self, results: Results) -> Metrics:
        metrics = super().test_metrics(results)
        if metrics["events"] and results.splits.folds.count > 1:
            widen_errors(metrics, results)
        return metrics

    def add_metrics(self, results: Results, metrics: Metrics) -> None:
        """Compares each class's scores on training and on test events."""
        super().add_metrics(results, metrics)
        if not all(metrics["overtraining"].values()):
            return
        table, tests = results.table, {}
        for k, name in enumerate(self.labels):
            scores, weights, events = [], [], []
            for rows, matrix in results.first_network.values():
                own = table.label[rows] == k
                scores.append(matrix[own, min(k, matrix.shape[1] - 1)])
                weights.append(table.weight[rows[own]])
                events.append(results.dataset.events_of(rows[own]))
            gap, p_value = kolmogorov_smirnov(*scores, *weights, *events)
            tests[name] = {"distance": gap, "p_value": p_value}
        metrics["overtraining"]["kolmogorov_smirnov"] = tests

    def checks(self, results: Results, metrics: Metrics) -> Iterator[Check]:
        yield from super().checks(results, metrics)
        yield from _overtraining(metrics) if metrics["test"]["events"] else ()
        yield from leak_checks(results)

    def result_figures(self, results: Results, metrics: Metrics) -> Figures:
        from hepnn import plots
        from hepnn.tasks.search import figures

        test, first = metrics["test"], next(iter(results.curves), self.labels[0])
        axis = "Score" if len(results.tallies.all) == 1 else f"Score of {first}"
        yield from figures.roc_figure(results, metrics)
        yield from figures.yields_figure(results, axis)
        if "confusion" in test:
            cells = np.array([test["confusion"], test["confusion_error"]], float).transpose(1, 2, 0)
            matrix = [[Estimate(*cell) for cell in row] for row in cells]
            caption = "The share of each true class, by its highest score."
            yield "confusion", caption, plots.confusion(matrix, self.labels)
        yield from figures.boundary_figure(results, axis)

    def training_figures(self, results: Results) -> Figures:
        from hepnn.tasks.search import figures

        return figures.overtraining_figure(results)

    @classmethod
    def headline(cls, metrics: Metrics) -> list[tuple[str, str]]:
        return search_headline(metrics, len(metrics["test"].get("classes", ())) > 1)


def classification(classes: int) -> Objective:
    from hepnn.training.losses import CrossEntropy

    outputs = classes if classes > 2 else 1
    return Objective(CrossEntropy, outputs, regression=False, loss_name="cross_entropy")


def with_mean_auc(metrics: Metrics, results: Results) -> Metrics:
    """The mean of the errors is that of fully correlated areas, which is the most it can be."""
    areas = [each.roc.auc for each in results.curves.values()]
    return metrics | Estimate(*map(float, np.mean(areas, axis=0))).named("auc")


def _overtraining(metrics: Metrics) -> list[Check]:
    seen, unseen = (estimate(metrics["overtraining"][name], "auc") for name in ("train", "test"))
    if np.isnan(seen.value - unseen.value):
        return [Check("Overtraining", "skipped", "The first fold lacks a class.")]
    areas = f"AUC {seen} on its training events and {unseen} on others."
    wide = seen.value - unseen.value > max(0.05, 3 * np.hypot(seen.error, unseen.error))
    problem = f"The network is overtrained: {areas} More events would improve the results."
    return verdict("Overtraining", [problem] * bool(wide), f"The first network has {areas}")
