"""The content of metrics.json."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs
from hepnn.datasets.dataset import Dataset
from hepnn.events.rows import COUNT, MISSING, VARIANCE, YIELD
from hepnn.datasets.shards import NEGATIVE, ROWS, SQUARES, WEIGHT
from hepnn.evaluation import Estimate, kolmogorov_smirnov, weighted_mean
from hepnn.evaluation.classification import auc_with_influence
from hepnn.evaluation.estimate import error_of
from hepnn.evaluation.importance import permutation_importance
from hepnn.evaluation.roc import Passing, Roc
from hepnn.training.fitting import Trained
from hepnn.tasks.search.curves import Metrics, class_scaled, figure, held_out_figures
from hepnn.tasks.results import Outcome
from hepnn.tasks.search.sculpting import sculpting


def estimate(metrics: Metrics, name: str) -> Estimate:
    """A figure and its error, back from the metrics."""
    value, error = (metrics.get(key) for key in (name, f"{name}_error"))
    return Estimate(np.nan if value is None else value, np.nan if error is None else error)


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


def validation_loss(trained: Trained) -> Estimate:
    """The folds' validation events overlap, so their errors are averaged."""
    return Estimate(*map(float, np.mean(trained.validation, axis=0)))


def measure(outcome: Outcome) -> Metrics:
    dataset, test, trained = outcome.dataset, outcome.splits.test, outcome.trained
    metrics: Metrics = {"task": outcome.goal}
    metrics |= {"classes": outcome.labels} if outcome.labels else {}
    metrics["test"] = held_out_figures(outcome)
    if len(test):
        metrics["overtraining"] = _overtraining(outcome)
        metrics["importance"] = _importance(outcome)
        if outcome.labels and dataset.workflow.watched:
            metrics["sculpting"] = sculpting(outcome)
    metrics["validation"] = validation_loss(trained).named("loss")
    metrics["folds"] = [
        {
            "training_events": round(outcome.table.prescale[training].sum()),
            "validation_events": len(validation),
        }
        | {"best_epoch": history.epoch[history.best], "history": vars(history)}
        | figure(outcome, rows := test[outcome.splits.fold[test] == fold], outcome.scores[rows])
        for fold, (history, (training, validation)) in enumerate(
            zip(trained.histories, outcome.splits.parts, strict=True)
        )
    ]
    metrics["model"] = trained.config.model | {"parameters": trained.parameters}
    metrics["event_id"] = list(dataset.identity.ids) or "the inputs' branches"
    metrics["truncated"] = dataset.counted("truncated")
    metrics["events_in_memory"] = len(outcome.table)
    return metrics | {"cutflow": cutflow(dataset), "samples": _samples(dataset)}


def cutflow(dataset: Dataset) -> Metrics:
    return {s.name: cutflow_lines(s.plan.steps, dataset.cutflow(s)) for s in dataset.preflight.samples}


def cutflow_lines(steps: list[str], flow: Array) -> list[Metrics]:
    return [
        {"cut": step, "events": int(line[COUNT]), "missing": int(line[MISSING])}
        | Estimate(line[YIELD], np.sqrt(line[VARIANCE])).named("yield")
        for step, line in zip(steps, flow, strict=True)
    ]


def _samples(dataset: Dataset) -> Metrics:
    samples = {}
    for number, sample in enumerate(dataset.preflight.samples):
        totals, normalisation = dataset.totals[number].sum(0), sample.normalisation
        if dataset.complete and dataset.events is not None:  # an event may span chunks or classes
            own = dataset.table.sample == number
            totals[SQUARES] = error_of(dataset.table.weight[own], dataset.events[own]) ** 2
        samples[sample.name] = {
            "use": dataset.workflow.samples[sample.name].use,
            "files": [str(source) for source in sample.sources],
            "in_memory": sample.sources[0].arrays is not None,
            "events": int(totals[ROWS]),
            "negative_weights": int(totals[NEGATIVE]),
            "effective_events": totals[WEIGHT] ** 2 / (totals[SQUARES] or 1),
            **Estimate(totals[WEIGHT], np.sqrt(totals[SQUARES])).named("yield"),
            "weight": sample.plan.config.weight,
            "cross_section": normalisation.cross_section,
            "sum_of_weights": normalisation.sum_of_weights,
            "sum_of_weights_from": normalisation.origin or None,
        }
    return samples


def _overtraining(outcome: Outcome) -> Metrics:
    sets = outcome.first_network
    metrics: Metrics = {name: figure(outcome, *scored) for name, scored in sets.items()}
    if all(metrics.values()) and outcome.goal == "classify":
        label, weight = outcome.table.label, outcome.table.weight
        metrics["kolmogorov_smirnov"] = {}
        for k, name in enumerate(outcome.labels):
            scores = [s[label[rows] == k, min(k, s.shape[1] - 1)] for rows, s in sets.values()]
            weights = [weight[rows][label[rows] == k] for rows, _ in sets.values()]
            events = [
                outcome.dataset.events_of(rows[label[rows] == k]) for rows, _ in sets.values()
            ]
            gap, p_value = kolmogorov_smirnov(*scores, *weights, *events)
            metrics["kolmogorov_smirnov"][name] = {"distance": gap, "p_value": p_value}
    return metrics


def _importance(outcome: Outcome) -> Metrics:
    layout, table = outcome.dataset.layout, outcome.table
    count = len(layout.numbers) + len(table.inputs) - 1
    rows = outcome.some(outcome.splits.test, max(1000, min(6000, 150_000 // count)))
    if not outcome.measurable(rows):
        return {}
    weights, fold = class_scaled(table, outcome.splits, rows), outcome.splits.fold[rows]

    def merit(inputs: Inputs) -> tuple[float, Array]:
        scores = outcome.predictor.scores(inputs, fold)[:, : outcome.scores.shape[1]]
        if outcome.labels:
            return auc_with_influence(outcome.table.label[rows], scores, weights)
        residuals = scores - outcome.targets[rows]
        closeness = -(np.square(residuals) if outcome.goal == "regress" else residuals).mean(1)
        mean = weighted_mean(closeness, weights).value
        return mean, weights * (closeness - mean) / weights.sum()

    ranking = permutation_importance(
        merit, table.inputs, layout, rows, outcome.dataset.events_of(rows)
    )
    return {name: each.named("loss") for name, each in ranking.items()}


def as_json(value: Any) -> Any:
    """Plain Python values, with None for what is undefined, because JSON has no NaN."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float | np.floating):
        return float(value) if np.isfinite(value) else None
    return value
