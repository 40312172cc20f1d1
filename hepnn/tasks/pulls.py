"""Whether a regression's σ is right: its metrics along σ, its check and its table."""

from collections.abc import Iterator

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.core.tables import ReportTable
from hepnn.evaluation.estimate import weighted_mean, weighted_quantiles
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.evaluation.regression import COVERAGE, residuals_of
from hepnn.tasks.results import Results

MOST_BINS, ROWS_PER_BIN = 8, 300
LEEWAY = 0.03


def pulls_and_sigmas(results: Results, target: int) -> tuple[Array, Array]:
    """Of the table's test rows."""
    rows, outputs = results.splits.test, results.outputs
    truths = results.table.values["targets"][rows]
    residual = residuals_of(truths, results.scores[rows], outputs.angles)[:, target]
    sigma = results.table_outputs()[f"{outputs.evaluated[target]}_sigma"][rows]
    return residual / sigma, sigma


def coverage_along_sigma(results: Results) -> Metrics:
    """For each target, in equally filled bins of its σ."""
    rows, metrics = results.splits.test, {}
    weights, events = results.splits.test_weight[rows], results.dataset.events_of(rows)
    levels = np.linspace(0, 1, np.clip(len(rows) // ROWS_PER_BIN, 1, MOST_BINS) + 1)[1:-1]
    for target, name in enumerate(results.outputs.evaluated):
        pulls, sigma = pulls_and_sigmas(results, target)
        bins = np.digitize(sigma, weighted_quantiles(sigma, weights, levels))
        metrics[name] = [
            {"sigma": float(np.median(sigma[bins == k]))}
            | weighted_mean(np.abs(pulls) <= 1, weights * (bins == k), events=events).named(
                "coverage"
            )
            for k in np.unique(bins)
        ]
    return metrics


def coverage_checks(metrics: Metrics) -> Iterator[Check]:
    problems = []
    for name, bins in metrics["coverage"].items():
        for own in [metrics["test"]["targets"][name], *bins]:
            covered = estimate(own, "coverage")
            if abs(covered.value - COVERAGE) > LEEWAY + 2.5 * covered.error:
                where = f" where it is about {own['sigma']:.3g}" if "sigma" in own else ""
                problems.append(f"The σ of {name} covers {covered} of the events{where}, not 0.68.")
                break
    passed = f"±σ covers 0.68 ± {LEEWAY} of the events, within the errors, however large σ is."
    yield from verdict("Coverage", problems, passed)


def pull_table(targets: Metrics) -> ReportTable:
    keys = ("coverage", "coverage_2_sigma", "pull_mean", "pull_width")
    rows = [[name, *(str(estimate(own, key)) for key in keys)] for name, own in targets.items()]
    note = "The pull is (predicted − true) / σ. Gaussian residuals give 0.683, 0.954, 0 and 1."
    header = ["Target", "Within ±σ", "Within ±2σ", "Pull mean", "Pull width"]
    return ReportTable("Uncertainties", header, rows, note)
