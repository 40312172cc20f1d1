"""Finds each parent's daughters in a list, with the states of the interaction network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from math import factorial, log

import numpy as np
import torch
from torch import Tensor, nn

from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Layout
from hepnn.core.parents import MOST_PARTICLES, NONE
from hepnn.models import pretrained
from hepnn.models.base import ACTIVATIONS, Batch, Recipe
from hepnn.models.candidates import (
    SetWeights,
    Shape,
    best_disjoint,
    daughters_of,
    first_set,
    gathered,
    labellings,
    set_numbers,
    sets_of,
    weight_of_others,
)
from hepnn.models.found_parents import as_outputs, in_role_order
from hepnn.models.invariants import Cloud
from hepnn.models.layers import Head, full_precision
from hepnn.models.particle_network import OWN_FEATURES, ParticleNetwork
from hepnn.models.shortcuts import Linear
from hepnn.models.subsets import Subsets

CONTEXT = 4  # of each other list, the hardest particles that are seen
BEAM = 4
LARGEST_LOGIT = 100  # so that a product of six parents' weights stays within float64


class Assigner(ParticleNetwork):
    """A candidate's logit is a sum of terms from the states of its particles, their pairs and so
    on. The probability of an event's assignment is the product of its candidates' weights, over
    the sum for all assignments that use no particle twice."""

    body: Subsets

    def __init__(
        self,
        layout: Layout,
        outputs: int,
        *,
        nodes: int = pretrained.SIZES["nodes"],
        message: int = pretrained.SIZES["message"],
        depth: int = pretrained.SIZES["depth"],
        activation: str = "silu",
    ) -> None:
        if (assignment := layout.assignment) is None:
            raise WorkflowError("'assigner' needs the workflow key 'assign'")
        largest = max(parent.size for parent in assignment.parents)
        # The daughters' list comes first, so its particles have the first places.
        groups = sorted(
            (
                replace(g, size=max(g.size, largest, 3))
                if g.name == assignment.source
                else replace(g, size=min(g.size, CONTEXT))
                for g in layout.groups
                if g.momentum != "none"
            ),
            key=lambda group: group.name != assignment.source,
        )
        super().__init__(layout, outputs, groups, nodes)
        self.assignment, slots = assignment, sum(group.size for group in groups)
        if slots > (most := MOST_PARTICLES if largest < 4 else 16):
            raise WorkflowError(
                f"the network would see {slots} particles, and it can take {most}. Give "
                f"'{assignment.source}' or the other lists a lower 'max'",
                key=("inputs",),
            )
        sizes = {"nodes": nodes, "message": message, "depth": depth}
        self.like_pretrained = sizes.items() <= pretrained.SIZES.items() and activation == "silu"
        reach = (slots,) * max(largest, 3)
        self.body = Subsets(slots, True, nodes, min(message, nodes), depth, activation, reach)
        self.shapes = [assignment.parents[kind[0]].shape for kind in assignment.kinds]
        self.terms = Head([nodes], sum(map(len, map(_channels, self.shapes))), activation)
        self.wholes = nn.ModuleList(_Whole(shape, nodes, activation) for shape in self.shapes)

    def recipe(self, rows: int, regression: bool) -> Recipe:
        return _recipe(rows, 2.5)

    def pretrained_recipe(self, rows: int, regression: bool) -> Recipe | None:
        return _recipe(rows, 1) if self.like_pretrained else None

    def load_pretrained(self) -> None:
        pretrained.load_pretrained(self, self.groups, OWN_FEATURES)

    def scoring_rows(self, particles: int) -> int:
        return min(max(60_000 // self.body.states(max(particles, self.body.fewest)), 32), 512)

    def ranks(self, lists: list[Tensor]) -> list[int]:
        return list(range(sum(particles.shape[1] for particles in lists)))

    def _logits(self, cloud: Cloud, particles: Tensor, count: Tensor) -> list[list[Tensor]]:
        """For each kind of parent and each size, [sets, labellings, rows]. `count` says how many
        of each row's first places may be daughters."""
        width = particles.shape[1]
        among = min(width, self.groups[0].size)
        states = self.body.subset_states(cloud, particles)
        terms = self.terms(states.flatten(0, 1))
        terms = terms.view(len(states), -1, terms.shape[1]).mT
        each = terms.split_with_sizes([len(_channels(shape)) for shape in self.shapes], 1)
        orders, logits = states.split_with_sizes(self.body.counts(width)), []
        for shape, own, whole in zip(self.shapes, each, self.wholes, strict=True):
            flat, by_size = own.flatten(0, 1), [torch.zeros_like(terms[:1, :1]).double()]
            for size in range(1, sum(shape) + 1):
                total = gathered(flat, _terms(shape, among, width, size)).sum(2)
                if size == sum(shape):
                    total = total + whole(orders, among)
                last = torch.as_tensor(sets_of(among, size)[:, -1:, None], device=count.device)
                total = total.clamp(-LARGEST_LOGIT, LARGEST_LOGIT).double()
                by_size.append(torch.where(last < count, total, -torch.inf))
            logits.append(by_size)
        return logits

    def _others(self, logits: list[list[Tensor]], kinds: int) -> list[tuple[Tensor, Tensor]]:
        """For the first `kinds`: each set's `weight_of_others`, and the weight of everything."""
        among, numbers = len(logits[0][1]), self.assignment.kinds
        weights = [
            SetWeights(torch.cat([x.exp().sum(1) for x in own]), len(own) - 1) for own in logits
        ]
        found = []
        for kind, own in enumerate(weights[:kinds]):
            others = [
                w for k, w in enumerate(weights) for _ in range(len(numbers[k]) - (k == kind))
            ]
            rest = weight_of_others(own, others, among)
            found.append((rest, (own.values * rest).sum(0)))
        return found

    def _by_parts(self, batch: Batch, work: Callable[..., Tensor], *more: Tensor) -> Tensor:
        cloud, particles, _ = self.embedded(batch)
        count = (~batch[self.assignment.source][..., 0].isnan()).sum(1)
        return self.in_parts(work, cloud, particles, count, *more)

    def _ranking(self, batch: Batch) -> Tensor:
        """[rows, places]: where in the batch's list each place's particle is."""
        return self.hardest_first(batch[self.assignment.source])

    def log_likelihood(self, batch: Batch, truth: Tensor) -> Tensor:
        """Of [rows, daughters] indices into the batch's list, which are negative where missing."""
        places = self._ranking(batch).argsort(1).gather(1, truth.clamp(min=0))
        places = in_role_order(torch.where(truth < 0, NONE, places), self.assignment)
        return self._by_parts(batch, self._log_likelihood, places)

    def _log_likelihood(
        self, cloud: Cloud, particles: Tensor, count: Tensor, truth: Tensor
    ) -> Tensor:
        logits, columns = self._logits(cloud, particles, count), self.assignment.columns
        total = -self._others(logits, 1)[0][1].log()
        for own, shape, numbers in zip(logits, self.shapes, self.assignment.kinds, strict=True):
            flat = torch.cat([x.flatten(0, 1) for x in own]).T
            daughters = torch.stack([truth[:, columns[k]] for k in numbers], 1)
            total = total + flat.gather(1, _numbers(daughters, shape, len(own[1]))).sum(1)
            # Interchangeable parents have this assignment in each of their distinct orders.
            empty = (daughters < 0).all(2).sum(1)
            total = total + log(factorial(len(numbers))) - torch.lgamma(empty + 1.0)
        return total.float()

    def forward(self, batch: Batch) -> Tensor:
        found, daughters = self._by_parts(batch, self._found), len(self.assignment.daughters)
        places, probabilities = found[:, :daughters].long(), found[:, daughters:]
        with full_precision(found):
            particles = batch[self.assignment.source]
            return as_outputs(
                self.assignment, particles, self._ranking(batch), places, probabilities
            )

    def _found(self, cloud: Cloud, particles: Tensor, count: Tensor) -> Tensor:
        """The daughters' places, and then each parent's probability."""
        logits, kinds = self._logits(cloud, particles, count), self.assignment.kinds
        among = len(logits[0][1])
        merits: dict[int, Tensor] = {}
        for own, (rest, total), numbers in zip(
            logits, self._others(logits, len(kinds)), kinds, strict=True
        ):
            # The chance that a candidate is one of these parents, whatever the others are.
            rest = rest[first_set(among, len(own) - 1) :, None]
            merits |= dict.fromkeys(numbers, own[-1] + (rest * (len(numbers) / total)).log())
        parents = self.assignment.parents
        logs = [merits[k] for k in range(len(parents))]
        # The most parents that can be expected to be right. The logarithm ranks hopeless ones.
        expected = {id(x): torch.where(x > -1e4, x.exp() + 1e-4 * x, -2.0) for x in logs}
        shapes = [parent.shape for parent in parents]
        places = best_disjoint([expected[id(x)] for x in logs], shapes, among, count, BEAM)
        chances = []
        for chance, shape, columns in zip(logs, shapes, self.assignment.columns, strict=True):
            table = torch.as_tensor(daughters_of(shape, among, sum(shape)), device=places.device)
            code = _code(table.flatten(0, 1), among)[:, None] == _code(places[:, columns], among)
            chances.append(torch.where(code, chance.flatten(0, 1), -torch.inf).amax(0).exp())
        return torch.cat([places.float(), torch.stack(chances, 1).float()], 1)


