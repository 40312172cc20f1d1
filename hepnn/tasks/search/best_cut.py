"""What counts as signal and as background in a search, and its best cut."""

from functools import partial
from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.yields import lacking_yields
from hepnn.evaluation import Estimate, ams, best_cut, punzi
from hepnn.evaluation.significance import Merit
from hepnn.tasks.results import OneVsRest, Results
from hepnn.tasks.tallies import WeightedValues


def class_of(dataset: Dataset, entries: WeightedValues) -> Array:
    """Each entry's label. Simulation that is only scored has that of its sample, if any."""
    task, workflow, labels = dataset.task, dataset.workflow, dataset.task.labels
    named = [
        labels.index(label) if sample.use == "predict" and label in labels else -1
        for label, sample in zip(
            map(task.label, workflow.samples), workflow.samples.values(), strict=True
        )
    ]
    return np.where(entries.label < 0, np.array(named)[entries.sample], entries.label)


def is_background(dataset: Dataset, entries: WeightedValues) -> Array:
    """Which entries make up the expected background."""
    counted = (dataset.splitter.tested | dataset.with_use("predict"))[entries.sample]
    if not dataset.task.labels:
        return np.asarray(counted)
    signals = max(len(dataset.task.signals), 1)
    return np.asarray(counted & (class_of(dataset, entries) >= signals))


def best_cut_metrics(results: Results) -> dict[str, Any]:
    dataset, report = results.dataset, results.dataset.workflow.report
    name, first = next(iter(results.curves.items()))
    entries = results.tallies.all[first.output]
    own_samples = np.unique(first.entries.sample[first.is_signal])
    signal = np.isin(entries.sample, own_samples) & (entries.label == 0)
    search = OneVsRest.of(entries, signal, is_background(dataset, entries), first.output)
    entries, signal, scale = search.entries, search.is_signal, np.ones(2)
    if report.yields:
        scale = np.array(report.yields[::-1]) / np.bincount(signal, entries.weight)
    factor = scale[signal.astype(int)]
    uncertainty = report.background_uncertainty
    total = (entries.weight * factor)[signal].sum()
    merits: dict[str, Merit] = {
        "ams": partial(ams, uncertainty=uncertainty),
        "punzi": lambda s, b: punzi(s / total, b, report.punzi_sigma, uncertainty),
    }
    cut = best_cut(
        signal,
        entries.value,
        entries.weight * factor,
        uncertainty,
        merit=merits.get(report.significance),
        variances=entries.variance * factor**2,
        events=entries.event,
        held_out=0 if report.yields else results.splits.splitter.tested_share,
        leeway=results.tallies.leeway,
    )
    if report.significance == "punzi":  # the efficiency's error isn't that of the yield
        z, moved = (
            merits["punzi"](cut.signal.value, cut.background.value + x)
            for x in (0, 1e-3 * cut.background.error)
        )
        efficiency = cut.signal_efficiency
        error = np.hypot(1e3 * (moved - z), z * efficiency.error / efficiency.value)
        cut = cut._replace(significance=Estimate(float(z), float(error)))
    lacking = lacking_yields(dataset)
    cut = cut._replace(significance=Estimate(np.nan, np.nan)) if lacking else cut
    metrics: dict[str, Any] = {
        "cut": cut.threshold,
        "output": first.output,
        "kind": report.significance,
        "background_uncertainty": uncertainty,
        "assumed_yields": report.yields,
        "guessed_signal": None if dataset.task.signals else name,
    }
    for key in ("signal", "background", "signal_efficiency", "significance"):
        metrics |= getattr(cut, key).named(key)
    # What multiplies each sample's weights in the ntuples.
    samples = list(dataset.workflow.samples)
    for side, own, assumed in (("signal", signal, scale[1]), ("background", ~signal, scale[0])):
        cells = np.unique(entries.sample[own].astype(int) << 16 | entries.label[own] + 1)
        metrics[f"{side}_samples"] = {
            process_name(dataset, samples[cell >> 16], (cell & 0xFFFF) - 1): float(
                assumed * results.tallies.scale[cell >> 16, cell & 0xFFFF]
            )
            for cell in cells
        }
    return metrics


def process_name(dataset: Dataset, sample: str, label: int) -> str:
    return (
        f"{sample} {dataset.task.labels[label]}"
        if dataset.workflow.classes and label >= 0
        else sample
    )
