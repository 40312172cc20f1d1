"""The figures of merit on test events."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.splitting import Splits
from hepnn.evaluation import (
    Estimate,
    Roc,
    confusion_matrix,
    mean_auc,
    residual_summary,
    weighted_mean,
)
from hepnn.events.table import Table
from hepnn.tasks.results import Outcome
from hepnn.tasks.search.best_cut import best_cut_metrics
from hepnn.tasks.search.fold_correlation import widen_errors

Metrics = dict[str, Any]
WORKING_POINTS = (0.3, 0.5, 0.7, 0.9)


def held_out_figures(outcome: Outcome) -> Metrics:
    if not len(outcome.splits.test):
        return {"events": 0}
    metrics = {"events": outcome.tallies.tested_rows} | _figures(outcome)
    if not outcome.tallies.exact and outcome.dataset.events is not None:
        # Merged rows have lost their events. The table's have not, and show what that changes.
        by_event, by_row = (_figures(outcome.of_table_alone(flag)) for flag in (True, False))
        metrics = _with_errors_scaled(metrics, by_event, by_row)
    if outcome.goal == "classify" and outcome.splits.folds.count > 1:
        widen_errors(metrics, outcome)
    return metrics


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


def _figures(outcome: Outcome) -> Metrics:
    if outcome.goal == "regress":
        return _regression(outcome)
    metrics: Metrics = {}
    if outcome.goal == "reconstruct":
        scored = outcome.tallies.tested(0)
        normal = scored.take(scored.label == scored.label.max())
        metrics |= weighted_mean(normal.value, *normal.weighting).named("mse")
    return metrics | (_classification(outcome) if outcome.labels else {})


def class_scaled(table: Table, splits: Splits, rows: Array) -> Array:
    """Weights that give each class among `rows` its share of the whole test set."""
    label, weight = table.label[rows], table.weight[rows]
    shares = np.bincount(table.label[splits.test], splits.figure_weight[splits.test])
    return np.asarray(weight * shares[label] / np.bincount(label, weight)[label])


def figure(outcome: Outcome, rows: Array, scores: Array) -> Metrics:
    """Of some of the table's rows: the AUC, or the mean squared error in the targets' units."""
    table, events_of = outcome.table, outcome.dataset.events_of
    if outcome.goal == "reconstruct":
        normal = outcome.dataset.used_for("train")[rows]
        error = weighted_mean(
            scores[normal, 0], table.weight[rows][normal], events=events_of(rows[normal])
        )
        return error.named("mse") if np.isfinite(error.value) else {}
    if not outcome.measurable(rows):
        return {}
    weights = class_scaled(table, outcome.splits, rows)
    if outcome.labels:
        return mean_auc(table.label[rows], scores, weights, events_of(rows)).named("auc")
    squares = np.square(scores - outcome.targets[rows]).mean(1)
    return weighted_mean(squares, weights, events=events_of(rows)).named("mse")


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
            weights, events = outcome.splits.figure_weight[rows], outcome.dataset.events_of(rows)
            area = mean_auc(outcome.table.label[rows], outcome.scores[rows], weights, events)
    metrics: Metrics = area.named("auc")
    if len(contests) > 1 or workflow.points:
        metrics["classes"] = {name: each.named("auc") for name, each in areas.items()}
    metrics["working_points"] = [
        _working_point(curve, efficiency, outcome.tallies.leeway) for efficiency in WORKING_POINTS
    ]
    thin = curve.thinned()
    metrics["roc"] = curve.auc.named("auc") | {"thresholds": thin.thresholds.tolist()}
    metrics["roc"]["name"] = next(iter(contests))
    for name, side in (("signal", thin.signal), ("background", thin.background)):
        metrics["roc"] |= {name: side.weight.tolist(), f"{name}_variance": side.variance.tolist()}
        if side.covariance is not None:
            metrics["roc"][f"{name}_covariance"] = side.covariance.tolist()
    metrics["best_cut"] = best_cut_metrics(outcome)
    if outcome.goal == "classify" and not workflow.points:
        each = first.scored
        matrix = np.array(
            confusion_matrix(each.label, each.predicted, len(labels), *each.weighting)
        )
        metrics |= {
            "confusion": matrix[..., 0].tolist(),
            "confusion_error": matrix[..., 1].tolist(),
        }
    return metrics


def _working_point(curve: Roc, efficiency: float, leeway: float) -> Metrics:
    """Where many events have one score, no cut gives the efficiency that was asked for. The
    curve is then interpolated, and `at_cut` has what the cut does give."""

    def at(wanted: float) -> Metrics:
        return (
            {"signal_efficiency": wanted}
            | curve.background_efficiency(wanted).named("background_efficiency")
            | curve.rejection(wanted).named("rejection")
        )

    point = curve.reaching(efficiency)
    reached = float(curve.signal.efficiency[point])
    return at(efficiency) | {"cut": curve.short_cut(point, leeway), "at_cut": at(reached)}


def _regression(outcome: Outcome) -> Metrics:
    targets = {}
    for column, name in enumerate(outcome.dataset.target_names):
        residual = outcome.tallies.tested(column)
        summary = residual_summary(0, residual.value, *residual.weighting)
        targets[name] = {k: v for key, each in summary.items() for k, v in each.named(key).items()}
    square = outcome.tallies.tested(-1)
    mse = weighted_mean(square.value, *square.weighting)
    return mse.named("mse") | {"targets": targets}
