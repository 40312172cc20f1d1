"""Which rows each step takes, and what happens between steps."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs
from hepnn.training.examples import Examples
from hepnn.training.objective import Objective, Targets

BLOCK = 100  # steps between looks at the loss, the clock and the progress bar
MOST_VALIDATIONS = 60
MOST_REVIVALS, REVIVAL_GAP, REVIVING_UNTIL, REVIVAL_SHARE = 100, 150, 0.6, 0.05


class Batches:
    """An epoch takes each training row once, pool by pool, in a new order."""

    def __init__(self, examples: Examples, objective: Objective, size: int, seed: int) -> None:
        self.examples, self.objective, self.seed = examples, objective, seed
        self.per_pool = math.ceil(examples.count / examples.pools / size)
        self.per_epoch = self.per_pool * examples.pools
        self.resident_targets = objective.targets(examples.resident)
        self._number = -1
        self._current: tuple[Inputs, Targets, Array] | None = None

    def pool_end(self, step: int) -> int:
        return (step // self.per_pool + 1) * self.per_pool

    def between(self, start: int, stop: int) -> tuple[Inputs, Targets, list[Array]]:
        number, first = divmod(start, self.per_pool)
        if number != self._number or self._current is None:
            self._current = None  # so that two pools are never held at once
            pool = self.examples.pool(number)
            resident = pool is self.examples.resident
            targets = self.resident_targets if resident else self.objective.targets(pool)
            # A pool with fewer rows than steps repeats some.
            rows = np.resize(pool.rows, max(len(pool.rows), self.per_pool))
            np.random.default_rng([self.seed, number]).shuffle(rows)
            self._number, self._current = number, (pool.inputs, targets, rows)
        inputs, targets, rows = self._current
        edges = [len(rows) * k // self.per_pool for k in range(first, first + stop - start + 1)]
        return inputs, targets, [rows[low:high] for low, high in pairwise(edges)]


@dataclass
class Timetable:
    steps: int
    per_epoch: int
    every_epoch: bool
    reviving: bool

    @cached_property
    def validation_gap(self) -> int:
        """An epoch, unless there are very few or very many."""
        epochs = self.steps / self.per_epoch
        if epochs < 6:
            return max(math.ceil(self.steps / 6), 1)
        return self.per_epoch * (1 if self.every_epoch else math.ceil(epochs / MOST_VALIDATIONS))

    @cached_property
    def revival_gap(self) -> int:
        return max(self.steps // MOST_REVIVALS, REVIVAL_GAP)

    @property
    def revivals(self) -> int:
        return int(self.reviving * REVIVING_UNTIL * self.steps / self.revival_gap)

    def next_stop(self, step: int) -> int:
        gaps = [BLOCK, self.validation_gap, *([self.revival_gap] * self.reviving)]
        return min(self.steps, *((step // gap + 1) * gap for gap in gaps))

    def validates(self, step: int) -> bool:
        return step == self.steps or step % self.validation_gap == 0

    def revives(self, step: int) -> bool:
        return self.reviving and step % self.revival_gap == 0 and self.revival_share(step) > 0

    def revival_share(self, step: int) -> float:
        return REVIVAL_SHARE * (1 - step / (REVIVING_UNTIL * self.steps))
