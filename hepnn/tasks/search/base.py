"""What the tasks that rank a signal above a background have in common."""

from collections.abc import Iterator

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.core.tables import ReportTable
from hepnn.datasets.labelling import named_background
from hepnn.datasets.yields import lacking_yields
from hepnn.evaluation.classification import auc_with_influence
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.tasks.base import Task
from hepnn.tasks.results import Results
from hepnn.tasks.search.blinding import blind_from, blinding_check
from hepnn.tasks.search.sculpting import sculpting, sculpting_check
from hepnn.tasks.search.tables import search_tables


class Search(Task):
    """Its first output is higher for the signal, and blinds the data. Without any signal sample,
    it has no classes and no curves."""

    is_search = True

    def merit(
        self, results: Results, rows: Array, scores: Array, weights: Array
    ) -> tuple[float, Array]:
        return auc_with_influence(results.table.label[rows], scores, weights)

    def add_metrics(self, results: Results, metrics: Metrics) -> None:
        if results.dataset.with_use("data").any() and np.isfinite(lowest := blind_from(results)):
            metrics["blinded_from"] = {next(iter(results.tallies.all)): lowest}
            metrics["blinded_for"] = self.workflow.fitted_signals
        if self.labels and self.workflow.all_spectators:
            metrics["sculpting"] = sculpting(results)

    def checks(self, results: Results, metrics: Metrics) -> Iterator[Check]:
        if self.labels and metrics["test"]["events"]:
            area = estimate(metrics["test"], "auc")
            problems = [f"The AUC, {area}, shows no separation."] * bool(
                area.value <= 0.5 + 3 * area.error
            )
            yield from verdict("Separation", problems, f"The AUC, {area}, is above 0.5.")
            yield from (sculpting_check(*each) for each in metrics.get("sculpting", {}).items())
            if "sculpting" not in metrics:
                yield Check(
                    "Sculpting", "skipped", "There are no spectators, such as a mass, to test."
                )
        if self.labels and (lacking := lacking_yields(results.dataset)):
            text = f"There is no significance, because {lacking.reason}."
            text += " report.yields can give the yields."
            yield Check("Yields", "failed" if lacking.mistake else "skipped", text)
        elif self.labels:
            yield from verdict("Yields", _left_out(results), "The weights are numbers of events.")
        if results.dataset.with_use("data").any():
            yield blinding_check(results)

    def visible(self, results: Results, rows: Array) -> Array:
        return (
            rows[results.scores[rows, 0] < blind_from(results)]
            if self.workflow.report.blind
            else rows
        )

    @classmethod
    def tables(cls, metrics: Metrics) -> list[ReportTable]:
        return search_tables(metrics) if "auc" in metrics["test"] else []


def _left_out(results: Results) -> Iterator[str]:
    for name, sample in results.dataset.workflow.samples.items():
        unlabelled = (
            sample.use == "predict" and not sample.label and name not in results.task.labels
        )
        if unlabelled and named_background(name):
            yield (
                f"The significance leaves out {name}. To count it, give it a background's "
                "'label'; any other label confirms that it isn't one."
            )
