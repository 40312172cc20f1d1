"""One network with its events and its loss, however it is fitted."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from hepnn.core.columns import Array
from hepnn.datasets.training_set import TrainingSet
from hepnn.evaluation.estimate import Estimate, error_of
from hepnn.events.table import Table
from hepnn.models.base import Network
from hepnn.models.scorer import tensors

if TYPE_CHECKING:
    from hepnn.training.config import ResolvedConfig
    from hepnn.training.extensions.base import Extension

Targets = dict[str, Tensor]
"""For some rows: their `truth`, their `weight`, and what extensions add."""
CALIBRATION_ROWS = 20_000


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


class Learner:
    """Builds the network, and fits its scalings to the training events."""

    @torch.no_grad()
    def __init__(
        self, config: ResolvedConfig, events: TrainingSet, extensions: Sequence[Extension] = ()
    ) -> None:
        self.config, self.events = config, events
        self.device, self.random = (
            torch.device(config.settings.device),
            np.random.default_rng(events.seed),
        )
        self.scorer = config.build(events.seed)
        self._calibrate()
        self.loss = config.objective.loss(self.scorer, events, config.settings)
        self.scorer.to(self.device).train()
        for module in self.network.modules():  # a frozen batch norm keeps its statistics too
            if {parameter.requires_grad for parameter in module.parameters()} == {False}:
                module.eval()
        self.history = History()
        self.done = 0.0
        """The share of the steps that have been taken."""
        self.stop = False
        """An extension sets this to end the training at the current validation."""
        # Copies, so that each can keep what it knows of this network.
        self.extensions = [copy.copy(extension) for extension in extensions]
        for extension in self.extensions:
            extension.begin(self)

    def _calibrate(self) -> None:
        """Each class has an equal say, however rare it is."""
        table, rows = self.events.table, self.random.permutation(self.events.rows)
        labels = table.label[rows]
        classes = [rows[labels == label] for label in np.unique(labels)]
        size = min(CALIBRATION_ROWS // len(classes), max(map(len, classes)))
        balanced = np.stack([np.resize(own, size) for own in classes], 1).ravel()
        self.network.calibrate(tensors(table.inputs, balanced))
        if self.config.pretrained:
            self.network.load_pretrained()
        if not self.config.objective.regression:
            once = np.concatenate([own[:size] for own in classes])
            self.network.study(
                tensors(table.inputs, once), torch.from_numpy(table.label[once]).long()
            )

    @property
    def network(self) -> Network:
        return self.scorer.network

    def targets(self, table: Table) -> Targets:
        """For all of the table's rows."""
        weight = torch.from_numpy(table.values["training_weight"])
        targets = {"weight": weight, "truth": self.loss.truth(table)}
        for extension in self.extensions:
            targets |= extension.targets(self, table)
        return {name: values.to(self.device) for name, values in targets.items()}

    def training_loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        """Of [members, rows, outputs]."""
        loss = self.loss(outputs, targets["truth"], targets["weight"]).mean()
        for extension in self.extensions:
            loss = extension.loss(self, loss, outputs, targets)
        return loss

    def validation_loss(self, outputs: Tensor, targets: Targets, rows: Array) -> Estimate:
        """Of [rows, outputs], for these rows of the table."""
        weight, outputs = targets["weight"], outputs.to(self.device)[None]
        each = self.loss(outputs, targets["truth"], weight)
        total = weight.sum() if weight.sum() > 0 else weight.abs().sum()
        loss = mean = each.sum() / total
        for extension in self.extensions:
            loss = extension.validation_loss(self, loss, outputs, targets)
        pulls = ((each - mean * weight) / total).flatten().cpu().numpy()
        events = None if self.events.events is None else self.events.events[rows]
        return Estimate(loss.item(), error_of(pulls, events))

    def record(self, step: int, epoch: float, losses: tuple[float, float], model: Network) -> None:
        """Note a validation's training and validation loss, and tell the extensions."""
        self.history.epoch.append(epoch)
        self.history.training.append(losses[0])
        self.history.validation.append(losses[1])
        for extension in self.extensions:
            extension.after_validation(self, step, model)


def rows_of(targets: Targets, rows: Array) -> Targets:
    index = torch.from_numpy(rows).to(targets["weight"].device)
    return {name: values.index_select(0, index) for name, values in targets.items()}
