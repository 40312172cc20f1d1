"""Which rows each step takes, and what happens between steps."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from torch import Tensor

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError
from hepnn.core.inputs import Inputs
from hepnn.training.examples import Examples
from hepnn.training.objective import Objective, Targets

BLOCK = 100  # steps between looks at the loss, the clock and the progress bar
MOST_VALIDATIONS = 60
MOST_REVIVALS, REVIVAL_GAP, REVIVING_UNTIL, REVIVAL_SHARE = 100, 150, 0.6, 0.05


@dataclass
class ShuffleBuffer:
    """A pool's training rows in a random `order`. Batches are places in that."""

    inputs: Inputs
    targets: Targets
    order: Array
    table: Tensor | None = None
    """Whatever the gradients keep for each place."""


class Batches:
    """An epoch takes each training row once, pool by pool, in a new order. Past 100,000 rows it
    deals the shuffled deck in runs of 16, because single rows would each miss the CPU's cache."""

    def __init__(self, examples: Examples, objective: Objective, size: int, seed: int) -> None:
        self.examples, self.objective, self.seed = examples, objective, seed
        self.per_pool = math.ceil(examples.count / examples.pools / size)
        self.per_epoch = self.per_pool * examples.pools
        self.resident_targets = objective.targets(examples.resident)
        self._number, self._runs, self._shift = -1, np.zeros(0, int), 0
        self._deck: ShuffleBuffer | None = None
        self._run = 16 if examples.count > 100_000 and size >= 256 else 1

    def pool_end(self, step: int) -> int:
        return (step // self.per_pool + 1) * self.per_pool

    def between(self, start: int, stop: int) -> tuple[ShuffleBuffer, list[Array]]:
        number, first = divmod(start, self.per_pool)
        if number != self._number and self.examples.stream:
            self._deck = None  # so that two pools are never held at once
        deck = self._deck = self._deck or self._shuffled(number if self.examples.stream else 0)
        count, run = len(deck.order), self._run
        if number != self._number:
            random = np.random.default_rng([self.seed, number, 2])
            # A last, short run stays last.
            self._runs = np.r_[random.permutation(count // run), count // run]
            self._number, self._shift = number, int(random.integers(count))
        edges = [count * k // self.per_pool for k in range(first, first + stop - start + 1)]
        skipped = edges[0] // run
        runs = self._runs[skipped : -(-edges[-1] // run)]
        places = ((runs * run + self._shift)[:, None] + np.arange(run)).ravel()
        places[places >= count] -= count
        return deck, [places[a - skipped * run : b - skipped * run] for a, b in pairwise(edges)]

    def _shuffled(self, number: int) -> ShuffleBuffer:
        pool = self.examples.pool(number)
        if not len(pool.rows):
            raise TrainingError("too few events train to stream them; raise it", key=("memory",))
        resident = pool is self.examples.resident
        order = np.resize(pool.rows, max(len(pool.rows), self.per_pool))  # no batch is empty
        np.random.default_rng([self.seed, number]).shuffle(order)
        return ShuffleBuffer(
            pool.inputs, self.resident_targets if resident else self.objective.targets(pool), order
        )


@dataclass
class StepSchedule:
    """Everything is laid out for the `planned` steps. If there are to be fewer, all that follows
    the first third is squeezed."""

    planned: int
    steps: int
    per_epoch: int
    every_epoch: bool
    reviving: bool

    @property
    def pivot(self) -> int:
        return self.planned // 3

    def position(self, step: int) -> float:
        """The planned step that this one stands for."""
        if step <= self.pivot:
            return step
        return self.pivot + (step - self.pivot) * (self.planned - self.pivot) / (
            self.steps - self.pivot
        )

    @cached_property
    def validation_gap(self) -> int:
        """An epoch, unless there are very few or very many."""
        epochs = self.planned / self.per_epoch
        if epochs < 6:
            return max(math.ceil(self.planned / 6), 1)
        return self.per_epoch * (1 if self.every_epoch else math.ceil(epochs / MOST_VALIDATIONS))

    @cached_property
    def revival_gap(self) -> int:
        return max(self.planned // MOST_REVIVALS, REVIVAL_GAP)

    @property
    def revivals(self) -> int:
        return int(self.reviving * REVIVING_UNTIL * self.steps / self.revival_gap)

    def next_stop(self, step: int) -> int:
        gaps = [BLOCK, self.validation_gap, *([self.revival_gap] * self.reviving)]
        return min(
            self.pivot if step < self.pivot else self.steps,
            *((step // gap + 1) * gap for gap in gaps),
        )

    def validates(self, step: int) -> bool:
        return step == self.steps or step % self.validation_gap == 0

    def revives(self, step: int) -> bool:
        return self.reviving and step % self.revival_gap == 0 and self.revival_share(step) > 0

    def revival_share(self, step: int) -> float:
        return REVIVAL_SHARE * (1 - self.position(step) / (REVIVING_UNTIL * self.planned))
