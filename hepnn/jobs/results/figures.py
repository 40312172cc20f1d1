"""The figures of merit on test events."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.splitting import Splits
from hepnn.datasets.table import Table
from hepnn.evaluation import (
    Estimate,
    ams,
    best_cut,
    confusion_matrix,
    mean_auc,
    residual_summary,
    weighted_mean,
)
from hepnn.jobs.results.outcome import Contest, Outcome
from hepnn.workflow.schema import Report

Metrics = dict[str, Any]
WORKING_POINTS = (0.3, 0.5, 0.7, 0.9)


def held_out_figures(outcome: Outcome) -> Metrics:
    if not len(outcome.splits.test):
        return {"events": 0}
    metrics: Metrics = {"events": outcome.tallies.tested_rows}
    if outcome.goal == "regress":
        return metrics | _regression(outcome)
    if outcome.goal == "reconstruct":
        scored = outcome.tallies.tested(0)
        normal = scored.take(scored.label == scored.label.max())
        metrics |= weighted_mean(normal.value, normal.weight, normal.variance).named("mse")
    return metrics | (_classification(outcome) if outcome.labels else {})


def class_scaled(table: Table, splits: Splits, rows: Array) -> Array:
    """Weights that give each class among `rows` its share of the whole test set."""
    label, weight = table.label[rows], table.weight[rows]
    shares = np.bincount(table.label[splits.test], splits.figure_weight[splits.test])
    return np.asarray(weight * shares[label] / np.bincount(label, weight)[label])


def figure(outcome: Outcome, rows: Array, scores: Array) -> Metrics:
    """Of some of the table's rows: the AUC, or the mean squared error in the targets' units."""
    table = outcome.table
    if outcome.goal == "reconstruct":
        normal = outcome.dataset.used_for("train")[rows]
        error = weighted_mean(scores[normal, 0], table.weight[rows][normal])
        return error.named("mse") if np.isfinite(error.value) else {}
    if not outcome.measurable(rows):
        return {}
    weights = class_scaled(table, outcome.splits, rows)
    if outcome.labels:
        return mean_auc(table.label[rows], scores, weights).named("auc")
    return weighted_mean(np.square(scores - outcome.targets[rows]).mean(1), weights).named("mse")


def significance(contest: Contest, report: Report) -> Metrics:
    scored, signal = contest.scored, contest.is_signal
    scale = np.ones(2)
    if report.yields:
        scale = np.array(report.yields[::-1]) / np.bincount(signal, scored.weight)
    factor = scale[signal.astype(int)]
    cut = best_cut(
        signal,
        scored.value,
        scored.weight * factor,
        report.background_uncertainty,
        merit=ams if report.significance == "ams" else None,
        variances=scored.variance * factor**2,
        halves=scored.half,
    )
    metrics: Metrics = {
        "cut": cut.threshold,
        "kind": report.significance,
        "assumed_yields": report.yields,
    }
    for name in ("signal", "background", "signal_efficiency", "significance"):
        metrics |= getattr(cut, name).named(name)
    return metrics


def _classification(outcome: Outcome) -> Metrics:
    labels, contests, workflow = outcome.labels, outcome.contests, outcome.dataset.workflow
    first = next(iter(contests.values()))
    curve, areas = first.curve, {name: each.curve.auc for name, each in contests.items()}
    area = curve.auc
    if outcome.goal == "classify" and len(contests) > 1:
        # The mean of the errors is that of fully correlated areas, which is the most it can be.
        area = Estimate(*map(float, np.mean(list(areas.values()), axis=0)))
        if outcome.dataset.complete and not workflow.points:
            rows = outcome.splits.test
            area = mean_auc(
                outcome.table.label[rows], outcome.scores[rows], outcome.splits.figure_weight[rows]
            )
    metrics: Metrics = area.named("auc")
    if len(contests) > 1 or workflow.points:
        metrics["classes"] = {name: each.named("auc") for name, each in areas.items()}
    metrics["working_points"] = [
        {"signal_efficiency": efficiency, "cut": curve.cut(efficiency)}
        | curve.background_efficiency(efficiency).named("background_efficiency")
        | curve.rejection(efficiency).named("rejection")
        for efficiency in WORKING_POINTS
    ]
    thin = curve.thinned()
    metrics["roc"] = curve.auc.named("auc") | {"thresholds": thin.thresholds.tolist()}
    metrics["roc"]["name"] = next(iter(contests))
    for name, side in (("signal", thin.signal), ("background", thin.background)):
        metrics["roc"] |= {name: side.weight.tolist(), f"{name}_variance": side.variance.tolist()}
    metrics["best_cut"] = significance(first, workflow.report)
    if outcome.goal == "classify" and not workflow.points:
        each = first.scored
        matrix = np.array(
            confusion_matrix(each.label, each.predicted, len(labels), each.weight, each.variance)
        )
        metrics |= {
            "confusion": matrix[..., 0].tolist(),
            "confusion_error": matrix[..., 1].tolist(),
        }
    return metrics


def _regression(outcome: Outcome) -> Metrics:
    targets = {}
    for column, name in enumerate(outcome.dataset.target_names):
        residual = outcome.tallies.tested(column)
        summary = residual_summary(0, residual.value, residual.weight, residual.variance)
        targets[name] = {k: v for key, each in summary.items() for k, v in each.named(key).items()}
    square = outcome.tallies.tested(-1)
    mse = weighted_mean(square.value, square.weight, square.variance)
    return mse.named("mse") | {"targets": targets}
