"""The expression functions that take particles."""

import numpy as np

from hepnn.core.columns import Column, Lists, Numbers, elementwise, innermost, within
from hepnn.core.errors import ExpressionError
from hepnn.expressions.indexing import lists_of
from hepnn.expressions.operators import numbers, numeric
from hepnn.features import combinatorics, kinematics
from hepnn.features.combinatorics import as_lists, particles_in
from hepnn.features.kinematics import CARTESIAN
from hepnn.features.particles import Particles, add

MATCHING_RADIUS = 0.4
PAIR_BYTES = 350  # two four-vectors, their sum and what is derived from it


def attribute(column: Column, name: str) -> Column:
    if not isinstance(innermost(column), Particles):
        raise ExpressionError(f"{column.describe()} has no '.{name}'")
    return elementwise(lambda particles: particles_in(particles).field(name), column)


def method(column: Column, name: str) -> Column:
    """ROOT's p.Pt() and the like."""

    def apply(content: Column) -> Column:
        particles = particles_in(content)
        quantity = particles.method(name)
        return Numbers(particles[quantity]) if quantity else particles.field(name)

    return elementwise(apply, column)


def _components(columns: tuple[Column, ...], *names: str) -> list[Column]:
    """The named components of two particles, or the numbers that were given in their place."""
    if len(columns) == 2 and any(isinstance(innermost(c), Particles) for c in columns):
        return [attribute(column, name) for column in columns for name in names]
    if len(columns) != 2 * len(names):
        spelled = ", ".join(f"{name}{i}" for i in (1, 2) for name in names)
        raise ExpressionError(f"expected two particles, or the numbers {spelled}")
    return list(columns)


def delta_phi(*particles: Column) -> Column:
    return numeric(kinematics.delta_phi, *_components(particles, "phi"))


def delta_eta(*particles: Column) -> Column:
    return numeric(np.subtract, *_components(particles, "eta"))


def delta_r(*particles: Column) -> Column:
    return numeric(kinematics.delta_r, *_components(particles, "eta", "phi"))


def transverse_mass(*particles: Column) -> Column:
    return numeric(kinematics.transverse_mass, *_components(particles, "pt", "phi"))


def boost(particle: Column, frame: Column) -> Column:
    def apply(moving: Column, resting: Column) -> Column:
        a, b = particles_in(moving), particles_in(resting)
        *boosted, e = kinematics.boost_to_rest_frame(*([p[c] for c in CARTESIAN] for p in (a, b)))
        boosted = kinematics.without_rounding(boosted, a["e"], b["gamma"])
        components = dict(zip(CARTESIAN, (*boosted, e), strict=True)) | {"mass": a["mass"]}
        return a.moved(Particles.of(components).components)

    return elementwise(apply, particle, frame)


def pairs(first: Column, second: Column | None = None) -> Column:
    one = as_lists(first)
    if second is None:
        other, (i, j) = one, combinatorics.distinct_pairs(one, PAIR_BYTES)
    else:
        other = as_lists(second)
        i, j = combinatorics.cross_pairs(one, other, PAIR_BYTES)
    a, b = particles_in(one).take(i), particles_in(other).take(j)
    fields = {
        "first": lambda: a,
        "second": lambda: b,
        "delta_r": lambda: delta_r(a, b),
        "delta_phi": lambda: delta_phi(a, b),
        "delta_eta": lambda: delta_eta(a, b),
    }
    counts = np.bincount(one.rows[i], minlength=len(one))
    return Lists.from_counts(counts, add(a, b).extended(fields))


def closest(candidates: Column, target: Column | None = None, **wanted: Column) -> Column:
    lists = lists_of(candidates)
    if len(wanted) + (target is not None) != 1:
        raise ExpressionError("closest takes a list and one target: closest(jets, mass=80.4)")
    if target is not None and isinstance(innermost(target), Particles):
        targets = target if isinstance(target, Lists) else Lists(np.arange(len(lists) + 1), target)
        nearest = combinatorics.smallest(*combinatorics.distances(targets, lists))
        return targets.holding(nearest) if target is targets else nearest
    ((name, value),) = wanted.items() if target is None else [("mass", target)]
    content = lists.content
    key = content if isinstance(content, Numbers) and not wanted else attribute(content, name)
    distance = np.abs(numbers(key).floats() - numbers(within(lists, value)).floats())
    return combinatorics.smallest(lists, distance)


def match(partons: Column, jets: Column, radius: Column | None = None) -> Column:
    limit = numbers(Numbers(MATCHING_RADIUS) if radius is None else radius)
    if not (limit.constant and limit.floats() > 0):
        raise ExpressionError("match takes one ΔR above 0: match(partons, jets, 0.4)")
    lists = partons if isinstance(partons, Lists) else Lists(np.arange(len(partons) + 1), partons)
    found = combinatorics.matched(lists, as_lists(jets), float(limit.floats()))
    return lists.holding(found) if lists is partons else found


def sort(column: Column, key: Column | None = None) -> Column:
    lists = lists_of(column)
    if key is None:
        key = attribute(lists, "pt") if isinstance(lists.content, Particles) else lists
    values = np.broadcast_to(numbers(within(lists, key)).floats(), len(lists.content))
    content = lists.content.take(lists.descending(values))
    if isinstance(content, Particles):
        content = content.extended({}, ordered=True)
    return lists.holding(content)
