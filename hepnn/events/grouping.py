"""Which rows belong to one event. Errors count events, so they add such rows before squaring.

Sharing an id isn't enough: jobs that each count from 1, and two samples, repeat their ids.
"""

from collections.abc import Sequence

import numpy as np

from hepnn.core.columns import Array, Column, Numbers, has_repeats
from hepnn.events.folds import mix

IN_ORDER = 0.8  # the share of steps in one direction that shows ids to be counting


def run_starts(keys: Array) -> Array:
    """For each entry, the first of the adjacent entries that have its key."""
    starts = np.r_[True, keys[1:] != keys[:-1]][: len(keys)]
    return np.maximum.accumulate(np.arange(len(keys)) * starts)


def counts_along(ids: Sequence[Numbers]) -> bool:
    """Whether the file is in the order of its ids, so that an event's rows are adjacent."""
    steps = [
        (np.count_nonzero(x[1:] > x[:-1]), np.count_nonzero(x[1:] < x[:-1]))
        for x in (column.data for column in ids)
    ]
    busiest = max(steps, key=sum)
    return bool(max(busiest) >= IN_ORDER * sum(busiest))


def is_rounded(ids: Column) -> bool:
    """Whether float32 has merged neighbouring ids, as it does above 2²⁴."""
    if not isinstance(ids, Numbers) or ids.data.dtype != np.float32:
        return False
    return bool((np.abs(ids.data) > 2**24).any())


def first_entries(keys: Array, ids: Sequence[Numbers]) -> Array:
    """For each entry of a chunk, the first entry of its event."""
    if any(map(is_rounded, ids)):
        return np.arange(len(keys))  # only the inputs can tell
    if counts_along(ids):
        return run_starts(keys)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first[which])


def event_labels(keys: Array, first: Array, columns: Sequence[Array]) -> Array:
    """For each row, a number that it shares with the other rows of its event and with their
    copies, in any file. `first` is the row's event's first entry, and `columns` are its inputs."""
    labels = row_marks(columns[:8], keys)
    if (first[1:] > first[:-1]).all() and not has_repeats(keys):
        return labels
    _, leading, which = np.unique(first, return_index=True, return_inverse=True)
    if _returning(keys[leading], [column[leading] for column in columns[:64]]):
        _, leading, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(labels[leading][which])


def _returning(keys: Array, columns: Sequence[Array]) -> bool:
    """Whether an id that comes again later is the same event: then some input comes with it."""
    order = np.argsort(keys, kind="stable")
    again = np.flatnonzero(np.diff(keys[order]) == 0)
    earlier, later = order[again], order[again + 1]
    unrelated = np.roll(later, len(later) // 2)
    return len(again) >= 10 and any(
        np.mean(x[earlier] == x[later]) > 0.9 and np.mean(x[earlier] == x[unrelated]) < 0.1
        for x in columns
    )


def row_marks(columns: Array | Sequence[Array], keys: Array | None = None) -> Array:
    """A number for each row, which its copies share. With `keys`, a copy has the same key too."""
    marks = np.zeros(len(columns[0]), np.uint64) if keys is None else keys
    for column in columns:
        marks = mix(marks ^ np.ascontiguousarray(column, np.float32).view(np.uint32))
    return marks
