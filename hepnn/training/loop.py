"""Trains one network."""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError
from hepnn.core.progress import SILENT, Progress
from hepnn.models.base import Recipe
from hepnn.models.batches import apply, tensors
from hepnn.models.scorer import Scorer
from hepnn.training import losses
from hepnn.training.examples import Examples
from hepnn.training.optimisers import Optimiser, rate_factor
from hepnn.workflow.learning import Train

CALIBRATION_ROWS = 20_000
VALIDATION_ROWS = 50_000
MOST_VALIDATIONS = 60


@dataclass
class History:
    """The losses at each validation, and which of those was kept."""

    epoch: list[float] = field(default_factory=list)
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best: int = 0
    validation_error: float = math.nan


class Trainer:
    """`settings` has its device, precision and loss resolved."""

    def __init__(
        self, scorer: Scorer, examples: Examples, recipe: Recipe, settings: Train, seed: int
    ) -> None:
        self.scorer, self.examples, self.recipe, self.settings = scorer, examples, recipe, settings
        self.device = torch.device(settings.device)
        self.random = np.random.default_rng(seed)
        some = self.random.permutation(examples.training)[:CALIBRATION_ROWS]
        with torch.no_grad():
            scorer.network.calibrate(tensors(examples.inputs, some))
        self.validation = self.random.permutation(examples.validation)[:VALIDATION_ROWS]
        self.truth = self._truth().to(self.device)
        self.weight = torch.from_numpy(examples.weight).to(self.device)
        weight = examples.weight[examples.training].astype(np.float64)
        self.effective_rows = float(weight.sum() ** 2 / np.square(weight).sum())
        self.loss = self._loss()
        self.network = scorer.to(self.device).network.train()
        self.average = copy.deepcopy(self.network).eval()
        self.optimiser = Optimiser(self.network, recipe)
        self.batches = self._batches()
        self.steps_per_epoch = math.ceil(len(examples.training) / recipe.batch_size)
        self._live: list[torch.Tensor] = list(self.network.parameters())
        self._averaged: list[torch.Tensor] = list(self.average.parameters())

    def _truth(self) -> torch.Tensor:
        truth = self.examples.truth
        if not self.examples.regression:
            return torch.from_numpy(truth).long()
        known = truth[self.examples.training]
        centre, scale = known.mean(0), np.where(np.ptp(known, axis=0) > 0, known.std(0), 1)
        for px in self.scorer.network.layout.vectors if self.scorer.network.turns_vectors else ():
            centre[px : px + 2], scale[px : px + 2] = 0, scale[px : px + 2].mean()
        self.scorer.centre.copy_(torch.from_numpy(centre))
        self.scorer.scale.copy_(torch.from_numpy(scale))
        return torch.from_numpy((truth - centre) / scale).float()

    def _loss(self) -> losses.Loss:
        rows = self.examples.training
        signed = bool((self.examples.weight[np.r_[rows, self.validation]] < 0).any())
        if not self.examples.regression:
            return losses.cross_entropy(signed)
        limits = (self.truth[rows].amin(0), self.truth[rows].amax(0)) if signed else None
        return losses.regression(self.settings.loss or "mse", limits)

    def _batches(self) -> Iterator[Array]:
        while True:
            shuffled = self.random.permutation(self.examples.training)
            yield from np.array_split(shuffled, self.steps_per_epoch)

    def step(self, number: int) -> torch.Tensor:
        rows = next(self.batches)
        index = torch.from_numpy(rows).to(self.device)
        batch = tensors(self.examples.inputs, rows, self.device)
        with torch.autocast(
            self.device.type, torch.bfloat16, self.settings.precision == "bfloat16"
        ):
            outputs = self.network.opinions(batch)
        loss = self.loss(outputs.float(), self.truth[index], self.weight[index]).mean()
        for parameter in self._live:
            parameter.grad = None
        torch.autograd.backward(loss + self.network.penalty(self.effective_rows))
        self.optimiser.step(rate_factor(self.settings.schedule, number, self.recipe.steps))
        with torch.no_grad():
            decay = min(self.recipe.averaging, number / (number + 9))
            torch._foreach_lerp_(self._averaged, self._live, 1 - decay)
        return loss.detach()

    def validate(self) -> tuple[float, float]:
        """The averaged network's validation loss, and its error."""
        if not len(rows := self.validation):
            return math.nan, math.nan
        outputs = apply(self.average, self.examples.inputs, rows, self.network.outputs)
        weight = self.weight[rows]
        each = self.loss(torch.from_numpy(outputs)[None].to(self.device), self.truth[rows], weight)
        total = weight.sum() if weight.sum() > 0 else weight.abs().sum()
        mean = each.sum() / total
        return mean.item(), ((each - mean * weight).norm() / total).item()

    def validation_steps(self, steps: int) -> int:
        """Steps between validations: an epoch, unless there are very few or very many."""
        epochs = steps / self.steps_per_epoch
        if epochs < 6:
            return max(math.ceil(steps / 6), 1)
        every = 1 if self.settings.epochs else math.ceil(epochs / MOST_VALIDATIONS)
        return self.steps_per_epoch * every

    def run(self, progress: Progress = SILENT) -> History:
        history, best, best_step = History(), None, 0
        steps, interval = self.recipe.steps, self.validation_steps(self.recipe.steps)
        patience = (self.settings.patience or math.inf) * self.steps_per_epoch
        for start in range(0, steps, interval):
            stop, running = min(start + interval, steps), torch.zeros((), device=self.device)
            for number in range(start, stop):
                running += self.step(number)
                progress.advance(1)
            loss, error = self.validate()
            if not all(p.isfinite().all() for p in (running, *self._averaged)):
                raise TrainingError(
                    f"training diverged by step {stop}. Lower train.learning_rate from "
                    f"{self.recipe.learning_rate:g}, or look for extreme weights and inputs"
                )
            history.epoch.append(stop / self.steps_per_epoch)
            history.training.append(running.item() / (stop - start))
            history.validation.append(loss)
            if best is None or not loss > history.validation[history.best]:
                best, best_step = copy.deepcopy(self.average.state_dict()), stop
                history.best, history.validation_error = len(history.epoch) - 1, error
            progress.advance(0, f"validation loss {loss:.4g}" if len(self.validation) else "")
            if stop - best_step >= patience:
                progress.advance(steps - stop)
                break
        self.network.load_state_dict(best or {})
        self.scorer.eval()
        return history

    def affordable_steps(self, seconds: float) -> int:
        """Time a few steps and a validation; this trainer is spent afterwards."""
        self.step(0).item()  # the first one pays for allocations
        start, done = time.perf_counter(), 0
        while done < 3 or time.perf_counter() - start < min(0.02 * seconds, 3):
            self.step(done := done + 1).item()
        per_step = (time.perf_counter() - start) / done
        timed = time.perf_counter()
        self.validate()
        per_validation = time.perf_counter() - timed
        left = 0.95 * (seconds - (time.perf_counter() - start))
        steps = left / per_step
        for _ in range(3):  # the number of validations depends on the number of steps
            steps = left / (per_step + per_validation / self.validation_steps(max(int(steps), 1)))
        return max(int(steps), 1)
