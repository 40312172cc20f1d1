"""Scores a variation's rows, except those that the variation leaves as they were."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import same_rows, take_rows
from hepnn.events.folds import mix
from hepnn.events.grouping import run_starts
from hepnn.events.rows import Rows
from hepnn.inference.predictor import Predictor


class Scored(NamedTuple):
    """One chunk's rows, their outputs, and the fold of each event."""

    rows: Rows
    outputs: dict[str, Array]
    fold: Array


def score_variation(
    predictor: Predictor, rows: Rows, fold: Array, nominal: Iterable[Scored], aligned: bool = True
) -> Scored:
    """A row with the inputs and the fold of its row in `nominal` takes that one's outputs. Unless
    the chunks are `aligned`, with the same entries, rows are paired by their event's id."""
    places, pieces = [], []
    left, own_fold = np.arange(len(rows)), fold[rows.entry]
    for known in nominal:
        if not (len(left) and len(known.rows)):
            continue
        ours, theirs = _pairs(_labels(rows, aligned)[left], _labels(known.rows, aligned))
        # The pairing is only a guess at which rows may be equal. This comparison decides.
        same = same_rows(rows.inputs, left[ours], known.rows.inputs, theirs)
        same &= own_fold[left[ours]] == known.fold[known.rows.entry[theirs]]
        places.append(left[ours[same]])
        pieces.append({name: values[theirs[same]] for name, values in known.outputs.items()})
        left = np.delete(left, ours[same])
    if len(left) or not pieces:
        changed = rows.inputs if len(left) == len(rows) else take_rows(rows.inputs, left)
        places.append(left)
        pieces.append(predictor.outputs(changed, own_fold[left]))
    order = np.argsort(np.concatenate(places), kind="stable")
    outputs = {n: np.concatenate([piece[n] for piece in pieces])[order] for n in predictor.names}
    return Scored(rows, outputs, fold)


def _labels(rows: Rows, aligned: bool) -> Array:
    """For each row, a number that it has in the nominal too."""
    if aligned:
        return rows.numbers
    key = rows.per_event["key"]
    within_event = rows.numbers - (run_starts(key)[rows.entry] << 20)
    return np.asarray(key[rows.entry] + mix(within_event.astype(np.uint64)))


def _pairs(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """The places of equal labels."""
    if np.array_equal(ours, theirs):  # most variations keep the selection
        return np.arange(len(ours)), np.arange(len(ours))
    _, here, there = np.intersect1d(ours, theirs, return_indices=True)
    return here, there
