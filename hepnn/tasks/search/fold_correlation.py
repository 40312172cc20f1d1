"""The part of a classifier's errors that comes from its folds depending on each other.

Each fold trains the networks that score the others, so a fluctuation that two folds share counts
twice. On noise that can double the AUC's variance. It concerns only the part of a score that was
learned from fluctuations, which can't be measured directly; the lowest of three limits stands in.
"""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.evaluation import auc
from hepnn.tasks.results import CHECK_ROWS, Results

SMALL = 0.1  # of the variance; a limit below this isn't worth scoring more events for


def widen_errors(metrics: dict[str, Any], results: Results) -> None:
    share = _from_agreement(results)
    if share > SMALL and metrics["auc_error"] > 0:
        share = min(share, _from_overtraining(results) / metrics["auc_error"] ** 2)
    metrics["fold_correlation"] = share
    for each in (metrics, metrics["roc"], *metrics.get("classes", {}).values()):
        each["auc_error"] *= np.sqrt(1 + share)
    # A single cut sees only part of the score's shape: in toys, half of the AUC's share.
    for each in (own for point in metrics["working_points"] for own in (point, point["at_cut"])):
        each["background_efficiency_error"] *= np.sqrt(1 + share / 2)
        each["rejection_error"] *= np.sqrt(1 + share / 2)


def _from_agreement(results: Results) -> float:
    """As a share of the variance. Of k − 1 training folds, two networks have k − 2 in common, so
    they agree on that much of what they learned from fluctuations, and differ by the rest."""
    count = results.splits.folds.count
    rows = results.dataset.balanced_sample(results.splits.test, 1000)
    scores = [results.scores_by(k, rows)[:, 0] for k in range(min(count, 4))]
    ranks = np.array([np.searchsorted(np.sort(own), own) for own in scores], float)
    if not np.ptp(ranks, axis=1).all():
        return 0.0
    alike = np.corrcoef(ranks)[np.triu_indices(len(ranks), 1)].mean()
    if count == 2:  # they have none in common, and the limit from their difference alone is loose
        return float(min((1 - alike) / 2, 0.5))
    return float(max((count - 1) * min(1 - alike, alike / (count - 2)), 0))


def _from_overtraining(results: Results) -> float:
    """As a variance. What was learned from fluctuations also makes the training events look
    better than others, and networks that differ only by their start show no such gap."""
    count, table = results.splits.folds.count, results.table
    rows = results.dataset.balanced_sample(results.splits.test, CHECK_ROWS)
    if not results.measurable(rows):
        return np.inf
    fold = results.splits.fold[rows]

    def area(network: Array) -> float:
        scores = np.empty(len(rows), np.float32)
        for k in np.unique(network):
            own = network == k
            scores[own] = results.scores_by(k, rows[own])[:, 0]
        return auc(table.label[rows] == 0, scores, table.weight[rows]).value

    seen = np.mean([area((fold + shift) % count) for shift in range(1, min(count, 3))])
    unseen = auc(table.label[rows] == 0, results.scores[rows, 0], table.weight[rows]).value
    return float((count - 1) / count * max(seen - unseen, 0) ** 2)