def _recipe(rows: int, length: float) -> Recipe:
    """Each event has many candidates to teach, so about seven epochs will do. Longer trainings
    find no more parents, and are too sure of them."""
    steps, decay = length * max(150, 0.11 * rows**0.85), min(0.5, 0.4 * (5000 / rows) ** 0.5)
    return Recipe(int(steps), min(256, max(rows // 16, 8)), 1.6e-2, decay, averaging=0.99)


class _Whole(nn.Module):
    """A term for a candidate with all its daughters, from its own state and those of its roles
    together. It can tell that a W's mass and its top's are too high by the same amount."""

    def __init__(self, shape: Shape, nodes: int, activation: str) -> None:
        super().__init__()
        self.shape, hidden = shape, max(nodes // 2, 1)
        self.own = Linear(nodes, hidden)
        self.roles = nn.ModuleList(Linear(nodes, hidden, bias=False) for _ in shape)
        self.activation, self.output = ACTIVATIONS[activation](), Linear(hidden, 1, bias=False)

    def forward(self, orders: Sequence[Tensor], among: int) -> Tensor:
        """[sets, labellings, rows], from the states of the subsets of each size."""
        size, width = sum(self.shape), len(orders[0])
        table = daughters_of(self.shape, among, size)

        def of(layer: nn.Module, sets: Array) -> Tensor:
            numbers = set_numbers(width, sets) - first_set(width, sets.shape[-1])
            return gathered(layer(orders[sets.shape[-1] - 1]), numbers)

        hidden = of(self.own, table[:, :1])
        for layer, sets in zip(
            self.roles, np.split(table, np.cumsum(self.shape)[:-1], 2), strict=True
        ):
            hidden = hidden + of(layer, sets)
        with full_precision(hidden):
            return torch.matmul(self.activation(hidden).float(), self.output.weight[0])


@cache
def _channels(shape: Shape) -> dict[tuple[Shape, Shape], int]:
    """A state has a term for each pair of: how many daughters of each role a candidate has, and
    how many of those are the state's own particles."""
    counts = list(product(*(range(n + 1) for n in shape)))
    pairs = [(a, b) for a in counts for b in counts[1:] if all(np.greater_equal(a, b))]
    return {pair: number for number, pair in enumerate(pairs)}


@cache
def _terms(shape: Shape, among: int, width: int, size: int) -> Array:
    """[sets, labellings, terms]: the places, in [subsets · channels], of each candidate's terms."""
    sets, channels, terms = sets_of(among, size), _channels(shape), []

    def counts(roles: Array) -> Shape:
        return tuple(np.bincount(roles, minlength=len(shape)).tolist())

    for part in (list(c) for k in range(size) for c in combinations(range(size), k + 1)):
        state = set_numbers(width, sets[:, part]) - 1  # the empty set has none
        channel = [channels[counts(own), counts(own[part])] for own in labellings(shape, size)]
        terms.append(state[:, None] * len(channels) + channel)
    return np.stack(terms, 2)


def _code(daughters: Tensor, among: int) -> Tensor:
    """One number for the places along the last axis."""
    digits = (among + 1) ** np.arange(daughters.shape[-1])
    return ((daughters + 1) * torch.as_tensor(digits, device=daughters.device)).sum(-1)


def _numbers(daughters: Tensor, shape: Shape, among: int) -> Tensor:
    """Each one's place among the candidates of all sizes."""
    numbers = torch.as_tensor(_number_by_code(shape, among), device=daughters.device)
    return numbers[_code(daughters, among)]


@cache
def _number_by_code(shape: Shape, among: int) -> Array:
    tables = [daughters_of(shape, among, size) for size in range(sum(shape) + 1)]
    every = np.concatenate([x.reshape(-1, sum(shape)) for x in tables])
    numbers = np.zeros((among + 1) ** sum(shape), np.int64)
    numbers[_code(torch.from_numpy(every), among).numpy()] = np.arange(len(every))
    return numbers
