"""The evaluated inputs of many rows, as the float32 arrays that batches are cut from."""

from collections.abc import Sequence

import numpy as np

from hepnn.core.columns import Array, Lists, Numbers, offsets_of

Inputs = dict[str, Array | Lists]
"""By name: a matrix of numbers, images, or lists of particles. The lists aren't padded, so one
long list costs no memory elsewhere."""


def particle_lists(channels: Array, offsets: Array) -> Lists:
    """The input for particles whose `channels` are [all rows' particles, channels]."""
    return Lists(offsets, Numbers(channels))


def channels_of(lists: Lists) -> Array:
    assert isinstance(lists.content, Numbers)
    return lists.content.data


def _padded(lists: Lists, rows: Array) -> Array:
    """[rows, longest list, channels], with NaN past each list's end."""
    starts, values = lists.offsets[rows], channels_of(lists)
    counts = lists.offsets[rows + 1] - starts
    slots = np.arange(counts.max(initial=1))
    if not len(values):
        return np.full((len(rows), len(slots), values.shape[1]), np.nan, np.float32)
    block = values.take(starts[:, None] + slots, axis=0, mode="clip")
    block[slots >= counts[:, None]] = np.nan
    return block


def batch(inputs: Inputs, rows: Array) -> dict[str, Array]:
    """The dense arrays of some rows."""
    return {
        name: _padded(values, rows) if isinstance(values, Lists) else values.take(rows, axis=0)
        for name, values in inputs.items()
    }


def take_rows(inputs: Inputs, rows: Array) -> Inputs:
    return {
        name: values.take(rows) if isinstance(values, Lists) else values.take(rows, axis=0)
        for name, values in inputs.items()
    }


def same_rows(first: Inputs, rows: Array, second: Inputs, others: Array) -> Array:
    """Whether each of `rows` of `first` equals its row among `others` of `second` in every bit."""
    same = np.ones(len(rows), bool)
    for name, ours in first.items():
        theirs, left = second[name], np.flatnonzero(same)
        if isinstance(ours, Lists):
            assert isinstance(theirs, Lists)
            same &= ours.counts[rows] == theirs.counts[others]
            ours, theirs = ours.take(rows[left := np.flatnonzero(same)]), theirs.take(others[left])
            same[left[ours.rows[_differ(channels_of(ours), channels_of(theirs))]]] = False
        else:
            assert isinstance(theirs, np.ndarray)
            same[left[_differ(ours[rows[left]], theirs[others[left]])]] = False
    return same


def _differ(first: Array, second: Array) -> Array:
    """By their bits, so that NaN equals NaN."""
    unequal = first.view(np.uint32) != second.view(np.uint32)
    return np.asarray(unequal.any(axis=tuple(range(1, first.ndim))))


def join_inputs(parts: Sequence[Inputs]) -> Inputs:
    joined: Inputs = {}
    for name in parts[0]:
        pieces = [part[name] for part in parts]
        if lists := [piece for piece in pieces if isinstance(piece, Lists)]:
            offsets = offsets_of(np.concatenate([piece.counts for piece in lists]))
            joined[name] = particle_lists(np.concatenate(list(map(channels_of, lists))), offsets)
        else:
            dense = [piece for piece in pieces if isinstance(piece, np.ndarray)]
            # With no row, an image has no size.
            joined[name] = np.concatenate([piece for piece in dense if len(piece)] or dense[:1])
    return joined
