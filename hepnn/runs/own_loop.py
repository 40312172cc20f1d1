"""A workflow's events and networks, for a training loop of your own."""

import copy
import weakref
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.core.progress import ProgressLike, showing
from hepnn.datasets.identification import read_for_training
from hepnn.datasets.splitting import Splits, split
from hepnn.datasets.training_set import Batches, training_set_of
from hepnn.events.table import Table
from hepnn.inference.predictor import load
from hepnn.models.scorer import tensors
from hepnn.models.torch_state import own_torch_state
from hepnn.tasks.setup import TrainingSetup
from hepnn.training.learner import Learner
from hepnn.workflow.loading import Overrides, WorkflowLike, load_workflow

LabelledBatch = tuple[dict[str, Tensor], Tensor, Tensor]


class Fold:
    """One network's events, as batches of `(inputs, truth, weight)`.

    `inputs` is what a network takes. `truth` has the shape of its outputs: for two classes 1 for
    the signal and 0 for the background, for more classes 1 in the true one's column, and for a
    regression the standardised targets. `weight` is signed.

    Attributes:
        classes: The class of each column of `truth`; none for a regression.
        number: Events with this `fold` are its test events.
        network: The workflow's model, untrained, with its scaling fitted to the training events.
        scorer: The same network with its last step, to probabilities or physical targets.
    """

    def __init__(self, learner: Learner, splits: Splits) -> None:
        self.classes = splits.splitter.task.labels[: learner.network.outputs]
        self._learner, self._splits, self._epochs = learner, splits, 0
        self.number, self.network, self.scorer = (
            learner.events.fold,
            learner.network,
            learner.scorer,
        )

    def training(self, batch_size: int = 256) -> Iterator[LabelledBatch]:
        """One epoch, in a new order each time. The weights give each class the same total."""
        batches = Batches(self._learner.events, batch_size)
        first, self._epochs = self._epochs * batches.per_epoch, self._epochs + 1
        for step in range(first, first + batches.per_epoch):
            buffer, (places,) = batches.between(step, step + 1)
            yield self._batch(buffer.table.take(buffer.order[places]))

    def validation(self, batch_size: int = 4096) -> Iterator[LabelledBatch]:
        """The events to choose an epoch by, weighted like the training's."""
        return self._in_order(self._learner.events.validation, batch_size)

    def test(self, batch_size: int = 4096) -> Iterator[LabelledBatch]:
        """The events that the network must never learn from, weighted to their yields."""
        test = self._splits.test[self._splits.fold[self._splits.test] == self.number]
        return self._in_order(test, batch_size, self._splits.test_weight.astype(np.float32))

    def _in_order(
        self, rows: Array, size: int, weight: Array | None = None
    ) -> Iterator[LabelledBatch]:
        for start in range(0, len(rows), size):
            table = self._learner.events.table.take(own := rows[start : start + size])
            yield self._batch(table, None if weight is None else weight[own])

    def _batch(self, table: Table, weight: Array | None = None) -> LabelledBatch:
        learner, outputs = self._learner, self.network.outputs
        truth = learner.loss.truth(table)
        if not self.scorer.regression:
            truth = functional.one_hot(truth, max(outputs, 2))[:, :outputs].float()
        weight = table.values["training_weight"] if weight is None else weight
        inputs = tensors(table.inputs, np.arange(len(table)), learner.device)
        return inputs, truth.to(learner.device), torch.from_numpy(weight).to(learner.device)


def folds(
    workflow: WorkflowLike, *, overrides: Overrides = None, progress: ProgressLike = None
) -> Iterator[Fold]:
    """Read a workflow's events, and give each fold's batches and network for your own torch loop.

    Args:
        workflow: As for `train`, like the other arguments.

    Examples:
        >>> import hepnn
        >>> for fold in hepnn.folds("workflows/quickstart.yaml"):
        ...     inputs, truth, weight = next(fold.training(batch_size=64))
        ...     assert fold.network(inputs).shape == truth.shape
    """
    settings = load_workflow(workflow, overrides)
    with settings.located(), showing(progress) as shown:
        setup = TrainingSetup(settings, load)
        for extension in setup.extensions:
            message = "this is part of hepnn's own training loop; drop it"
            raise WorkflowError(message, key=("train", extension.key))
        for key in ("assign", "train.uncertainty"):
            setup.task.refuse(key, "only hepnn's own training loop can do this")
        stack = ExitStack()
        dataset = copy.copy(stack.enter_context(read_for_training(setup.preflight(shown), shown)))
        splits = split(dataset)
        config = setup.config(dataset, round(dataset.table.prescale[splits.parts[0][0]].sum()))
        if config.fits_itself or config.members > 1:
            raise WorkflowError(
                "your own loop trains one network by gradient descent, so not a bdt or an ensemble",
                key=("model",),
            )
    # Rows that stream from a scratch folder need it for as long as any fold is in use.
    weakref.finalize(dataset, stack.close)
    for number in range(splits.folds.count):
        with own_torch_state(config.settings.device):
            learner = Learner(config, training_set_of(dataset, splits, number, 0))
        yield Fold(learner, splits)
