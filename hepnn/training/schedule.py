"""The learning rate of each step, and what happens between steps."""

import math
from dataclasses import dataclass
from functools import cached_property

BLOCK = 100  # steps between looks at the loss, the clock and the progress bar
MOST_VALIDATIONS = 60
MOST_REVIVALS, REVIVAL_GAP, REVIVING_UNTIL, REVIVAL_SHARE = 100, 150, 0.6, 0.05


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


def rate_factor(schedule: str, step: float, steps: int) -> float:
    if schedule == "constant":
        return 1.0
    done = step / steps
    decay = min(1, 1.5 * (1 - done)) if schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return min(1, (step + 1) / (0.05 * steps)) * decay
