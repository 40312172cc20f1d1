"""Trains one network by gradient descent."""

import copy
import math
import time
from dataclasses import asdict, dataclass

import numpy as np
import torch

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import VALIDATION_ROWS
from hepnn.datasets.training_set import Batches
from hepnn.evaluation.estimate import Estimate
from hepnn.training import dense
from hepnn.training.checkpoints import Checkpoint, State
from hepnn.training.gradients import Gradients
from hepnn.training.learner import History, Learner
from hepnn.training.optim.recipes import Optimizers
from hepnn.training.ranks import ALONE, Ranks
from hepnn.training.revival import revive
from hepnn.training.schedule import StepSchedule, rate_factor

REVIVAL_ROWS = 8000
RECOVERIES, SETBACK = 4, 0.2
EXPLODED = 1e4  # losses are standardised, so an untrained network's is about 1


@dataclass
class _Place:
    """Where a training stands."""

    step: int = 0
    best_step: int = 0
    summed: float = 0.0
    summed_steps: int = 0
    finished: bool = False


class Trainer:
    """All that is random comes from the seed and the step, so a checkpoint needs no generator."""

    @torch.no_grad()
    def __init__(self, learner: Learner, ranks: Ranks = ALONE) -> None:
        self.learner, self.events, self.ranks = learner, learner.events, ranks
        self.recipe, self.settings = learner.config.recipe, learner.config.replayable
        for extension in learner.extensions:
            extension.initialise(learner)
        self.validation = learner.random.permutation(self.events.validation)[:VALIDATION_ROWS]
        self.validation_targets = learner.targets(self.events.table.take(self.validation))
        self.batches = Batches(self.events, self.recipe.batch_size, balanced=True)
        by_hand = dense.suits(learner)
        self.gradients = (dense.DenseGradients if by_hand else Gradients)(learner)
        self.live = [group.tensor for group in self.gradients.groups]
        self.best = [tensor.detach().clone() for tensor in self.live]
        self.averaged = [x.clone() for x in self.best] if self.recipe.averaging else self.live
        self.averaged_model = copy.deepcopy(learner.network).eval()
        self.optimizers = Optimizers(self.gradients.groups, self.recipe)
        self.reviving = by_hand and self.settings.revive is not False
        self.history, self.place = learner.history, _Place()
        self.history.steps = self.recipe.steps
        self.schedule = self.plan(self.settings.planned_steps or self.recipe.steps)

    def plan(self, steps: int) -> StepSchedule:
        every_epoch = bool(self.settings.epochs)
        return StepSchedule(steps, steps, self.batches.per_epoch, every_epoch, self.reviving)

    @torch.no_grad()
    def run(
        self,
        progress: Progress = SILENT,
        checkpoint: Checkpoint | None = None,
        seconds: float | None = None,
    ) -> History:
        """With `seconds`, the pace of the first third may cut the rest short."""
        if checkpoint and (saved := self.ranks.broadcast(checkpoint.load())):
            self._restore(*saved)
        schedule, place, saved_at = self.schedule, self.place, time.monotonic()
        schedule.steps, began = self.history.steps, (place.step, saved_at)
        progress.advance(place.step)
        while not place.finished:
            start, stop = (
                place.step,
                min(schedule.next_stop(place.step), self.batches.pool_end(place.step)),
            )
            self._account(self.advance(start, stop), stop - start, stop)
            place.step = stop
            if schedule.validates(stop):
                self._validate_and_keep()
                note = f"validation loss {self.history.validation[-1]:.4g}"
                progress.advance(0, note if len(self.validation) else "")
            if schedule.revives(stop):
                self.history.revived += self.revive(stop, schedule.revival_share(stop))
            if seconds and stop == schedule.pivot:
                affordable = int(seconds * (stop - began[0]) / (time.monotonic() - began[1]))
                steps = min(schedule.steps, max(affordable, 3 * stop // 2 + 1))
                schedule.steps = self.history.steps = self.ranks.broadcast(steps)
            progress.advance(stop - start)
            due = time.monotonic() - saved_at >= self.settings.checkpoint
            if checkpoint and due and self.ranks.rank == 0:
                self._save(checkpoint)
                saved_at = time.monotonic()
        progress.advance(self.recipe.steps - place.step)
        self.gradients.write(self.best, self.learner.scorer.network)
        self.learner.scorer.eval().zero_grad()
        return self.history

    def advance(self, start: int, stop: int) -> float:
        """Take these steps, which lie in one pool; return their summed loss."""
        seed = np.random.SeedSequence([self.events.seed, start, self.ranks.rank]).generate_state(1)
        torch.default_generator.manual_seed(int(seed[0]))
        if self.learner.device.type == "cuda":
            torch.cuda.manual_seed_all(int(seed[0]))
        buffer, batches = self.batches.between(start, stop)
        if self.ranks.size > 1:  # no rank is left without a row
            batches = [rows[self.ranks.rank % len(rows) :: self.ranks.size] for rows in batches]
        losses, setback = [], SETBACK**self.history.recoveries
        self.learner.done = self.schedule.position(start) / self.schedule.planned
        for number, loss in enumerate(self.gradients.over(buffer, batches), start):
            self.learner.done = self.schedule.position(number + 1) / self.schedule.planned
            if self.ranks.size > 1:
                self.ranks.average([loss, *(x.grad for x in self.live if x.grad is not None)])
            factor = rate_factor(
                self.settings.schedule, self.schedule.position(number), self.schedule.planned
            )
            self.optimizers.step(setback * factor)
            for extension in self.learner.extensions:
                extension.after_step(self.learner, number + 1)
            if self.recipe.averaging:
                decay = min(self.recipe.averaging, number / (number + 9))
                torch._foreach_lerp_(self.averaged, self.live, 1 - decay)
            losses.append(loss)
        return torch.stack(losses).sum().item()

    def _account(self, summed: float, steps: int, stop: int) -> None:
        """Count these steps' loss or, if they diverged, go back to the best weights."""
        if abs(summed) < EXPLODED * steps and all(x.isfinite().all() for x in self.live):
            self.place.summed += summed
            self.place.summed_steps += steps
            return
        left_nothing = stop == self.schedule.steps and not self.place.best_step
        if self.history.recoveries == RECOVERIES or left_nothing:
            raise TrainingError(
                f"training diverged by step {stop}. Lower train.learning_rate from "
                f"{self.recipe.learning_rate:g}, or look for extreme weights and inputs"
            )
        self.history.recoveries += 1
        for weights in (self.live, self.averaged):
            torch._foreach_copy_(weights, self.best)
        self.optimizers = Optimizers(self.gradients.groups, self.recipe)

    def validate(self) -> Estimate:
        """The averaged network's validation loss."""
        self.gradients.write(self.averaged, self.averaged_model)
        if not len(self.validation):
            return Estimate(math.nan, math.nan)
        outputs = self.learner.loss.validation_outputs(
            self.averaged_model, self.events.table, self.validation
        )
        return self.learner.validation_loss(
            torch.from_numpy(outputs), self.validation_targets, self.validation
        )

    def _validate_and_keep(self) -> None:
        history, place, schedule = self.history, self.place, self.schedule
        loss, error = self.ranks.broadcast(self.validate())
        training = place.summed / place.summed_steps if place.summed_steps else math.nan
        epoch = place.step / self.batches.per_epoch
        self.learner.record(place.step, epoch, (training, loss), self.averaged_model)
        settled = max((each.settled for each in self.learner.extensions), default=0)
        better = (
            not place.best_step
            or not len(self.validation)
            or schedule.position(place.best_step) < settled * schedule.planned
            or loss <= history.validation[history.best]
        )
        if place.summed_steps and better and not (len(self.validation) and math.isnan(loss)):
            torch._foreach_copy_(self.best, self.averaged)
            history.best, history.validation_error = len(history.epoch) - 1, error
            place.best_step = place.step
        place.summed, place.summed_steps = 0.0, 0
        patience = (self.settings.patience or math.inf) * self.batches.per_epoch
        stop = self.ranks.broadcast(self.learner.stop) or place.step - place.best_step >= patience
        place.finished = stop or place.step == self.schedule.steps
        history.stopped_early = place.finished and place.step < self.schedule.steps
        if place.finished and not place.best_step:
            raise TrainingError("training diverged: the validation loss was never finite")

    def revive(self, step: int, share: float) -> int:
        gradients = self.gradients
        assert isinstance(gradients, dense.DenseGradients)
        random = np.random.default_rng([self.events.seed, step])
        rows: Array = random.choice(self.events.rows, REVIVAL_ROWS)
        x = gradients.standardised(self.events.table.inputs, rows).T
        moved = revive(gradients.matrices, gradients.activate, x, share * self.recipe.recycling)
        if moved and self.recipe.averaging:  # the average of two different nodes means nothing
            torch._foreach_copy_(self.averaged, self.live)
        return moved

    def _weights(self) -> dict[str, State]:
        buffers = list(self.gradients.network.buffers())
        lists = {
            "live": self.live,
            "averaged": self.averaged,
            "best": self.best,
            "buffers": buffers,
        }
        return {name: {str(n): x for n, x in enumerate(own)} for name, own in lists.items()}

    def _save(self, checkpoint: Checkpoint) -> None:
        notes = {"history": asdict(self.history), "place": asdict(self.place)}
        checkpoint.save(notes, optimiser=self.optimizers.state(), **self._weights())

    def _restore(self, notes: dict[str, dict[str, object]], groups: dict[str, State]) -> None:
        vars(self.history).update(notes["history"])
        vars(self.place).update(notes["place"])
        self.optimizers.load(groups.get("optimiser", {}))
        for group, state in self._weights().items():
            for name, tensor in state.items():
                tensor.copy_(groups[group][name])
