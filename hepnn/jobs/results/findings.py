"""What is suspicious about a run, in sentences for the top of its report."""

from collections.abc import Iterator

import numpy as np

from hepnn.datasets.folds import mix
from hepnn.datasets.shards import ROWS
from hepnn.evaluation import auc, weighted_mean
from hepnn.jobs.results.figures import Metrics
from hepnn.jobs.results.metrics import estimate
from hepnn.jobs.results.outcome import Outcome

SENTINELS = (-99, -999, -9999, -99999, 999, 9999)


def findings(outcome: Outcome, metrics: Metrics) -> list[str]:
    return [*_result(outcome, metrics), *_samples(outcome, metrics), *_inputs(outcome)]


def _result(outcome: Outcome, metrics: Metrics) -> Iterator[str]:
    if any(history.recoveries for history in outcome.trained.histories):
        yield "Training diverged, and went on from its best weights at a lower learning rate."
    if not metrics["test"]["events"]:
        yield "No events were held out, so nothing here measures how the network generalises."
        return
    train, test = (metrics["overtraining"][name] for name in ("train", "test"))
    if outcome.labels:
        area = estimate(metrics["test"], "auc")
        if area.value < 0.5 + 3 * area.error:
            yield f"The AUC, {area}, shows no separation."
        seen, unseen = estimate(train, "auc"), estimate(test, "auc")
        if seen.value - unseen.value > max(0.05, 3 * np.hypot(seen.error, unseen.error)):
            yield (
                f"The network is overtrained: AUC {seen} on its training events and {unseen} on "
                "others. The test figures stay unbiased; more events would improve them."
            )
        return
    rows = outcome.splits.test
    for column, (name, figures) in enumerate(metrics["test"].get("targets", {}).items()):
        truth, weights = outcome.targets[rows, column], outcome.splits.figure_weight[rows]
        variance = weighted_mean((truth - weighted_mean(truth, weights).value) ** 2, weights).value
        if figures["mse"] > 0.95 * variance:
            yield f"The prediction of {name} is no better than its mean."


def _samples(outcome: Outcome, metrics: Metrics) -> Iterator[str]:
    dataset = outcome.dataset
    for name, sample in metrics["samples"].items():
        if not sample["events"]:
            yield f"No event of {name} passes the cuts."
        elif sample["effective_events"] < 0.1 * sample["events"]:
            yield (
                f"The weights of {name} leave its {sample['events']:,} events the statistical "
                f"power of {sample['effective_events']:,.0f}."
            )
        read = sum(file.generator_sum for file in dataset.files if file.sample.name == name)
        if sample["sum_of_weights"] and read > 1.05 * sample["sum_of_weights"]:
            yield (
                f"The weights in the files of {name} sum to {read:.6g}, more than its Σw before "
                f"any cut, {sample['sum_of_weights']:.6g}. Check 'weight' and 'sum_of_weights'."
            )
    scaled = {bool(s["cross_section"]) for s in metrics["samples"].values() if s["use"] != "data"}
    if len(scaled) > 1:
        yield "Only some samples have a cross section, so the significance may mean little."
    labelled = np.flatnonzero(outcome.table.label >= 0)
    fingerprints = outcome.table.key[labelled]
    for values in list(outcome.quantities.values())[:8]:
        fingerprints = mix(fingerprints ^ values[labelled].astype(np.float64).view(np.uint64))
    repeats = int((np.diff(np.sort(fingerprints)) == 0).sum())
    if repeats > 0.01 * len(labelled) and not dataset.workflow.each:
        yield f"{repeats:,} events look like copies of others, which makes the errors too small."


def _inputs(outcome: Outcome) -> Iterator[str]:
    dataset = outcome.dataset
    total, trained = dataset.totals[..., ROWS].sum(), np.flatnonzero(dataset.used_for("train"))
    for name, count in dataset.counted("truncated").items():
        if count > 0.01 * total:
            yield f"In {count / total:.1%} of the events {name} is longer than its 'max'."
    for name, count in dataset.counted("gaps", "train").items():
        if count == dataset.trained_rows and name in dataset.layout.numbers:
            yield f"The input {name} is missing in every training event."
    rows = outcome.some(trained, 10_000)
    for name, column in outcome.quantities.items():
        values = column[rows].astype(np.float64)
        if name in dataset.workflow.inputs and (column[trained] == values[0]).all():
            yield f"The input {name} is constant."
        for sentinel in SENTINELS:
            if 0.005 < (values == sentinel).mean() < 1:
                yield f"The input {name} is often {sentinel}. Should that be under 'missing'?"
        if outcome.labels and outcome.measurable(rows):
            filled = np.nan_to_num(values, nan=-np.inf)
            alone = auc(
                outcome.table.label[rows] == 0, filled, np.abs(outcome.table.weight[rows])
            ).value
            if abs(alone - 0.5) > 0.499:
                yield f"{name} alone separates the classes perfectly. Does it leak the label?"
