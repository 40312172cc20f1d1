"""`task: reconstruct`: an autoencoder learns the training samples, and what it reproduces badly
is anomalous."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.evaluation.estimate import weighted_mean
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.tasks.base import Figures, mean_with_pulls
from hepnn.tasks.outputs import Outputs
from hepnn.tasks.results import OneVsRest, Results
from hepnn.tasks.search.base import Search
from hepnn.tasks.search.curves import curve_metrics
from hepnn.tasks.search.tables import search_headline
from hepnn.training.objective import Objective
from hepnn.workflow.schema import Workflow

ANOMALY, NORMAL = "anomaly", "normal"
ERROR = "reconstruction_error"


class ErrorOutputs(Outputs):
    """The error, and perhaps the code."""

    @property
    def evaluated(self) -> list[str]:
        return [ERROR]


class Reconstruct(Search):
    """The samples with `use: test` are the anomalies."""

    name, metric_name, self_supervised = "reconstruct", "mse", True

    @classmethod
    def implied_by(cls, workflow: Workflow) -> bool:
        return (workflow.model.type or "").lower() == "autoencoder"

    @cached_property
    def labels(self) -> list[str]:
        tested = any(sample.use == "test" for sample in self.workflow.samples.values())
        return [ANOMALY, NORMAL] if tested else []

    @property
    def untrained_labels(self) -> list[str]:
        return self.labels[:1]

    def label(self, sample: str) -> str:
        use = self.workflow.samples[sample].use
        return {"train": NORMAL, "test": ANOMALY}.get(use) or super().label(sample)

    def validate(self) -> None:
        if self.workflow.targets:
            raise WorkflowError(
                "'regress' needs targets, and the other tasks take none", key=("task",)
            )
        if not self.implied_by(self.workflow):
            self.refuse("model.type", "an autoencoder reconstructs, and nothing else does")
        self.refuse("classes", "give the anomalies a sample with 'use: test' and a cut")
        self.refuse("signal", "only a classifier has classes to choose the signal from")
        for key in ("reweight", "loss", "teacher"):
            self.refuse(f"train.{key}", f"an autoencoder takes no '{key}'")
        super().validate()

    def objective(self, targets: Sequence[str]) -> Objective:
        from hepnn.training.losses import ReconstructionError

        return Objective(ReconstructionError, 1, model="autoencoder")

    def saved_names(self, targets: Sequence[str], outputs: int) -> tuple[list[str], list[str]]:
        return [], [ERROR, *(f"latent_{k}" for k in range(outputs - 1))]

    @classmethod
    def outputs(
        cls, labels: list[str], targets: list[str], points: list[dict[str, float]], bagged: bool
    ) -> Outputs:
        return ErrorOutputs(targets, bagged)

    def curves(self, results: Results) -> dict[str, OneVsRest]:
        """The anomalies together and, if there are several samples of them, one by one."""
        entries = results.tallies.tested(ERROR)
        curves = {name: OneVsRest(entries, entries.label == 0, ERROR) for name in self.labels[:1]}
        several = results.dataset.with_use("test").sum() > 1
        for number, name in enumerate(self.workflow.samples if several else ()):
            own = (entries.sample == number) & (entries.label == 0)
            curves[f"{name} alone"] = OneVsRest.of(entries, own, entries.label > 0, ERROR)
        return curves

    def merit(
        self, results: Results, rows: Array, scores: Array, weights: Array
    ) -> tuple[float, Array]:
        if self.labels:
            return super().merit(results, rows, scores, weights)
        return mean_with_pulls(-scores[:, 0].astype(np.float64), weights)

    def metric(self, results: Results, rows: Array, scores: Array) -> Metrics:
        """The mean error of the normal events."""
        normal = results.dataset.used_for("train")[rows]
        weights, events = (
            results.table.weight[rows[normal]],
            results.dataset.events_of(rows[normal]),
        )
        error = weighted_mean(scores[normal, 0], weights, events=events)
        return error.named("mse") if np.isfinite(error.value) else {}

    def tallied_metrics(self, results: Results) -> Metrics:
        entries = results.tallies.tested(ERROR)
        normal = entries.take(entries.label == entries.label.max())
        error: Metrics = weighted_mean(normal.value, *normal.weighting).named("mse")
        return error | (curve_metrics(results) if self.labels else {})

    def result_figures(self, results: Results, metrics: Metrics) -> Figures:
        from hepnn.tasks.search import figures

        low, high = np.quantile(np.maximum(results.tallies.first.value, 1e-9), [0.005, 0.999])
        edges, axis = np.geomspace(low, max(high, 2 * low), 31), "Reconstruction error"
        yield from figures.roc_figure(results, metrics) if self.labels else ()
        yield from figures.yields_figure(results, axis, edges)
        yield from figures.boundary_figure(results, axis) if self.labels else ()

    @classmethod
    def headline(cls, metrics: Metrics) -> list[tuple[str, str]]:
        lines = search_headline(metrics, False) if "auc" in metrics["test"] else []
        return [*lines, ("Reconstruction error", str(estimate(metrics["test"], "mse")))]
