"""How often an assignment is right. Daughters are [rows, daughters] places in a list."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.parents import UNSEEN, Assignment
from hepnn.evaluation.estimate import Estimate, as_variances, weighted_mean


def whole_parents(assignment: Assignment, truth: Array) -> Array:
    """[rows, parents]: whether all of a true parent's daughters are in the list."""
    exists = (truth >= 0) | (truth == UNSEEN)
    return np.stack([exists[:, own].all(1) for own in assignment.columns], 1)


def right_parents(assignment: Assignment, found: Array, truth: Array) -> Array:
    """[rows, parents]: whether a found parent has all the daughters of a true one, in their
    roles. That may be any parent that is interchangeable with it."""
    ends = np.cumsum([size for parent in assignment.parents for size in parent.shape])
    found, truth = (
        np.concatenate([np.sort(role, 1) for role in np.split(x, ends[:-1], 1)], 1)
        for x in (found, truth)
    )
    columns, right = assignment.columns, np.zeros((len(found), len(assignment.parents)), bool)
    for k, other in ((k, other) for kind in assignment.kinds for k in kind for other in kind):
        own = found[:, columns[k]]
        right[:, k] |= ((own == truth[:, columns[other]]) & (own >= 0)).all(1)
    return right


def share(
    part: Array, total: Array, weights: Array, variances: Any = None, events: Any = None
) -> Estimate:
    """Σ w · part / Σ w · total, for counts in each row."""
    variances = as_variances(variances, weights) * np.square(total, dtype=np.float64)
    return weighted_mean(part / np.maximum(total, 1), weights * total, variances, events)


def efficiencies(right: Array, whole: Array, parents: int, *weighting: Any) -> dict[str, float]:
    """From how many of each row's `parents` are right, and how many whole."""
    of_events = share(right == parents, whole == parents, *weighting)
    of_parents = share(right, whole, *weighting)
    return of_parents.named("parent_efficiency") | of_events.named("event_efficiency")
