"""The usual way to assign daughters, as a baseline: the lowest χ² of the masses."""

from itertools import pairwise

import numpy as np
import torch

from hepnn.core.columns import Array, Lists
from hepnn.core.inputs import batch
from hepnn.core.parents import Assignment, Parent
from hepnn.evaluation.estimate import weighted_quantiles
from hepnn.features.kinematics import cartesian
from hepnn.models.candidates import best_disjoint, daughters_of

BEAM, ROWS_AT_ONCE, TAG_BINS = 40, 256, 6
WORST = 1000  # a larger χ² counts as this one


def _mass_terms(parent: Parent) -> list[slice]:
    """Which daughters make a mass: all of them, and each group of interchangeable ones."""
    roles = pairwise(np.cumsum([0, *parent.shape]).tolist())
    return [slice(a, b) for a, b in sorted({(0, parent.size), *roles}) if b - a > 1]


def _momenta(particles: Array) -> Array:
    return np.stack(cartesian(*np.moveaxis(particles[..., :4].astype(np.float64), -1, 0)), -1)


def _mass(summed: Array) -> Array:
    square = summed[..., 3] ** 2 - np.square(summed[..., :3]).sum(-1)
    return np.asarray(np.sqrt(square.clip(min=0)))


class _Terms:
    """Those of one kind of parent, from [parents, daughters, channels] of whole true ones."""

    def __init__(self, parent: Parent, daughters: Array, weights: Array, every: Array) -> None:
        self.parent, self.peaks, self.tags = parent, [], []
        for term in _mass_terms(parent) if len(weights) else ():
            masses = _mass(_momenta(daughters[:, term]).sum(1))
            low, centre, high = weighted_quantiles(masses, weights, [0.16, 0.5, 0.84])
            self.peaks.append((term, centre, max((high - low) / 2, 1e-6)))
        roles = np.split(daughters, np.cumsum(parent.shape)[:-1], 1)
        for channel in range(4, every.shape[1]):
            levels = np.quantile(every[:, channel], np.linspace(0, 1, TAG_BINS + 1))
            levels = np.unique(levels)
            edges = (levels[1:] + levels[:-1]) / 2
            usual = _shares(every[:, channel], edges)
            ratios = [_shares(role[..., channel], edges) / usual for role in roles]
            self.tags.append((channel, edges, -2 * np.log(np.repeat(ratios, parent.shape, 0))))

    def __call__(self, particles: Array, candidates: Array) -> Array:
        """[rows, particles, channels] and [..., daughters] places, to χ² as [rows, ...]."""
        momenta = _momenta(particles)
        total = np.where(np.isnan(particles[:, candidates, 0]).any(-1), np.nan, 0)
        for term, centre, width in self.peaks:
            total += np.square((_mass(momenta[:, candidates[..., term]].sum(-2)) - centre) / width)
        for channel, edges, costs in self.tags:
            bins = np.digitize(np.nan_to_num(particles[..., channel]), edges)
            total += costs[np.arange(self.parent.size), bins[:, candidates]].sum(-1)
        return total


def _shares(values: Array, edges: Array) -> Array:
    counts = np.bincount(np.digitize(values.ravel(), edges), minlength=len(edges) + 1) + 1
    return np.asarray(counts / counts.sum())


class ChiSquare:
    """Each parent's mass, and that of each group of interchangeable daughters, is compared with
    the median and the width that it has in `truth`. Each attribute, such as a b tag, adds −2 ln of
    how much likelier its value is in a daughter's role than among all particles."""

    def __init__(self, assignment: Assignment, lists: Lists, truth: Array, weights: Array) -> None:
        self.assignment = assignment
        self.terms: dict[int, _Terms] = {}
        particles = batch({"": lists}, np.arange(len(lists)))[""]
        every = np.nan_to_num(particles[~np.isnan(particles[..., 0])])
        for kind in assignment.kinds:
            places = np.concatenate([truth[:, assignment.columns[k]] for k in kind]).astype(int)
            rows = np.tile(np.arange(len(truth)), len(kind))
            whole = (places >= 0).all(1) & (weights[rows] != 0)
            daughters = np.nan_to_num(particles[rows[whole, None], places[whole]])
            terms = _Terms(assignment.parents[kind[0]], daughters, weights[rows[whole]], every)
            self.terms |= dict.fromkeys(kind, terms)

    def __call__(self, lists: Lists) -> tuple[Array, Array, Array]:
        """The daughters' places, and each parent's χ² and mass. Those are NaN without daughters."""
        assignment, parents = self.assignment, self.assignment.parents
        found = np.empty((len(lists), len(assignment.daughters)), int)
        values, masses = np.empty((2, len(lists), len(parents)))
        order, fewest = np.argsort(lists.counts), max(parent.size for parent in parents)
        for rows in np.array_split(order, len(order) // ROWS_AT_ONCE + 1):
            particles = batch({"": lists}, rows)[""]
            among = max(particles.shape[1], fewest)
            # The last place is empty, and is what a missing daughter's −1 picks.
            pad = ((0, 0), (0, among + 1 - particles.shape[1]), (0, 0))
            particles, merits = np.pad(particles, pad, constant_values=np.nan), {}
            for terms in set(self.terms.values()):
                every = terms(particles, daughters_of(terms.parent.shape, among, terms.parent.size))
                merit = np.nan_to_num(-every.clip(max=WORST) / (WORST + 1), nan=-2)
                merits[terms] = torch.from_numpy(np.moveaxis(merit, 0, -1))
            own = [merits[self.terms[k]] for k in range(len(parents))]
            shapes, count = [p.shape for p in parents], torch.from_numpy(lists.counts[rows])
            found[rows] = best_disjoint(own, shapes, among, count, BEAM).numpy()
            for k, columns in enumerate(assignment.columns):
                daughters = particles[np.arange(len(rows))[:, None], found[rows, columns]]
                values[rows, k] = self.terms[k](daughters, np.arange(parents[k].size))
                masses[rows, k] = _mass(_momenta(daughters).sum(1))
        return found, values, masses
