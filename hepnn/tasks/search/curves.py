"""The metrics of ROC curves."""

import numpy as np

from hepnn.evaluation.metrics import Metrics
from hepnn.evaluation.roc import Passing, Roc
from hepnn.tasks.results import Results
from hepnn.tasks.search.best_cut import best_cut_metrics

WORKING_POINTS = (0.3, 0.5, 0.7, 0.9)


def curve_metrics(results: Results) -> Metrics:
    """The first curve's AUC, working points and best cut, and the AUC of each curve."""
    name, curve = next((name, each.roc) for name, each in results.curves.items())
    metrics: Metrics = curve.auc.named("auc")
    if len(results.curves) > 1 or results.dataset.workflow.points:
        metrics["classes"] = {n: each.roc.auc.named("auc") for n, each in results.curves.items()}
    metrics["working_points"] = [
        _working_point(curve, efficiency, results.tallies.leeway) for efficiency in WORKING_POINTS
    ]
    thin = curve.thinned()
    stored: Metrics = curve.auc.named("auc") | {
        "thresholds": thin.thresholds.tolist(),
        "name": name,
    }
    for name, side in (("signal", thin.signal), ("background", thin.background)):
        stored |= {name: side.weight.tolist(), f"{name}_variance": side.variance.tolist()}
        if side.covariance is not None:
            stored[f"{name}_covariance"] = side.covariance.tolist()
    return metrics | {"roc": stored, "best_cut": best_cut_metrics(results)}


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


def stored_curve(metrics: Metrics) -> Roc:
    """The thinned ROC curve, back from the metrics."""
    stored = metrics["test"]["roc"]
    signal, background = (
        Passing(
            *(np.array(stored[k]) for k in (n, f"{n}_variance", f"{n}_covariance") if k in stored)
        )
        for n in ("signal", "background")
    )
    return Roc(np.r_[np.inf, stored["thresholds"][1:]], signal, background)
