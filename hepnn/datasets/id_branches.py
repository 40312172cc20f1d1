"""Finds the branch that groups a file's rows into events, where the workflow doesn't know it."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Numbers
from hepnn.core.errors import HepnnError
from hepnn.datasets.dataset import File
from hepnn.datasets.preflight import FIRST_EVENTS
from hepnn.datasets.recurrence import FEWEST_PAIRS, FEWEST_VALUES, MOST_COLUMNS, MOST_ROWS
from hepnn.events.branches import adapted
from hepnn.events.folds import mix, usual_ids
from hepnn.events.packing import shifted_quantities
from hepnn.readers.formats import open_reader

_LIKE_AN_ID = re.compile(r"(?i)ev|id|entry|index|num|coll")
ENTRIES = 50_000


def _first(file: File, entries: int) -> Chunk:
    return next(open_reader(file.source).chunks(entries))


def _numbers(file: File, chunk: Chunk, most: int, any_name: bool) -> Iterator[tuple[str, Numbers]]:
    """The branches with one number per entry, the likeliest ids first."""
    chunk = adapted(chunk, file.sample.plan.rename, file.sample.plan.defaults)
    usual = usual_ids(chunk.names)[-1:]
    names = [name for name in chunk.names if any_name or _LIKE_AN_ID.search(name)]
    names.sort(key=lambda name: (name not in usual, not _LIKE_AN_ID.search(name)))
    for name in names[:most]:
        with suppress(HepnnError):  # an unreadable branch is no candidate
            if isinstance(column := chunk[name], Numbers) and not column.constant:
                yield name, column


def branches_shared_with(file: File, recurring: tuple[str, ...]) -> list[str]:
    """The branches that are equal where these inputs are, and otherwise vary."""
    rows = file.sample.plan.rows(chunk := _first(file, ENTRIES))
    inputs = shifted_quantities(rows.layout, rows.inputs, 3)
    values = np.stack([inputs[name] for name in recurring])
    order = np.lexsort(values)
    again = np.flatnonzero((values[:, order[1:]] == values[:, order[:-1]]).all(0))
    first, second = rows.entry[order[again]], rows.entry[order[again + 1]]
    matches = []
    for name, column in _numbers(file, chunk, 300 * bool(len(again)), any_name=True):
        distinct = len(np.unique(column.data[rows.entry]))
        equal = np.mean(column.data[first] == column.data[second])
        if equal > 0.7 and distinct > 0.3 * (len(order) - len(again)):
            matches.append((column.kind == "f", not _LIKE_AN_ID.search(name), name))
    matches.sort(key=lambda match: match[:2])
    return [name for *_, name in matches[: 2 if matches and matches[0][:2] == (1, 1) else 1]]


def unused_id(file: File) -> str | None:
    """A branch whose equal values mark rows with similar inputs and different keys."""
    names = {
        name
        for name, column in _numbers(file, _first(file, FIRST_EVENTS), 20, any_name=False)
        if len(np.unique(column.data)) >= FEWEST_VALUES
        and (column.kind != "f" or (column.data == np.rint(column.data)).all())
    }
    if not names:
        return None
    rows = file.sample.plan.rows(chunk := _first(file, ENTRIES))
    if not len(rows.entry):
        return None
    inputs = list(shifted_quantities(rows.layout, rows.inputs, 3).values())[:MOST_COLUMNS]
    keys = rows.per_event["key"][rows.entry]
    for name, column in _numbers(file, chunk, 20, any_name=False):
        if name in names and _groups_alike(column.data[rows.entry], keys, inputs):
            return name
    return None


def _groups_alike(ids: Array, keys: Array, inputs: list[Array]) -> bool:
    """The yardstick is the rows of neighbouring ids, so that a count or a sorted file passes."""
    _, which, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    order = np.lexsort((mix(np.arange(len(ids), dtype=np.uint64)), which))  # not the file's
    order = order[sizes[which[order]] <= MOST_ROWS]
    same = np.diff(which[order]) == 0
    within, between = same & (keys[order][1:] != keys[order][:-1]), ~same
    if min(within.sum(), between.sum()) < max(3 * FEWEST_PAIRS, 0.01 * len(order)):
        return False
    for x in inputs:
        steps = np.abs(np.diff(np.searchsorted(np.sort(x), x[order])))
        apart = steps[between].mean()
        noise = steps[between].std() * np.hypot(within.sum() ** -0.5, between.sum() ** -0.5)
        # An input that is a function of the branch changes little between neighbours too.
        if apart > 0.1 * len(x) and steps[within].mean() < min(0.5 * apart, apart - 6 * noise):
            return True
    return False
