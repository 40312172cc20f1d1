"""Trains one network."""

import copy
import math
import time
from dataclasses import asdict, dataclass, field

import numpy as np
import torch

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import VALIDATION_ROWS
from hepnn.models.batches import apply, tensors
from hepnn.training import dense
from hepnn.training.checkpoints import Checkpoint, State
from hepnn.training.config import ResolvedConfig
from hepnn.training.examples import Examples
from hepnn.training.extensions.pretraining import pretrain
from hepnn.training.gradients import Gradients
from hepnn.training.objective import Objective, rows_of
from hepnn.training.optim.recipes import Optimiser, rate_factor
from hepnn.training.ranks import ALONE, Ranks
from hepnn.training.revival import revive
from hepnn.training.schedule import Batches, StepSchedule

CALIBRATION_ROWS = 20_000
REVIVAL_ROWS = 8000
RECOVERIES, SETBACK = 4, 0.2
SETTLED = 0.8  # a decorrelated network is kept only from this share of the steps on
EXPLODED = 1e4  # losses are standardised, so an untrained network's is about 1


@dataclass
class History:
    """The losses at each validation, and which of those was kept."""

    epoch: list[float] = field(default_factory=list)
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best: int = 0
    validation_error: float = math.nan
    recoveries: int = 0
    revived: int = 0
    steps: int = 0
    """The length of its schedule."""
    stopped_early: bool = False


@dataclass
class _Place:
    """Where a training stands."""

    step: int = 0
    best_step: int = 0
    summed: float = 0.0
    summed_steps: int = 0
    finished: bool = False


