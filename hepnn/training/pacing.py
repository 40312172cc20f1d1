"""How many steps fit into `max_time`."""

import time
from collections.abc import Callable

import torch

from hepnn.training.schedule import BLOCK
from hepnn.training.trainer import Trainer


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@torch.no_grad()
def affordable_steps(
    make: Callable[[], Trainer], seconds: float, networks: int
) -> tuple[int, float]:
    """The steps and the seconds for each of that many networks, from timing the start of one."""
    began = time.perf_counter()
    trainer = make()
    trainer.schedule = trainer.plan(10**9)
    setup, broadcast = time.perf_counter() - began, trainer.ranks.broadcast
    done, size, per_step = 0, 1, 0.0
    while True:  # the first steps pay for allocations, so only the later half counts
        start, timed = done, time.perf_counter()
        while done < start + size:
            stop = min(start + size, done + BLOCK, trainer.batches.pool_end(done))
            trainer.advance(done, done := stop)
        per_step, size = (time.perf_counter() - timed) / size, 2 * size
        if broadcast(done > 2 and per_step * size > min(0.03 * seconds, 3)):
            break
    per_validation = _seconds(trainer.validate)
    per_revival = _seconds(lambda: trainer.revive(0, 0.05)) if trainer.reviving else 0
    left = 0.97 * ((seconds - (time.perf_counter() - began)) / networks - setup)
    left = max(left, seconds / networks / 4)
    steps = left / per_step
    # However long the validations take, the steps keep half of the time.
    fewest = steps / 2
    for _ in range(4):  # the number of validations depends on the number of steps
        schedule = trainer.plan(max(int(steps), 1))
        between = (
            per_validation / schedule.validation_gap
            + per_revival * schedule.revivals / schedule.planned
        )
        steps = max(left / (per_step + between), fewest)
    return broadcast((max(int(steps), 1), left))
