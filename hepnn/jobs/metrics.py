"""The content of metrics.json."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.rows import COUNT, MISSING, VARIANCE, YIELD
from hepnn.evaluation import (
    Estimate,
    best_cut,
    confusion_matrix,
    kolmogorov_smirnov,
    mean_auc,
    residual_summary,
    weighted_mean,
)
from hepnn.evaluation.classification import auc_with_influence
from hepnn.evaluation.importance import permutation_importance
from hepnn.evaluation.roc import Passing, Roc
from hepnn.jobs.outcome import Outcome

Metrics = dict[str, Any]
WORKING_POINTS = (0.3, 0.5, 0.7, 0.9)


def estimate(metrics: Metrics, name: str) -> Estimate:
    """A figure and its error, back from the metrics."""
    value, error = (metrics.get(key) for key in (name, f"{name}_error"))
    return Estimate(np.nan if value is None else value, np.nan if error is None else error)


def stored_curve(metrics: Metrics) -> Roc:
    """The thinned ROC curve, back from the metrics."""
    stored = metrics["test"]["roc"]
    signal, background = (
        Passing(np.array(stored[n]), np.array(stored[f"{n}_variance"]))
        for n in ("signal", "background")
    )
    return Roc(np.r_[np.inf, stored["thresholds"][1:]], signal, background)


def measure(outcome: Outcome) -> Metrics:
    dataset, test = outcome.dataset, outcome.splits.test
    metrics: Metrics = {"task": "classify" if outcome.labels else "regress"}
    metrics |= {"classes": outcome.labels} if outcome.labels else {}
    metrics["test"] = {"events": len(test)}
    if len(test):
        metrics["test"] |= (_classification if outcome.labels else _regression)(outcome)
        metrics["overtraining"] = _overtraining(outcome)
        metrics["importance"] = _importance(outcome)
    histories = outcome.trained.histories
    losses = [history.validation[history.best] for history in histories]
    # The folds' validation events overlap, so their errors are averaged, not added in quadrature.
    loss = Estimate(float(np.mean(losses)), float(np.mean([h.validation_error for h in histories])))
    metrics["validation"] = loss.named("loss")
    metrics["folds"] = [
        {"training_events": len(training), "validation_events": len(validation)}
        | {"best_epoch": history.epoch[history.best], "history": vars(history)}
        | _figure(outcome, rows := test[outcome.splits.fold[test] == fold], outcome.scores[rows])
        for fold, (history, (training, validation)) in enumerate(
            zip(histories, outcome.splits.parts, strict=True)
        )
    ]
    parameters = sum(p.numel() for p in outcome.trained.scorers[0].parameters())
    metrics["model"] = outcome.trained.model | {"parameters": parameters}
    metrics["event_id"] = list(dataset.identity.ids) or "the inputs' branches"
    metrics["truncated"] = dataset.packed.truncated
    return metrics | {"cutflow": cutflow(dataset), "samples": _samples(dataset)}


def cutflow(dataset: Dataset) -> Metrics:
    return {s.name: cutflow_lines(s.plan.steps, dataset.cutflow(s)) for s in dataset.survey.samples}


def cutflow_lines(steps: list[str], flow: Array) -> list[Metrics]:
    return [
        {"cut": step, "events": int(line[COUNT]), "missing": int(line[MISSING])}
        | Estimate(line[YIELD], np.sqrt(line[VARIANCE])).named("yield")
        for step, line in zip(steps, flow, strict=True)
    ]


def _samples(dataset: Dataset) -> Metrics:
    samples = {}
    for number, sample in enumerate(dataset.survey.samples):
        weight, normalisation = dataset.weight[dataset.sample == number], sample.normalisation
        samples[sample.name] = {
            "use": dataset.workflow.samples[sample.name].use,
            "files": [str(source) for source in sample.sources],
            "events": len(weight),
            "negative_weights": int((weight < 0).sum()),
            "effective_events": weight.sum() ** 2 / (np.square(weight).sum() or 1),
            **Estimate(weight.sum(), np.sqrt(np.square(weight).sum())).named("yield"),
            "weight": sample.plan.truth.weight,
            "cross_section": normalisation.cross_section,
            "sum_of_weights": normalisation.sum_of_weights,
            "sum_of_weights_from": normalisation.origin or None,
        }
    return samples


def _figure(outcome: Outcome, rows: Array, scores: Array, weights: Array | None = None) -> Metrics:
    """The AUC, or the mean squared error over all targets in their own units."""
    if not outcome.measurable(rows):
        return {}
    weights = _class_scaled(outcome, rows) if weights is None else weights
    if outcome.labels:
        return mean_auc(outcome.dataset.label[rows], scores, weights).named("auc")
    return weighted_mean(np.square(scores - outcome.targets[rows]).mean(1), weights).named("mse")


def _class_scaled(outcome: Outcome, rows: Array) -> Array:
    """Weights that give each class among `rows` its share of the whole test set."""
    label, weight, test = outcome.dataset.label, outcome.dataset.weight, outcome.splits.test
    shares = np.bincount(label[test], outcome.splits.figure_weight[test])
    return np.asarray(weight[rows] * (shares / np.bincount(label[rows], weight[rows]))[label[rows]])


def _classification(outcome: Outcome) -> Metrics:
    rows, labels = outcome.splits.test, outcome.labels
    label, scores = outcome.dataset.label[rows], outcome.scores[rows]
    weights, curve = outcome.splits.figure_weight[rows], outcome.curves[0]
    binary = len(labels) == 2
    metrics: Metrics = curve.auc.named("auc") if binary else _figure(outcome, rows, scores, weights)
    if not binary:
        areas = zip(labels, outcome.curves, strict=True)
        metrics["classes"] = {name: each.auc.named("auc") for name, each in areas}
    metrics["working_points"] = [
        {"signal_efficiency": efficiency, "cut": curve.cut(efficiency)}
        | curve.background_efficiency(efficiency).named("background_efficiency")
        | curve.rejection(efficiency).named("rejection")
        for efficiency in WORKING_POINTS
    ]
    thin = curve.thinned()
    metrics["roc"] = curve.auc.named("auc") | {"thresholds": thin.thresholds.tolist()}
    for name, side in (("signal", thin.signal), ("background", thin.background)):
        metrics["roc"] |= {name: side.weight.tolist(), f"{name}_variance": side.variance.tolist()}
    uncertainty = outcome.dataset.workflow.report.background_uncertainty
    cut = best_cut(label == 0, scores[:, 0], weights, uncertainty)
    metrics["best_cut"] = {"cut": cut.threshold}
    for name in ("signal", "background", "signal_efficiency", "significance"):
        metrics["best_cut"] |= getattr(cut, name).named(name)
    predicted = scores[:, 0] < 0.5 if binary else scores.argmax(1)
    matrix = np.array(confusion_matrix(label, predicted, len(labels), weights))
    return metrics | {
        "confusion": matrix[..., 0].tolist(),
        "confusion_error": matrix[..., 1].tolist(),
    }


def _regression(outcome: Outcome) -> Metrics:
    rows = outcome.splits.test
    weights, targets = outcome.splits.figure_weight[rows], {}
    for column, name in enumerate(outcome.dataset.target_names):
        summary = residual_summary(
            outcome.targets[rows, column], outcome.scores[rows, column], weights
        )
        targets[name] = {
            k: v for key, figure in summary.items() for k, v in figure.named(key).items()
        }
    return _figure(outcome, rows, outcome.scores[rows], weights) | {"targets": targets}


def _overtraining(outcome: Outcome) -> Metrics:
    sets = outcome.first_network
    metrics: Metrics = {name: _figure(outcome, *scored) for name, scored in sets.items()}
    if all(metrics.values()):
        label, weight = outcome.dataset.label, outcome.dataset.weight
        metrics["kolmogorov_smirnov"] = {}
        for k, name in enumerate(outcome.labels):
            scores = [s[label[rows] == k, min(k, s.shape[1] - 1)] for rows, s in sets.values()]
            weights = [weight[rows][label[rows] == k] for rows, _ in sets.values()]
            gap, p_value = kolmogorov_smirnov(*scores, *weights)
            metrics["kolmogorov_smirnov"][name] = {"distance": gap, "p_value": p_value}
    return metrics


def _importance(outcome: Outcome) -> Metrics:
    packed = outcome.dataset.packed
    count = len(packed.layout.numbers) + len(packed.inputs) - 1
    rows = outcome.some(outcome.splits.test, max(1000, min(6000, 150_000 // count)))
    if not outcome.measurable(rows):
        return {}
    weights, fold = _class_scaled(outcome, rows), outcome.splits.fold[rows]

    def merit(inputs: Inputs) -> tuple[float, Array]:
        scores = outcome.predictor.scores(inputs, fold)
        if outcome.labels:
            return auc_with_influence(outcome.dataset.label[rows], scores, weights)
        closeness = -np.square(scores - outcome.targets[rows]).mean(1)
        mean = weighted_mean(closeness, weights).value
        return mean, weights * (closeness - mean) / weights.sum()

    ranking = permutation_importance(merit, packed.inputs, packed.layout, rows)
    return {name: figure.named("loss") for name, figure in ranking.items()}


def as_json(value: Any) -> Any:
    """Plain Python values, with None for what is undefined, because JSON has no NaN."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float | np.floating):
        return float(value) if np.isfinite(value) else None
    return value
