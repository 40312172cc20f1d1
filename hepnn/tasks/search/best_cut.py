"""What counts as signal and as background in a search, and its best cut."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.shards import ROWS, SQUARES, WEIGHT
from hepnn.datasets.splitting import tested_samples
from hepnn.evaluation import Estimate, ams, best_cut
from hepnn.evaluation.estimate import weighted_quantiles
from hepnn.expressions.parsing import is_number
from hepnn.tasks.results import Outcome, against
from hepnn.tasks.tallies import Scored
from hepnn.workflow.schema import named_signal

BLINDED_SIGNAL = 0.9


def class_of(dataset: Dataset, scored: Scored) -> Array:
    """Each entry's label. Simulation that is only scored has that of its sample, if any."""
    workflow, labels = dataset.workflow, dataset.workflow.labels
    named = [
        labels.index(label) if sample.use == "predict" and label in labels else -1
        for label, sample in zip(
            map(workflow.label, workflow.samples), workflow.samples.values(), strict=True
        )
    ]
    return np.where(scored.label < 0, np.array(named)[scored.sample], scored.label)


def is_background(dataset: Dataset, scored: Scored) -> Array:
    """Which entries make up the expected background."""
    counted = (tested_samples(dataset) | dataset.with_use("predict"))[scored.sample]
    if not dataset.workflow.labels:
        return np.asarray(counted)
    signals = max(len(dataset.workflow.signals), 1)
    return np.asarray(counted & (class_of(dataset, scored) >= signals))


def blind_from(outcome: Outcome) -> float:
    """The first output from which data is hidden. Every signal has its say, since one may lie
    where another doesn't."""
    workflow, scored = outcome.dataset.workflow, outcome.tallies.columns[0]
    samples = workflow.samples
    label, cuts = class_of(outcome.dataset, scored), []
    by_name = [s.use == "predict" and named_signal(workflow.label(n)) for n, s in samples.items()]
    label = np.where((label < 0) & np.array(by_name)[scored.sample], 0, label)
    hypothesis = np.array(
        [
            number if sample.parameters or sample.use == "predict" else -1
            for number, sample in enumerate(samples.values())
        ]
    )[scored.sample]
    for k in range(len(workflow.signals)):
        for own in ((label == k) & (hypothesis == h) for h in np.unique(hypothesis[label == k])):
            if (weights := scored.weight[own]).any():
                cuts.append(weighted_quantiles(scored.value[own], weights, 1 - BLINDED_SIGNAL))
    return float(min(cuts, default=-np.inf))


class NoYields(NamedTuple):
    reason: str
    mistake: bool = False
    """Whether the workflow has some yields, and so was probably meant to have all."""


def _scaling(dataset: Dataset, number: int) -> str:
    """What a sample's weights are."""
    sample, totals = dataset.preflight.samples[number], dataset.totals[number].sum(0)
    if dataset.workflow.luminosity and sample.normalisation.origin:
        return "cross section"
    if sample.normalisation.generator_weight:
        return "generator"
    given = [text for text in (sample.plan.config.weight, sample.plan.config.scale_factors) if text]
    if not given:
        return "stated" if dataset.workflow.samples[sample.name].weight else "none"
    # Signs and pile-up corrections are about 1 in size, and scale nothing.
    about_one = 0.6 * totals[ROWS] < totals[SQUARES] < 1.6 * totals[ROWS]
    factor = any(is_number(text) and float(text) != 1 for text in given)
    return "yield" if factor or not about_one else "stated"


