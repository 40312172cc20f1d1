"""The expression functions for events with missing energy."""

from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, elementwise, within
from hepnn.core.errors import ExpressionError
from hepnn.expressions import particle_functions, reductions
from hepnn.expressions.indexing import lists_of
from hepnn.expressions.operators import numbers, numeric
from hepnn.features import candidates, razor
from hepnn.features.combinatorics import as_lists, particles_in
from hepnn.features.kinematics import CARTESIAN, FourVector
from hepnn.features.particles import Particles, lazily

MOST_JETS = 8


def _vector(column: Column) -> FourVector:
    p = particles_in(column)
    return p["px"], p["py"], p["pz"], p["e"]


def _transverse(column: Column) -> tuple[Array, Array]:
    return particles_in(column)["px"], particles_in(column)["py"]


def _record(values: Mapping[str, Array]) -> Column:
    """Named numbers, which an expression picks from with a dot."""
    length = len(next(iter(values.values())))
    return Particles(length, {}, lazily(values, lambda name: Numbers(values[name])))


def neutrino(lepton: Column, met: Column, mass: Column | None = None) -> Column:
    def apply(lepton: Column, met: Column, mass: Column) -> Column:
        found = candidates.neutrino(_vector(lepton), *_transverse(met), numbers(mass).floats())
        px, py, pz = (np.where(np.isnan(found[2]), np.nan, c) for c in found[:3])
        return Particles.of(dict(zip(CARTESIAN, (px, py, pz), strict=False)))

    return elementwise(apply, lepton, met, Numbers(candidates.W_MASS) if mass is None else mass)


def neutrino_pz(lepton: Column, met: Column, mass: Column | None = None) -> Column:
    return particle_functions.attribute(neutrino(lepton, met, mass), "pz")


def axial_met(met: Column, visible: Column) -> Column:
    total = reductions.total(visible) if isinstance(visible, Lists) else visible
    return Numbers(candidates.axial_met(*_transverse(_single(met)), *_transverse(total)))


def relative_met(met: Column, first: Column, *others: Column) -> Column:
    def nearest(objects: Column) -> Array:
        lists = as_lists(objects)
        turns = numbers(particle_functions.delta_phi(lists.content, within(lists, _single(met))))
        return lists.reduce(np.fmin, np.abs(turns.floats()), np.pi)

    closest = Numbers(reduce(np.fmin, map(nearest, (first, *others))))
    return numeric(candidates.relative_met, particle_functions.attribute(met, "pt"), closest)


def mt2(a: Column, b: Column, met: Column, invisible_mass: Column | None = None) -> Column:
    def apply(a: Column, b: Column, met: Column, mass: Column) -> Column:
        return Numbers(razor.mt2(_vector(a), _vector(b), *_transverse(met), numbers(mass).floats()))

    return elementwise(apply, a, b, met, Numbers(0.0) if invisible_mass is None else invisible_mass)


def of_pair(variables: Callable[..., dict[str, Array]]) -> Callable[..., Column]:
    def apply(a: Column, b: Column, met: Column) -> Column:
        return _record(variables(_vector(a), _vector(b), *_transverse(met)))

    return lambda a, b, met: elementwise(apply, a, b, met)


def cascade_masses(lepton: Column, met: Column, jets: Column, tags: Column) -> Column:
    lists = lists_of(jets)
    tag = np.broadcast_to(numbers(within(lists, tags)).floats(), len(lists.content))
    order, kept = lists.descending(particles_in(lists)["pt"]), lists.positions < MOST_JETS
    slots = int(np.clip(lists.counts.max(initial=0), 4, MOST_JETS))
    padded = np.full((5, len(lists), slots), np.nan)
    flat = np.array([*_vector(lists), tag])
    padded[:, lists.rows[kept], lists.positions[kept]] = flat[:, order[kept]]
    invisible = _vector(neutrino(_single(lepton), _single(met)))
    return _record(candidates.cascade_masses(_vector(lepton), invisible, padded[:4], padded[4]))


def _single(column: Column) -> Column:
    if not isinstance(column, Particles):
        raise ExpressionError(f"expected one particle, but got {column.describe()}")
    return column
