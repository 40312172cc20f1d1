"""Losses for signed weights. Each has the signed density's answer as its minimum, and a floor."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hepnn.core.columns import Array
from hepnn.core.parents import NONE
from hepnn.datasets.training_set import TrainingSet
from hepnn.events.table import Table
from hepnn.models.assigner import Assigner
from hepnn.models.base import Batch, Network
from hepnn.models.scorer import Scorer, apply, in_batches
from hepnn.workflow.learning import Train

ClosedForm = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
"""Outputs and truth as [outputs, rows], and each row's share, to the loss and its gradient."""
MIXING = 0.04


class Loss:
    """A task's loss, set up for one network and its training events."""

    closed_form: ClosedForm | None = None
    """A quicker way to the same loss and its gradient. A subclass inherits none."""

    def __init__(self, scorer: Scorer, events: TrainingSet, settings: Train) -> None:
        self.signed = events.signed

    def truth(self, table: Table) -> Tensor:
        """What the outputs are compared with, for each row."""
        return torch.from_numpy(table.label).long()

    def training_outputs(self, network: Network, batch: Batch, truth: Tensor) -> Tensor:
        """What the loss takes, as [members, rows, outputs]."""
        return network.member_outputs(batch)

    def validation_outputs(self, network: Network, table: Table, rows: Array) -> Array:
        """The same for the members together, as [rows, outputs]."""
        return apply(network, table.inputs, rows)

    def __call__(self, outputs: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        """The weighted loss of each row, from outputs of [members, rows, outputs]."""
        raise NotImplementedError

    def as_outputs(self, scores: Array) -> Tensor:
        """What a network would have to give, for its scorer to give these."""
        return torch.from_numpy(scores)

    def curvature(self, outputs: Tensor) -> Tensor:
        """For boosting: the second derivative for each output, at unit weight."""
        return torch.full_like(outputs, 2)

    def adopt_scaling(self, scorer: Scorer) -> None:
        """Standardise the truth as this trained scorer does."""


class CrossEntropy(Loss):
    """With negative weights, the prediction and the label are both mixed with a little of the
    uniform distribution. That leaves the minimum where it was, and bounds the logarithm."""

    def __init__(self, scorer: Scorer, events: TrainingSet, settings: Train) -> None:
        super().__init__(scorer, events, settings)
        if type(self) is CrossEntropy and scorer.network.outputs == 1 and not self.signed:
            self.closed_form = _logistic_with_slope

    def __call__(self, outputs: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        if outputs.shape[-1] == 1:  # the logit of the first class, whose label is 0
            if not self.signed:
                return weights * functional.softplus(outputs[..., 0] * (2 * truth - 1)).mean(0)
            outputs = functional.pad(outputs, (0, 1))
        classes = outputs.shape[-1]
        truth = functional.one_hot(truth, classes)
        if not self.signed:
            return -weights * (outputs.log_softmax(-1) * truth).sum(-1).mean(0)
        predicted = outputs.softmax(-1) * (1 - MIXING) + MIXING / classes
        mixed = truth * (1 - MIXING) + MIXING / classes
        return -weights * (predicted.log() * mixed).sum(-1).mean(0)

    def as_outputs(self, scores: Array) -> Tensor:
        values = torch.from_numpy(scores)
        return values.logit(1e-7) if values.shape[1] == 1 else values.clamp(min=1e-30).log()

    def curvature(self, outputs: Tensor) -> Tensor:
        p = outputs.sigmoid() if outputs.shape[1] == 1 else outputs.softmax(-1)
        return (p * (1 - p)).clamp(min=0.02 if self.signed else 1e-4)


class Distance(Loss):
    """How far the outputs are from the standardised targets, as `train.loss` measures it. With
    negative weights, no event gains by an output that leaves the targets' range.

    An angle is compared by its cosine and sine, which have no jump where its range ends."""

    def __init__(self, scorer: Scorer, events: TrainingSet, settings: Train) -> None:
        super().__init__(scorer, events, settings)
        self.name, self.angles = settings.loss, [k for k, _ in scorer.angles]
        columns = np.ascontiguousarray(self._encoded(self.values(events.table, events.rows)).T)
        self.ends = low, high = columns.min(1), columns.max(1)
        self.centre, self.scale = columns.mean(1), np.where(high > low, columns.std(1), 1)
        for px in scorer.network.layout.vectors if scorer.network.turns_vectors else ():
            self.centre[px : px + 2], self.scale[px : px + 2] = 0, self.scale[px : px + 2].mean()
        for sine, cosine in enumerate(self.angles, scorer.outputs):  # so no direction counts more
            self.scale[[cosine, sine]] = np.sqrt(columns[[cosine, sine]].var(1).mean()) or 1
        scorer.centre.copy_(torch.from_numpy(self.centre))
        scorer.scale.copy_(torch.from_numpy(self.scale))
        if type(self) is Distance and self.name == "mse" and not self.signed:
            self.closed_form = _squares_with_slope

    def adopt_scaling(self, scorer: Scorer) -> None:
        self.centre, self.scale = (x.cpu().double().numpy() for x in (scorer.centre, scorer.scale))

    def values(self, table: Table, rows: Array | slice) -> Array:
        """What is to be predicted for these rows."""
        return table.values["targets"][rows]

    def truth(self, table: Table) -> Tensor:
        return self.as_outputs(self.values(table, slice(None)))

    def as_outputs(self, scores: Array) -> Tensor:
        return self._standardised(self._encoded(scores))

    def _encoded(self, targets: Array) -> Array:
        if not self.angles:
            return targets
        encoded = np.column_stack([targets, np.sin(targets[:, self.angles])])
        encoded[:, self.angles] = np.cos(targets[:, self.angles])
        return encoded

    def _standardised(self, values: Array) -> Tensor:
        return torch.from_numpy(values - self.centre).div_(torch.from_numpy(self.scale)).float()

    def distance(self, residuals: Tensor) -> Tensor:
        """Of each standardised prediction − truth."""
        if self.name == "huber":
            return functional.huber_loss(residuals, torch.zeros_like(residuals), reduction="none")
        return residuals.abs() if self.name == "mae" else residuals.square()

    def __call__(self, outputs: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        if not self.signed:
            return weights * self.distance(outputs - truth).mean((0, 2))
        inside = outputs.clamp(*(self._standardised(end).to(outputs.device) for end in self.ends))
        excess = self.distance(outputs - inside).mean((0, 2))
        return weights * self.distance(inside - truth).mean((0, 2)) + weights.abs() * excess


class ReconstructionError(Loss):
    """The network's first output is its own error. Under a negative weight, an error that grew
    without bound would pay, so past a few times an untrained network's it counts against."""

    ceiling = 4

    def __call__(self, outputs: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        error = outputs[..., 0].mean(0)
        if not self.signed:
            return weights * error
        excess = (error - self.ceiling).clamp(min=0)
        return weights * (error - excess) + weights.abs() * excess


class AssignmentLikelihood(ReconstructionError):
    """−ln of the probability of the true assignment, for each daughter."""

    def truth(self, table: Table) -> Tensor:
        return torch.from_numpy(np.nan_to_num(table.values["targets"], nan=NONE)).long()

    def training_outputs(self, network: Network, batch: Batch, truth: Tensor) -> Tensor:
        assert isinstance(network, Assigner)
        return -network.log_likelihood(batch, truth)[None, :, None] / truth.shape[1]

    def validation_outputs(self, network: Network, table: Table, rows: Array) -> Array:
        def outputs(batch: Batch) -> Tensor:
            return self.training_outputs(network, batch, batch["the truth"])[0]

        inputs = table.inputs | {"the truth": self.truth(table).numpy()}  # no input has this name
        return in_batches(outputs, 1, network, inputs, rows)


def _squares_with_slope(outputs: Tensor, targets: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    residuals = outputs.sub_(targets)
    half = residuals * (shares / len(outputs))
    return torch.dot(half.view(-1), residuals.view(-1)), half.add_(half)


def _logistic_with_slope(logits: Tensor, labels: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    loss = torch.dot(functional.softplus(logits * (2 * labels - 1))[0], shares)
    return loss, (logits.sigmoid() + labels - 1) * shares