class Trainer:
    """All that is random comes from the seed and the step, so no generator is saved."""

    @torch.no_grad()
    def __init__(
        self, config: ResolvedConfig, examples: Examples, seed: int, ranks: Ranks = ALONE
    ) -> None:
        self.examples, self.seed, self.ranks = examples, seed, ranks
        self.recipe, self.settings = config.recipe, config.replayable
        self.scorer = config.build(seed)
        resident, random = examples.resident, np.random.default_rng(seed)
        some = random.choice(resident.rows, min(CALIBRATION_ROWS, len(resident.rows)), False)
        self.scorer.network.calibrate(tensors(resident.inputs, some))
        self.objective = Objective(config, self.scorer, examples)
        network = self.scorer.to(self.objective.device).network.train()
        if self.settings.pretrain:
            pretrain(network, examples, self.settings.pretrain, random)
        self.validation = random.permutation(examples.validation)[:VALIDATION_ROWS]
        self.batches = Batches(examples, self.objective, self.recipe.batch_size, seed)
        self.validation_targets = rows_of(self.batches.resident_targets, self.validation)
        weight = resident.values["weight"][resident.rows].astype(np.float64)
        effective = (
            weight.sum() ** 2 / np.square(weight).sum() * max(examples.count / len(weight), 1)
        )
        kind = dense.DenseGradients if dense.suits(network) else Gradients
        self.gradients = kind(network, self.objective, float(effective))
        self.live = [tunable.tensor for tunable in self.gradients.tunables]
        self.best = [tensor.detach().clone() for tensor in self.live]
        self.averaged = [x.clone() for x in self.best] if self.recipe.averaging else self.live
        self.averaged_model = copy.deepcopy(network).eval()
        self.optimiser = Optimiser(self.gradients.tunables, self.recipe)
        self.reviving = kind is dense.DenseGradients and self.settings.revive is not False
        self.history, self.place = History(steps=self.recipe.steps), _Place()
        self.table = self.timetable(self.settings.planned_steps or self.recipe.steps)

    def timetable(self, planned: int) -> StepSchedule:
        return StepSchedule(
            planned, planned, self.batches.per_epoch, bool(self.settings.epochs), self.reviving
        )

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
        table, place, saved_at = self.table, self.place, time.monotonic()
        table.steps, began = self.history.steps, (place.step, saved_at)
        progress.advance(place.step)
        while not place.finished:
            start, stop = (
                place.step,
                min(table.next_stop(place.step), self.batches.pool_end(place.step)),
            )
            self._account(self.advance(start, stop), stop - start, stop)
            place.step = stop
            if table.validates(stop):
                self._validate_and_keep()
                note = f"validation loss {self.history.validation[-1]:.4g}"
                progress.advance(0, note if len(self.validation) else "")
            if table.revives(stop):
                self.history.revived += self.revive(stop, table.revival_share(stop))
            if seconds and stop == table.pivot:
                affordable = int(seconds * (stop - began[0]) / (time.monotonic() - began[1]))
                steps = min(table.steps, max(affordable, 3 * stop // 2 + 1))
                table.steps = self.history.steps = self.ranks.broadcast(steps)
            progress.advance(stop - start)
            due = time.monotonic() - saved_at >= self.settings.checkpoint
            if checkpoint and due and self.ranks.rank == 0:
                self._save(checkpoint)
                saved_at = time.monotonic()
        progress.advance(self.recipe.steps - place.step)
        self.gradients.write(self.best, self.scorer.network)
        self.scorer.eval().zero_grad()
        return self.history

    def advance(self, start: int, stop: int) -> float:
        """Take these steps, which lie in one pool; return their summed loss."""
        seed = np.random.SeedSequence([self.seed, start, self.ranks.rank]).generate_state(1)
        torch.default_generator.manual_seed(int(seed[0]))
        if self.objective.device.type == "cuda":
            torch.cuda.manual_seed_all(int(seed[0]))
        deck, batches = self.batches.between(start, stop)
        if self.ranks.size > 1:  # no rank is left without a row
            batches = [rows[self.ranks.rank % len(rows) :: self.ranks.size] for rows in batches]
        losses, setback = [], SETBACK**self.history.recoveries
        self.objective.reach(self.table.position(start) / self.table.planned)
        for number, loss in enumerate(self.gradients.over(deck, batches), start):
            self.objective.reach(self.table.position(number + 1) / self.table.planned)
            if self.ranks.size > 1:
                self.ranks.average([loss, *(x.grad for x in self.live if x.grad is not None)])
            factor = rate_factor(
                self.settings.schedule, self.table.position(number), self.table.planned
            )
            self.optimiser.step(setback * factor)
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
        left_nothing = stop == self.table.steps and not self.place.best_step
        if self.history.recoveries == RECOVERIES or left_nothing:
            raise TrainingError(
                f"training diverged by step {stop}. Lower train.learning_rate from "
                f"{self.recipe.learning_rate:g}, or look for extreme weights and inputs"
            )
        self.history.recoveries += 1
        for weights in (self.live, self.averaged):
            torch._foreach_copy_(weights, self.best)
        self.optimiser = Optimiser(self.gradients.tunables, self.recipe)

    def validate(self) -> tuple[float, float]:
        """The averaged network's validation loss, and its error."""
        if not len(self.validation):
            return math.nan, math.nan
        self.gradients.write(self.averaged, self.averaged_model)
        inputs, device = self.examples.resident.inputs, self.objective.device
        outputs = torch.from_numpy(
            apply(self.averaged_model, inputs, self.validation, self.averaged_model.outputs)
        )
        return self.objective.validation(
            outputs.to(device), self.validation_targets, self.validation
        )

    def _validate_and_keep(self) -> None:
        history, place = self.history, self.place
        loss, error = self.ranks.broadcast(self.validate())
        history.epoch.append(place.step / self.batches.per_epoch)
        history.training.append(
            place.summed / place.summed_steps if place.summed_steps else math.nan
        )
        history.validation.append(loss)
        better = (
            not place.best_step
            or not len(self.validation)
            or (
                self.settings.decorrelate
                and self.table.position(place.best_step) < SETTLED * self.table.planned
            )
            or loss <= history.validation[history.best]
        )
        if place.summed_steps and better and not (len(self.validation) and math.isnan(loss)):
            torch._foreach_copy_(self.best, self.averaged)
            history.best, history.validation_error = len(history.epoch) - 1, error
            place.best_step = place.step
        place.summed, place.summed_steps = 0.0, 0
        patience = (self.settings.patience or math.inf) * self.batches.per_epoch
        place.finished = place.step == self.table.steps or place.step - place.best_step >= patience
        history.stopped_early = place.finished and place.step < self.table.steps
        if place.finished and not place.best_step:
            raise TrainingError("training diverged: the validation loss was never finite")

    def revive(self, step: int, share: float) -> int:
        gradients = self.gradients
        assert isinstance(gradients, dense.DenseGradients)
        resident = self.examples.resident
        rows: Array = np.random.default_rng([self.seed, step]).choice(resident.rows, REVIVAL_ROWS)
        x = gradients.standardised(resident.inputs, rows).T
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
        checkpoint.save(notes, optimiser=self.optimiser.state(), **self._weights())

    def _restore(self, notes: dict[str, dict[str, object]], groups: dict[str, State]) -> None:
        vars(self.history).update(notes["history"])
        vars(self.place).update(notes["place"])
        self.optimiser.load(groups["optimiser"])
        for group, state in self._weights().items():
            for name, tensor in state.items():
                tensor.copy_(groups[group][name])
