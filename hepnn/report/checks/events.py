"""Checks of the events: their folds, weights, yields and blinding."""

from collections.abc import Iterator

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.datasets.identification import repeated_data
from hepnn.datasets.normalisation import ALL_ENTRIES, ROUNDING
from hepnn.evaluation.metrics import Metrics
from hepnn.events.folds import BY_ENTRY, mix
from hepnn.tasks.results import Results


def event_checks(results: Results, metrics: Metrics) -> Iterator[Check]:
    dataset, samples = results.dataset, metrics["samples"]
    whole = "No rows in different folds repeat each other's inputs as those of one event would."
    if dataset.events is not None:
        whole += " Some events have several rows; the errors count events."
    if dataset.identity == BY_ENTRY:
        whole += " The fold follows the entry number, so it changes if files are merged."
    yield from verdict("Whole events", filter(None, [dataset.recurrence]), whole)
    yield from verdict("Copies", _copies(results), "Under 1% of the rows are copies of others.")
    empty = (f"No event of {n} passes the cuts." for n, s in samples.items() if not s["events"])
    yield from verdict("Selection", empty, "Events of every sample pass the cuts.")
    yield from verdict(
        "Weights",
        _uneven_weights(results),
        "No sample's weights cost nine tenths of its statistical power.",
    )
    if any(sample["sum_of_weights"] for sample in samples.values()):
        passed = "No sample's weights add up to more than its Σw."
        yield from verdict("Sums of weights", _excess(results, samples), passed)
    if results.splits.folds.test and not dataset.task.has_test_samples:
        passed = "The held-out events have their share of the large weights."
        yield from verdict("Hold-out", _hold_out(results), passed)


def _copies(results: Results) -> Iterator[str]:
    dataset, table = results.dataset, results.table
    if text := repeated_data(dataset):
        yield text
    if dataset.events is None:
        return
    labelled = np.flatnonzero(table.label >= 0)
    marks = dataset.events[labelled] ^ table.label[labelled].astype(np.uint64)  # for sWeights
    for values in results.quantities.values():
        marks = mix(marks ^ values[labelled].astype(np.float64).view(np.uint64))
    varied = any(len(np.unique(x[labelled[:5000]])) > 30 for x in results.quantities.values())
    repeats = int((np.diff(np.sort(marks)) == 0).sum())
    if repeats > 0.01 * len(labelled) and varied and not dataset.workflow.each:
        yield (
            f"{repeats / len(labelled):.0%} of the rows are copies of others. They share their "
            "fold and count once in the errors, but each adds its weight to the yields."
        )


def _uneven_weights(results: Results) -> Iterator[str]:
    table = results.table
    for number, name in enumerate(results.dataset.workflow.samples):
        own = table.sample == number
        weight, prescale = table.weight[own], table.prescale[own]
        effective = weight.sum() ** 2 / (np.sum(weight**2 / prescale) or 1)
        if effective < 0.1 * prescale.sum():
            yield (
                f"The weights of {name} leave its {prescale.sum():,.0f} events the statistical "
                f"power of {effective:,.0f}."
            )


def _excess(results: Results, samples: Metrics) -> Iterator[str]:
    """A larger excess is refused. A skim that cut negative weights may explain this one."""
    for name, sample in samples.items():
        read = sum(f.generator_sum for f in results.dataset.files if f.sample.name == name)
        stated = sample["sum_of_weights_from"] not in (None, ALL_ENTRIES)
        if stated and read > ROUNDING * (total := sample["sum_of_weights"] or np.inf):
            yield (
                f"The weights in the files of {name} sum to {read:.6g}, more than its Σw before "
                f"any cut, {total:.6g}. Check 'weight' and 'sum_of_weights'."
            )


def _hold_out(results: Results) -> Iterator[str]:
    table, splits = results.table, results.splits
    trained = results.dataset.used_for("train")
    for number, name in enumerate(results.task.labels or ["the sample"]):
        own = trained & (table.label == number)
        squares, held = table.weight[own] ** 2, splits.fold[own] >= 0
        if held.sum() >= 30 and squares[held].mean() < 0.1 * squares.mean():
            yield (
                f"The events of {name} with the largest weights all went into the training, so "
                "the metrics don't show them and the errors are too small. Use split.folds."
            )
