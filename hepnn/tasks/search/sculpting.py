"""How the efficiency changes along each spectator: the background's or, where only the signal is
decorrelated, the signal's."""

from typing import Any

import numpy as np

from hepnn.core.checks import SIGNIFICANT, Check
from hepnn.core.columns import Array
from hepnn.evaluation import Estimate, kolmogorov_smirnov, weighted_mean
from hepnn.evaluation.estimate import weighted_quantiles
from hepnn.evaluation.metrics import Metrics
from hepnn.tasks.results import Results

BINS = 8
FEWEST_PASSING = 40  # effective background events, so that a cut's efficiency shows a trend


def sculpting(results: Results) -> dict[str, Any]:
    """For each spectator, the efficiency of some cuts in equally filled bins."""
    table, test = results.table, results.splits.test
    signals = max(len(results.dataset.task.signals), 1)
    signal, background = test[table.label[test] == 0], test[table.label[test] >= signals]
    weight, score = results.splits.test_weight, results.scores[:, 0]
    metrics, train = {}, results.task.workflow.train
    flat_signal = train.decorrelated("signal").keys() - train.decorrelated("background").keys()
    for name, x in zip(
        results.dataset.workflow.all_spectators, table.values["spectators"].T, strict=True
    ):
        of_signal = name in flat_signal
        rows, peak = (own[np.isfinite(x[own])] for own in (background, signal))
        rows, peak = (peak, peak[:0]) if of_signal else (rows, peak)
        if not (weight[rows].sum() > 0 and np.ptp(x[rows]) > 0):
            continue
        # The outer bins hold the tails.
        edges = np.unique(
            weighted_quantiles(x[rows], weight[rows], np.linspace(0.02, 0.98, BINS + 1))
        )
        edges = edges if len(edges) > 1 else np.array([x[rows].min(), x[rows].max()])
        if len(edges) <= BINS:  # few values: the last gets a bin of its own
            edges = np.r_[edges, 2 * edges[-1] - edges[-2]]
        metrics[name] = {"edges": edges.tolist(), "cuts": []}
        metrics[name]["class"] = "signal" if of_signal else "background"
        for cut in _cuts(score[signal], score[rows], weight[signal], weight[rows]):
            metrics[name]["cuts"].append(_efficiencies(results, x, rows, edges, cut))
        if len(peak) and np.abs(weight[peak]).any():
            metrics[name]["signal_median"] = float(weighted_quantiles(x[peak], weight[peak], 0.5))
            metrics[name]["signal_uncovered"] = _uncovered(x[peak], x[rows], weight[peak])
    return metrics


def _cuts(signal: Array, background: Array, signal_weight: Array, weight: Array) -> list[float]:
    """Those that leave half and a tenth of the background, and half of the signal."""
    cuts = [
        *weighted_quantiles(background, weight, [0.5, 0.9]),
        weighted_quantiles(signal, signal_weight, 0.5),
    ]
    return [
        cut
        for cut in sorted(set(map(float, cuts)))
        if all(
            own.sum() > np.sqrt(FEWEST_PASSING * np.square(own).sum())
            for own in (weight[background >= cut], weight[background < cut])
        )
    ]


def _efficiencies(
    results: Results, x: Array, rows: Array, edges: Array, cut: float
) -> dict[str, Any]:
    weight, events_of = results.splits.test_weight, results.dataset.events_of
    passed = results.scores[:, 0] >= cut

    def efficiency(own: Array) -> Estimate:
        return weighted_mean(passed[own], weight[own], events=events_of(own))

    place = np.digitize(x[rows], edges[1:-1])
    values, errors = np.array([efficiency(rows[place == k]) for k in range(len(edges) - 1)]).T
    sides = rows[passed[rows]], rows[~passed[rows]]
    gap, p_value = kolmogorov_smirnov(
        *(x[own] for own in sides), *(weight[own] for own in sides), *map(events_of, sides)
    )
    return {
        "cut": cut,
        "overall": efficiency(rows).value,
        "efficiency": values.tolist(),
        "efficiency_error": errors.tolist(),
        "distance": gap,
        "p_value": p_value,
    }


def _uncovered(signal: Array, background: Array, weights: Array) -> float:
    """The share of the signal that lies where no background does: beyond its ends, or in a gap
    such as that between two sidebands."""
    ascending = np.sort(background)
    gaps = np.r_[np.inf, np.diff(ascending), np.inf]
    place = np.searchsorted(ascending, signal)
    on_a_value = ascending[place.clip(max=len(ascending) - 1)] == signal
    # Among n events, chance leaves gaps of up to about ln n times the usual one.
    usual = np.subtract(*np.quantile(ascending, [0.9, 0.1])) / len(ascending)
    empty = (gaps[place] > max(30 * usual, 0.02 * np.ptp(ascending))) & ~on_a_value
    return weighted_mean(empty, np.abs(weights)).value


SCULPTED = 0.1  # the Kolmogorov-Smirnov distance between the background that passes and fails


def sculpting_check(name: str, measured: Metrics) -> Check:
    title, cuts, whose = f"Sculpting of {name}", measured["cuts"], measured["class"]
    sculpted = [c for c in cuts if c["p_value"] < SIGNIFICANT and c["distance"] > SCULPTED]
    beyond = ""
    if (uncovered := measured.get("signal_uncovered", 0)) > 0.5:
        beyond = (
            f" {uncovered:.0%} of the signal lies where the background has no events in {name}, "
            "so the background efficiency in this report isn't that under the signal."
        )
    if sculpted:
        cut = sculpted[-1]
        low, high = np.nanmin(cut["efficiency"]), np.nanmax(cut["efficiency"])
        return Check(
            title,
            "failed",
            f"A cut on the score sculpts {name}: at {cut['cut']:.3g} the {whose}'s efficiency "
            f"ranges from {max(low, 0):.2%} to {high:.2%} along it.{beyond} If {name} is fitted "
            "or has sidebands, drop the inputs that reveal it, or set train.decorrelate.",
        )
    if not cuts:
        text = f"Too little background is left to measure it.{beyond}"
        return Check(title, "failed" if beyond else "skipped", text)
    text = f"No cut changes the {whose}'s shape in {name} by a significant {SCULPTED:.0%}."
    return Check(title, "passed", text + beyond.replace("isn't", "may not be"))
