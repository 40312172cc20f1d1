"""What one network's training minimises."""

import numpy as np
import torch
from torch import Tensor

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import error_of
from hepnn.models.scorer import Scorer
from hepnn.training import losses
from hepnn.training.config import ResolvedConfig
from hepnn.training.examples import Examples, Pool

Targets = dict[str, Tensor]
CORRELATED_ROWS = 2000
FAINT = 1e-3  # without it, an untrained network's faint output would get a huge gradient


class Objective:
    """Sets the scorer's scaling of the targets, and standardises them with it."""

    def __init__(self, config: ResolvedConfig, scorer: Scorer, examples: Examples) -> None:
        self.task, self.settings = config.task, config.settings
        self.events = examples.events
        self.pressure = 0.0
        """The share of the decorrelation's strength that training applies at present."""
        self.device = torch.device(self.settings.device)
        values, rows = examples.resident.values, examples.resident.rows
        self.loss: losses.Loss = losses.reconstruction(examples.signed)
        self.limits: tuple[Tensor, Tensor] | None = None
        if self.task == "classify":
            self.loss = losses.cross_entropy(examples.signed)
        elif self.task == "regress":
            self._standardise(scorer, values["truth"][rows], examples.signed)
            self.loss = losses.regression(self.settings.loss or "mse", self.limits)
        self.closed_form: losses.ClosedForm | None = None
        if not (examples.signed or self.settings.teacher or self.settings.decorrelate):
            binary = self.task == "classify" and config.outputs == 1
            self.closed_form = {"mse": losses.squares_with_slope}.get(
                self.settings.loss or "", losses.logistic_with_slope if binary else None
            )
        if self.settings.decorrelate:
            background = values["decorrelated"][rows[values["truth"][rows] > 0]]
            levels = np.linspace(0, 1, 101)
            self.quantiles = np.quantile(np.nan_to_num(background, nan=-1e30), levels, axis=0).T

    def _standardise(self, scorer: Scorer, known: Array, signed: bool) -> None:
        columns = np.ascontiguousarray(known.T)
        low, high = columns.min(1), columns.max(1)
        self.centre, self.scale = columns.mean(1), np.where(high > low, columns.std(1), 1)
        for px in scorer.network.layout.vectors if scorer.network.turns_vectors else ():
            self.centre[px : px + 2], self.scale[px : px + 2] = 0, self.scale[px : px + 2].mean()
        scorer.centre.copy_(torch.from_numpy(self.centre))
        scorer.scale.copy_(torch.from_numpy(self.scale))
        if signed:
            self.limits = self._standardised(low), self._standardised(high)

    def _standardised(self, values: Array) -> Tensor:
        shifted = torch.from_numpy(values - self.centre).div_(torch.from_numpy(self.scale))
        return shifted.to(self.device, torch.float32)

    def reach(self, done: float) -> None:
        """The penalty grows over the first half. At full strength from the start, a constant
        output would be the nearest minimum."""
        self.pressure = min(max((done - 0.05) / 0.45, 0), 1) ** 2

    def as_outputs(self, scores: Array) -> Tensor:
        """What a network would give for a scorer to give these."""
        if self.task == "regress":
            return self._standardised(scores)
        values = torch.from_numpy(scores).to(self.device)
        if self.task == "reconstruct":
            return values
        return values.logit(1e-7) if values.shape[1] == 1 else values.clamp(min=1e-30).log()

    def targets(self, pool: Pool) -> Targets:
        """For all of the pool's rows."""
        values = pool.values
        targets = {"weight": torch.from_numpy(values["weight"])}
        if self.task == "regress":
            targets["truth"] = self._standardised(values["truth"])
        else:
            targets["truth"] = torch.from_numpy(values["truth"]).long()
        if self.settings.teacher:
            taught = values["teacher"]
            regress = self.task == "regress"
            targets["teacher"] = self._standardised(taught) if regress else torch.from_numpy(taught)
        if self.settings.decorrelate:  # as ranks, so that a long tail doesn't outweigh the bulk
            columns = np.nan_to_num(values["decorrelated"], nan=-1e30).T
            ranks = [np.searchsorted(q, x) for q, x in zip(self.quantiles, columns, strict=True)]
            targets["natural"] = torch.from_numpy(values["natural"])
            targets["decorrelated"] = torch.from_numpy(np.stack(ranks, 1) / 100).float()
        return {name: x.to(self.device) for name, x in targets.items()}

    def __call__(self, outputs: Tensor, targets: Targets) -> Tensor:
        """The training loss of [members, rows, outputs]."""
        loss = self.loss(outputs, targets["truth"], targets["weight"]).mean()
        if teacher := self.settings.teacher:
            temperature = teacher.temperature if self.task == "classify" else None
            taught = losses.distillation(outputs, targets["teacher"], temperature)
            loss = (
                teacher.truth * loss
                + (1 - teacher.truth) * (taught * targets["weight"].abs()).mean()
            )
        if self.settings.decorrelate and self.pressure:
            loss = loss + self.pressure * self._correlation(outputs, targets)
        return loss

    def _correlation(self, outputs: Tensor, targets: Targets) -> Tensor:
        rows = (targets["truth"] > 0).nonzero()[:CORRELATED_ROWS, 0]
        score, weight = outputs.mean(0)[rows, 0].sigmoid(), targets["natural"][rows]
        total = outputs.new_zeros(())
        strengths = self.settings.decorrelate.values()
        for other, strength in zip(targets["decorrelated"][rows].T, strengths, strict=True):
            total = total + strength * losses.distance_correlation(score, other, weight, FAINT)
        return total

    def validation(self, outputs: Tensor, targets: Targets, rows: Array) -> tuple[float, float]:
        """The loss against the truth of [rows, outputs], with any decorrelation; and its error.
        `rows` are their places among the resident examples."""
        weight = targets["weight"]
        each = self.loss(outputs[None], targets["truth"], weight)
        total = weight.sum() if weight.sum() > 0 else weight.abs().sum()
        mean = each.sum() / total
        extra = self._correlation(outputs[None], targets) if self.settings.decorrelate else 0
        pulls = ((each - mean * weight) / total).flatten().cpu().numpy()
        events = None if self.events is None else self.events[rows]
        return (mean + extra).item(), error_of(pulls, events)


def rows_of(targets: Targets, rows: Array) -> Targets:
    index = torch.from_numpy(rows).to(targets["weight"].device)
    return {name: values.index_select(0, index) for name, values in targets.items()}
