"""Finds copies of whole rows, however coarse each input is. Columns are [inputs, rows]."""

import numpy as np

from hepnn.core.columns import Array, has_repeats
from hepnn.events.grouping import row_marks

MOST_DISTINCT, MOST_GROUPS = 10_000, 200
FEWEST_GROUPS = 5
SURPRISING = 20  # exceptions that chance would give, where there are next to none
NOTABLE = 0.01  # of a sample's rows, or of its Σw²


def beyond_chance(columns: Array, own: Array) -> bool:
    """Whether the rows marked `own` are equal ten times as often as unrelated values would be."""
    marks = row_marks(columns)
    distinct = columns[:, np.unique(marks, return_index=True)[1][:MOST_DISTINCT]]
    count, chance, told_apart = distinct.shape[1], 1.0, 1
    used: list[int] = []
    sizes = [np.unique(column, return_counts=True)[1] for column in distinct]
    # A column that tells no more rows apart may be a function of the coarser ones.
    for k in sorted(range(len(sizes)), key=lambda k: len(sizes[k])):
        if (found := len(np.unique(row_marks(distinct[[*used, k]])))) > told_apart:
            chance *= np.sum(sizes[k] * (sizes[k] - 1.0)) / (count * (count - 1))
            used, told_apart = [*used, k], found
    groups = np.unique(marks[own], return_counts=True)[1]
    return bool(np.sum(groups * (groups - 1.0)) > 10 * chance * float(own.sum()) ** 2)


def sample_with_copies(
    columns: Array, keys: Array, sample: Array, truth: Array, weight: Array
) -> int | None:
    """A sample in which equal rows with different keys have one truth, although the rows nearest
    to them often have another. Rows that are equal by chance differ as their neighbours do."""
    marks = row_marks(columns)
    if not has_repeats(marks):
        return None
    _, first, group = np.unique(marks, return_index=True, return_inverse=True)
    apart = keys != keys[first][group]
    tolerance = 0.5 * truth.std() if truth.dtype.kind == "f" else 0  # a target changes smoothly
    for number in np.unique(sample[apart]):
        own = sample == number
        rows, squares = np.flatnonzero(apart & own), np.square(weight)
        if len(rows) < NOTABLE * own.sum() and squares[rows].sum() < NOTABLE * squares[own].sum():
            continue
        tried = np.unique(group[rows])[:MOST_GROUPS]
        rows = np.flatnonzero(apart & np.isin(group, tried))
        unlike = np.zeros(len(first), bool)
        nearby = truth[_nearest(columns, first[tried], first)]
        unlike[tried] = np.abs(nearby - truth[first[tried]]) > tolerance
        expected = int(unlike[group[rows]].sum())
        differing = int((truth[rows] != truth[first][group[rows]]).sum())
        telling = unlike.sum() >= FEWEST_GROUPS and expected >= max(SURPRISING, 10 * differing)
        if telling and beyond_chance(columns, own | np.isin(sample, sample[first[tried]])):
            return int(number)
    return None


def _nearest(columns: Array, rows: Array, others: Array) -> Array:
    """For each of `rows`, the closest of the `others`, by the rank of each value."""
    others = np.union1d(others[:MOST_DISTINCT], rows)
    distance = np.zeros((len(rows), len(others)), np.float32)
    for column in columns:
        ordered = np.sort(column[others])
        ranks = [np.searchsorted(ordered, column[x]).astype(np.float32) for x in (rows, others)]
        distance += np.abs(ranks[0][:, None] - ranks[1])
    distance[rows[:, None] == others] = np.inf
    return np.asarray(others[distance.argmin(1)])
