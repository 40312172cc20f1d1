"""For `assign`: where the list's particles came from, and which of them are the true daughters."""

from collections.abc import Mapping

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, repeated
from hepnn.core.errors import ExpressionError, InputError, at
from hepnn.core.parents import MOST_PARTICLES, NONE, SHARED, UNSEEN
from hepnn.events.particle_lists import SOURCE_INDEX
from hepnn.expressions.operators import numbers
from hepnn.features.combinatorics import particles_in
from hepnn.features.kinematics import delta_r
from hepnn.features.particles import Particles
from hepnn.workflow.particles import Particle

SAME_DIRECTION = 1e-6


def with_limit(name: str, column: Column, limit: int) -> Lists:
    """The list that holds the daughters, with that `max` unless it has its own."""
    if not isinstance(column, Lists) or particles_in(column).momentum != "full":
        raise ExpressionError(f"'{name}' has to be a list of particles with pt, eta and phi")
    particles = particles_in(column)
    index = particles.find(SOURCE_INDEX) or Numbers(column.positions)
    limit = particles.view.limit or limit
    return column.holding(particles.extended({SOURCE_INDEX: lambda: index}, limit=limit))


def source_indices(seen: Lists) -> Array:
    """[rows, places]: the index in the source collection of each particle that the network sees."""
    indices = np.full((len(seen), MOST_PARTICLES), NONE, np.int32)
    indices[seen.rows, seen.positions] = _indices(seen)
    return indices


def _indices(lists: Lists) -> Array:
    return numbers(particles_in(lists).field(SOURCE_INDEX)).data


def refuse_merged_indices(
    truths: Mapping[str, Column], name: str, entries: Mapping[str, Particle]
) -> None:
    """A file's index counts in one collection, and nothing says in which."""
    entries = dict(entries)
    while (entry := entries.pop(name, None)) and entry.source and not entry.cluster:
        name, *others = entry.source
        for daughter, truth in truths.items() if others else ():
            if not isinstance(truth, Particles):
                raise ExpressionError(
                    f"the truth of {daughter} is an index, and the list joins "
                    f"{', '.join(entry.source)}. Give the particle itself, as in {name}[index]"
                )


def true_daughters(
    truths: Mapping[str, Column], whole: Lists, seen: Lists, counts: Array, entries: Array
) -> Array:
    """[rows, daughters]: their places in `seen`, which is the part of `whole` that the network
    sees. The source collection has `counts` particles in each row."""
    columns = []
    for name, truth in truths.items():
        with at("assign", "parents"):
            columns.append(_true_index(name, repeated(truth, len(whole)), whole, counts, entries))
    indices, places = np.stack(columns, 1), np.full((len(whole), len(truths)), NONE, np.float64)
    for lists in (whole, seen):
        particle, daughter = np.nonzero(_indices(lists)[:, None] == indices[lists.rows])
        own = lists.positions[particle] if lists is seen else UNSEEN
        places[lists.rows[particle], daughter] = own
    shared = (indices[:, :, None] == indices[:, None]).sum(2) > 1
    return np.where(shared & (places != NONE), SHARED, places)


def _true_index(name: str, truth: Column, whole: Lists, counts: Array, entries: Array) -> Array:
    """NaN where there is none."""
    if isinstance(truth, Particles):  # known by its direction, whichever list it was taken from
        own, index = particles_in(whole), np.full(len(whole), np.nan)
        directions = own["eta"], own["phi"], truth["eta"][whole.rows], truth["phi"][whole.rows]
        same = delta_r(*directions) < SAME_DIRECTION
        index[whole.rows[same]] = _indices(whole)[same]
        return index
    if not isinstance(truth, Numbers) or truth.kind in "bU":
        kind = truth.describe() if isinstance(truth, Lists) else "no number"
        raise ExpressionError(f"the truth of {name} is {kind}. Give one index, or one particle")
    index = np.where(truth.floats() >= 0, truth.floats(), np.nan)
    if len(wrong := np.flatnonzero((index >= counts) | (index % 1 > 0))):
        row = wrong[0]
        raise InputError(
            f"the truth of {name} is {index[row]:g} in entry {entries[row]}, where the list comes "
            f"from {counts[row]} particles. Indices count from 0, and a placeholder that isn't "
            "negative belongs under 'missing'"
        )
    return index