def lacking_yields(dataset: Dataset) -> NoYields | None:
    """Why the weights aren't numbers of expected events, if they aren't."""
    workflow, names = dataset.workflow, list(dataset.workflow.samples)
    if workflow.report.yields:
        return None
    if workflow.each:
        return NoYields("the rows are particles, not events")
    labelled = np.isin(list(map(workflow.label, names)), workflow.labels)
    counted = tested_samples(dataset) | (dataset.with_use("predict") & labelled)
    first = {_scaling(dataset, k): names[k] for k in np.flatnonzero(counted)[::-1]}
    if "generator" in first:
        scaled = bool(first.keys() & {"cross section", "yield"})
        return NoYields(f"'{first['generator']}' has only its generator's weights", scaled)
    if "cross section" in first and len(first) > 1:
        return NoYields("only some samples have a cross section", True)
    if not first.keys() & {"cross section", "yield"}:
        return NoYields("no sample is scaled to a cross section or a yield")
    if "none" in first:
        reason = f"'{first['yield']}' has weights and '{first['none']}' has none"
        return NoYields(f"{reason}; 'weight: 1' says that each of its events counts once", True)
    return _partly_tested(dataset)


def _partly_tested(dataset: Dataset) -> NoYields | None:
    """Test samples replace the training's in all figures, so they need the whole yield."""
    trained, tested = dataset.with_use("train"), dataset.with_use("test")
    scaled = {_scaling(dataset, int(k)) for k in np.flatnonzero(trained)} & {
        "cross section",
        "yield",
    }
    for k, name in enumerate(dataset.workflow.labels if dataset.has_test_sample and scaled else []):
        whole, part = (dataset.totals[own, k + 1].sum(0) for own in (trained, tested))
        error = np.sqrt(whole[SQUARES] + part[SQUARES])
        if whole[WEIGHT] - part[WEIGHT] > max(0.1 * whole[WEIGHT], 3 * error):
            return NoYields(
                f"the test samples of '{name}' have a yield of {part[WEIGHT]:.4g}, and its "
                f"training samples one of {whole[WEIGHT]:.4g}",
                True,
            )
    return None


def best_cut_metrics(outcome: Outcome) -> dict[str, Any]:
    dataset, report = outcome.dataset, outcome.dataset.workflow.report
    name, first = next(iter(outcome.contests.items()))
    scored = outcome.tallies.columns[first.column]
    own_samples = np.unique(first.scored.sample[first.is_signal])
    signal = np.isin(scored.sample, own_samples) & (scored.label == 0)
    contest = against(scored, signal, is_background(dataset, scored), first.column)
    scored, signal, scale = contest.scored, contest.is_signal, np.ones(2)
    if report.yields:
        scale = np.array(report.yields[::-1]) / np.bincount(signal, scored.weight)
    factor = scale[signal.astype(int)]
    uncertainty = report.background_uncertainty
    cut = best_cut(
        signal,
        scored.value,
        scored.weight * factor,
        uncertainty,
        merit=partial(ams, uncertainty=uncertainty) if report.significance == "ams" else None,
        variances=scored.variance * factor**2,
        events=scored.event,
        held_out=0
        if report.yields
        else (not dataset.has_test_sample and outcome.splits.folds.test) or 1,
        leeway=outcome.tallies.leeway,
    )
    lacking = lacking_yields(dataset)
    cut = cut._replace(significance=Estimate(np.nan, np.nan)) if lacking else cut
    metrics: dict[str, Any] = {
        "cut": cut.threshold,
        "output": outcome.tallies.names[first.column],
        "kind": report.significance,
        "background_uncertainty": uncertainty,
        "assumed_yields": report.yields,
        "guessed_signal": None if dataset.workflow.signals else name,
    }
    for key in ("signal", "background", "signal_efficiency", "significance"):
        metrics |= getattr(cut, key).named(key)
    # What multiplies each sample's weights in the ntuples.
    samples = list(dataset.workflow.samples)
    for side, own, assumed in (("signal", signal, scale[1]), ("background", ~signal, scale[0])):
        cells = np.unique(scored.sample[own].astype(int) << 16 | scored.label[own] + 1)
        metrics[f"{side}_samples"] = {
            process_name(dataset, samples[cell >> 16], (cell & 0xFFFF) - 1): float(
                assumed * outcome.tallies.scale[cell >> 16, cell & 0xFFFF]
            )
            for cell in cells
        }
    return metrics


def process_name(dataset: Dataset, sample: str, label: int) -> str:
    workflow = dataset.workflow
    return f"{sample} {workflow.labels[label]}" if workflow.classes and label >= 0 else sample
