"""Merging, pairing and matching of per-event lists."""

from collections.abc import Sequence

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, offsets_of, spans
from hepnn.core.errors import ExpressionError
from hepnn.core.pieces import reserve
from hepnn.features.kinematics import delta_r
from hepnn.features.particles import Particles, additive_components, concatenate, lazily

MAX_PAIRS = 20_000_000
DISTANCE_BYTES = 90  # what a pair takes when only its ΔR is wanted


def as_lists(column: Column) -> Lists:
    """A list as it is; a single value as a list of one, or of none if it is a missing particle."""
    if isinstance(column, Lists):
        return column
    lists = Lists(np.arange(len(column) + 1), column)
    return lists.keep(~column.missing()) if isinstance(column, Particles) else lists


def merge(columns: Sequence[Column]) -> Lists:
    """One list per event, holding each column's values in turn."""
    parts = [as_lists(column) for column in columns]
    if len(parts) == 1:
        return parts[0]
    shifts = offsets_of(np.array([len(part.content) for part in parts]))
    starts = np.stack([part.offsets[:-1] for part in parts], axis=1) + shifts[:-1]
    counts = np.stack([part.counts for part in parts], axis=1)
    content = concatenate([part.content for part in parts])
    return Lists.from_counts(counts.sum(1), content.take(spans(starts.ravel(), counts.ravel())))


def _partners(starts: Array, counts: Array, size: int) -> tuple[Array, Array]:
    reserve(size * int(counts.sum()))
    if counts.sum() > MAX_PAIRS:
        raise ExpressionError(f"more than {MAX_PAIRS:,} pairs at once; cut the lists first")
    return np.repeat(np.arange(len(counts)), counts), spans(starts, counts)


def cross_pairs(first: Lists, second: Lists, size: int = DISTANCE_BYTES) -> tuple[Array, Array]:
    """Flat indices of every element of `first` with every element of `second` in its event.
    `size` is the bytes that the caller will spend on each pair."""
    return _partners(second.offsets[first.rows], second.counts[first.rows], size)


def distinct_pairs(lists: Lists, size: int) -> tuple[Array, Array]:
    """Flat indices of every i < j within a list."""
    following = np.arange(len(lists.content)) + 1
    return _partners(following, lists.offsets[lists.rows + 1] - following, size)


def particles_in(column: Column) -> Particles:
    """The particles that a column holds, directly or in its lists."""
    content = column.content if isinstance(column, Lists) else column
    if not isinstance(content, Particles):
        raise ExpressionError(f"expected particles, but got {column.describe()}")
    return content


def summed(lists: Lists) -> Particles:
    """The sum of each list's four-vectors."""
    content = particles_in(lists)

    def total(values: Array) -> Column:
        return Numbers(lists.reduce(np.add, values, 0))

    components = lazily(additive_components(content), lambda name: total(content[name]))
    fields = {"charge": lambda: total(content.charge())} if content.charged else {}
    return Particles(len(lists), components, fields)


def distances(first: Lists, second: Lists) -> tuple[Lists, Array]:
    """For each particle of `first`, the particles of `second` in its event; and their flat ΔR."""
    i, j = cross_pairs(first, second)
    a, b = particles_in(first), particles_in(second)
    partners = Lists.from_counts(second.counts[first.rows], b.take(j))
    return partners, delta_r(a["eta"][i], a["phi"][i], b["eta"][j], b["phi"][j])


def matched(first: Lists, second: Lists, radius: float) -> Column:
    """For each particle of `first` one of `second` within `radius`, and none for two. The nearest
    pair is taken first, then the nearest of those that are left, and so on."""
    (i, j), distance = cross_pairs(first, second), distances(first, second)[1]
    near = np.flatnonzero(distance < radius)
    near = near[np.argsort(distance[near], kind="stable")]
    i, j, partner = i[near], j[near], np.full(len(first.content), -1)
    while len(i):  # a pair that is the nearest for both of its members can't lose either
        won = np.intersect1d(np.unique(i, return_index=True)[1], np.unique(j, return_index=True)[1])
        partner[i[won]] = j[won]
        left = (partner[i] < 0) & ~np.isin(j, j[won])
        i, j = i[left], j[left]
    return second.content.take(partner)


def smallest(lists: Lists, distance: Array) -> Column:
    """The element of each list with the least flat `distance`; missing if none has one."""
    best = lists.reduce(np.fmin, distance, np.nan)
    winners = np.flatnonzero(distance == best[lists.rows])[::-1]
    index = np.full(len(lists), -1)
    index[lists.rows[winners]] = winners  # reversed, so the first of equals is written last
    return lists.content.take(index)
