"""Assigns constituents to jets."""

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, within
from hepnn.core.errors import ExpressionError
from hepnn.expressions.indexing import linked
from hepnn.expressions.operators import numbers
from hepnn.features.combinatorics import cross_pairs, distances, particles_in


def jet_lists(jets: Column) -> Lists:
    """A single jet as a list of one, even where it is missing."""
    return jets if isinstance(jets, Lists) else Lists(np.arange(len(jets) + 1), jets)


def stored_places(jets: Lists) -> Array:
    """Each jet's index in the collection that it came from."""
    place = particles_in(jets).find("source_index")
    return jets.positions if place is None else numbers(place).data


def constituents_of(
    jets: Column, candidates: Lists, passing: Lists, index: Column | None, radius: float | None
) -> Lists:
    """A list for each jet, of those `passing` (a cut and sorted part of `candidates`) in it."""
    jets = jet_lists(jets)
    particles = particles_in(passing)
    if index is None:
        partners, distance = distances(jets, passing)
        return partners.keep(distance < (radius or 0))
    place = numbers(particles.field("source_index"))
    jet_index = stored_places(jets)
    i, j = cross_pairs(jets, passing)
    if isinstance(index, Lists) and isinstance(index.content, Lists):
        members = linked(index, jets.rows, Numbers(jet_index))
        assert isinstance(members, Lists)
        listed = members.rows << 32 | numbers(members.content).data.astype(np.int64)
        inside = np.isin(i << 32 | place.data[j], listed)
    elif isinstance(index, Lists):
        owners = linked(candidates.holding(within(candidates, index)), passing.rows, place)
        inside = numbers(owners).floats()[j] == jet_index[i]
    else:
        raise ExpressionError("'index' needs a value for each constituent, or a list for each jet")
    counts = np.bincount(i[inside], minlength=len(jets.content))
    return Lists.from_counts(counts, passing.content.take(j[inside]))
