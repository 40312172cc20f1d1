"""Lets a model that fits itself do so, on the weights and the loss that a network would have."""

import math

import torch
from torch import Tensor

from hepnn.core.errors import TrainingError
from hepnn.datasets.dataset import VALIDATION_ROWS
from hepnn.models.base import FitProblem, SelfFitting
from hepnn.models.scorer import tensors
from hepnn.training.learner import Learner, rows_of


def fit_in_rounds(learner: Learner) -> None:
    events, history, model = learner.events, learner.history, learner.network
    assert isinstance(model, SelfFitting)
    if events.stream:
        message = f"a {learner.config.model['type']} needs all events at once; raise 'memory'"
        raise TrainingError(message, key=("memory",))
    settings, held = learner.config.replayable, events.validation[:VALIDATION_ROWS]
    everything, last_loss = learner.targets(events.table), math.nan
    training, validation = rows_of(everything, events.rows), rows_of(everything, held)

    @torch.enable_grad()
    def derivatives(outputs: Tensor) -> tuple[Tensor, Tensor]:
        nonlocal last_loss
        outputs = outputs.to(learner.device).requires_grad_()
        loss = learner.training_loss(outputs[None], training)
        last_loss = loss.item()
        # Each row's own derivative. A regression's loss is also a mean over its outputs.
        terms = outputs.numel() if learner.scorer.regression else len(outputs)
        (slope,) = torch.autograd.grad(loss * terms, outputs)
        # Positive whatever the weight's sign, which slows the steps and leaves their goal.
        return slope, learner.loss.curvature(outputs.detach()) * training["weight"].abs()[:, None]

    def finish_round(outputs: Tensor | None) -> bool:
        number, loss, error = len(history.epoch), math.nan, math.nan
        if outputs is not None:
            loss, error = learner.validation_loss(outputs, validation, held)
        learner.record(number + 1, number + 1, (last_loss, loss), model)
        if not loss > history.validation[history.best]:
            history.best, history.validation_error = number, error
        return learner.stop or number - history.best >= (settings.patience or 0)

    model.fit(
        FitProblem(
            tensors(events.table.inputs, events.rows),
            tensors(events.table.inputs, held) if len(held) else None,
            derivatives,
            finish_round,
            lambda: history.best,
            learner.config.recipe.learning_rate,
            events.seed,
        )
    )
