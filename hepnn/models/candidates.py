"""The ways to give particles to parents, and sums and searches over those that use none twice.

A candidate for a parent is a set of particles with a role for each. It may lack daughters, or be
empty. Sets are numbered by their size, and then in lexicographic order.
"""

from functools import cache
from itertools import combinations, product
from math import comb
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hepnn.core.columns import Array

Shape = tuple[int, ...]
"""How many daughters each of a parent's roles has."""
BONUS = 0.25


@cache
def sets_of(particles: int, size: int) -> Array:
    """[sets, size]: the particles of each set of that size."""
    sets = list(combinations(range(particles), size))
    return np.array(sets, np.int64).reshape(len(sets), size)


def first_set(particles: int, size: int) -> int:
    """The number of the first set of that size."""
    return sum(comb(particles, smaller) for smaller in range(size))


@cache
def _bits(particles: int, most: int) -> Array:
    """Each set of up to `most` particles, as a bit for each member."""
    return np.concatenate([(1 << sets_of(particles, k)).sum(1) for k in range(most + 1)])


def set_numbers(particles: int, sets: Array) -> Array:
    """Of [..., size] particles."""
    known = _bits(particles, sets.shape[-1])
    order = np.argsort(known)
    return np.asarray(order[np.searchsorted(known, (1 << sets).sum(-1), sorter=order)])


@cache
def labellings(shape: Shape, size: int) -> Array:
    """[labellings, size]: each way to give a role to each of that many particles."""
    every = product(range(len(shape)), repeat=size)
    fitting = [roles for roles in every if all(roles.count(k) <= n for k, n in enumerate(shape))]
    return np.array(fitting, np.int64).reshape(len(fitting), size)


@cache
def daughters_of(shape: Shape, particles: int, size: int) -> Array:
    """[sets, labellings, daughters]: the candidates of that size. Within a role the particles
    ascend, and then comes −1 for each that is missing."""
    sets, roles = sets_of(particles, size), labellings(shape, size)
    table = np.full((len(sets), len(roles), sum(shape)), -1)
    for number, own in enumerate(roles):
        for member, role in enumerate(own):
            table[:, number, sum(shape[:role]) + (own[:member] == role).sum()] = sets[:, member]
    return table


@cache
def _disjoint(particles: int, most: int, other_most: int) -> Array:
    return np.asarray(_bits(particles, most)[:, None] & _bits(particles, other_most) == 0, float)


@cache
def _splits(particles: int, size: int, most: int, other_most: int) -> tuple[Array, Array]:
    """[sets, splits]: the two parts of each way to divide a set of that size."""
    sets, first, second = sets_of(particles, size), [], []
    for taken in range(max(size - other_most, 0), min(most, size) + 1):
        for part in combinations(range(size), taken):
            first.append(set_numbers(particles, sets[:, list(part)]))
            second.append(set_numbers(particles, np.delete(sets, list(part), 1)))
    return np.stack(first, 1), np.stack(second, 1)


def gathered(values: Tensor, places: Array) -> Tensor:
    """The rows of `values` at an array of places."""
    index = torch.as_tensor(places.ravel(), device=values.device)
    return values.index_select(0, index).view(*places.shape, *values.shape[1:])


class SetWeights(NamedTuple):
    """For each set of up to `most` particles, the summed weight of the ways in which one or more
    parents use just that set."""

    values: Tensor
    """[sets, rows], in float64: these are products of exponentials."""
    most: int


def _joined(a: SetWeights, b: SetWeights, particles: int) -> SetWeights:
    most = min(a.most + b.most, particles)
    splits = (_splits(particles, size, a.most, b.most) for size in range(most + 1))
    sums = [(gathered(a.values, i) * gathered(b.values, j)).sum(1) for i, j in splits]
    return SetWeights(torch.cat(sums), most)


def weight_of_others(own: SetWeights, others: list[SetWeights], particles: int) -> Tensor:
    """[sets, rows]: for each of a parent's sets, the summed weight of all that the other parents
    can do with the particles that it leaves."""
    if not others:
        return torch.ones_like(own.values)
    together = others[0]
    for other in others[1:]:
        together = _joined(together, other, particles)
    apart = _disjoint(particles, own.most, together.most)
    return torch.as_tensor(apart, device=own.values.device) @ together.values


def best_disjoint(
    merits: list[Tensor], shapes: list[Shape], particles: int, count: Tensor, beam: int
) -> Tensor:
    """[rows, daughters]: whole candidates with the highest total merit that share no particle, or
    −1 where too few particles are left. Each parent's merits are [sets, labellings, rows] in
    (−1, 1], with −2 for what doesn't exist. The search keeps the `beam` best choices so far.

    Where a row's `count` of particles is too small for all parents, leaving one out gets a bonus
    until the last step. Otherwise an unlikely parent would take a later one's particles."""
    rows, device = merits[0].shape[2], merits[0].device
    total, used = merits[0].new_zeros(rows, 1), merits[0].new_zeros(rows, 1, particles)
    chosen = torch.zeros(rows, 1, 0, dtype=torch.long, device=device)
    scarce, bonus = (count < sum(map(sum, shapes))).to(total)[:, None], torch.zeros_like(total)
    for number, (merit, shape) in enumerate(zip(merits, shapes, strict=True)):
        table = daughters_of(shape, particles, sum(shape))
        table = np.concatenate([table, np.full_like(table[:1], -1)])  # the last set is empty
        members = torch.as_tensor((table[:, 0, :, None] == np.arange(particles)).sum(1)).to(used)
        best, labelling = merit.max(1)
        last = number + 1 == len(merits)
        total, offer = (total - bonus, 0 * scarce) if last else (total, BONUS * scarce)
        best = torch.cat([best.T, offer - torch.where(scarce > 0, 0.005, 1.5)], 1)
        totals = (total[..., None] + best[:, None] - 100 * (used @ members.T)).flatten(1)
        total, place = totals.topk(min(1 if last else beam, totals.shape[1]))
        earlier, own = (place // len(table))[..., None], place % len(table)
        bonus = bonus.gather(1, earlier[..., 0]) + offer * (own == len(table) - 1)
        roles = labelling.T.gather(1, own.clamp(max=len(table) - 2))
        used = used.gather(1, earlier.expand(-1, -1, particles)) + members[own]
        found = torch.as_tensor(table, device=device).flatten(0, 1)[own * table.shape[1] + roles]
        if number:
            found = torch.cat([chosen.gather(1, earlier.expand(-1, -1, chosen.shape[2])), found], 2)
        chosen = found
    return chosen[:, 0]
