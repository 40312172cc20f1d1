"""The interface of an extension to the training."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch import Tensor

from hepnn.core.checks import Check
from hepnn.core.columns import Array
from hepnn.core.errors import KeyPath
from hepnn.core.inputs import take_rows
from hepnn.core.tables import ReportTable
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.labelling import Labelling
from hepnn.datasets.preflight import Preflight
from hepnn.datasets.splitting import Splits
from hepnn.datasets.weighting import Factor
from hepnn.evaluation.metrics import Metrics
from hepnn.events.table import Table
from hepnn.models.base import Network, Recipe
from hepnn.models.scorer import FoldNetworks
from hepnn.training.learner import Learner, Targets

if TYPE_CHECKING:
    from hepnn.training.extensions.earlier_run import EarlierRun


@dataclass
class HeldOut:
    """A finished training's test events, for an extension to measure its effect on."""

    dataset: Dataset
    splits: Splits
    networks: FoldNetworks
    scores: Array
    """[the table's rows, outputs], each from the network of the row's fold."""
    metric: Callable[[Array, Array], Metrics]
    """The task's main metric, from some rows of the table and their scores."""
    test_metric: Callable[[FoldNetworks], Metrics]
    """The same for all test events, as the report's headline has it, from any networks."""
    reference: FoldNetworks | None
    """With `has_reference`: the networks as they are without the extension."""

    def scores_of(self, networks: FoldNetworks) -> Array:
        """Those of other networks for the test rows."""
        inputs = take_rows(self.dataset.table.inputs, self.splits.test)
        return networks.scores(inputs, self.splits.fold[self.splits.test])[
            :, : self.scores.shape[1]
        ]


class Extension:
    """Changes how networks are trained. A subclass overrides the hooks that it needs; they are
    listed in the order in which they are called. From `begin` to `after_validation`, each network
    has its own copy of the extension.

    Args:
        key: The name under which the workflow switched it on.
        task: The task, with its `workflow`.
        settings: The value of that key.
        load: Opens a finished run.
    """

    name = ""
    """Under which metrics.json has its `metrics`. By default, the key."""
    uses_weights = True
    """Whether `loss` or `after_step` read or change the network's parameters."""
    needs_descent = True
    """Whether it is refused for a model that fits itself, such as a bdt."""
    only_watches = False
    """Whether the networks are the same without it."""
    has_reference = False
    """Whether the networks are also trained without it, to compare."""
    settled = 0.0
    """The share of the steps before which no epoch is kept as the best."""

    def __init__(
        self, key: str, task: Labelling, settings: Any, load: Callable[[str], EarlierRun]
    ) -> None:
        self.key, self.name, self.task, self.settings = key, self.name or key, task, settings
        self.earlier: EarlierRun | None = None
        """A finished run that it builds on, and whose folds this one therefore shares."""

    def columns(self) -> dict[KeyPath, Sequence[str]]:
        """Expressions to evaluate, by a workflow key. Tables have them under its last part."""
        return {}

    def prepare(self, preflight: Preflight, targets: Sequence[str]) -> None:
        """Check the samples and the names of the `targets`, before the events are read."""

    def check_events(self, dataset: Dataset, splits: Splits) -> list[Check]:
        """Refuse the events once they are read, or give checks of them for the report."""
        return []

    def model(self, given: dict[str, Any]) -> dict[str, Any]:
        """The keys of `model`, from those that the workflow gives."""
        return given

    def recipe(self, network: Network, usual: Recipe, rows: int) -> Recipe:
        """The defaults for `train`."""
        return usual

    def fit_weights(self, table: Table, weight: Array, rows: Array) -> Factor | None:
        """A factor on the training weights, fitted to one network's training `rows`."""
        return None

    def begin(self, learner: Learner) -> None:
        """Set up for one network."""

    def initialise(self, learner: Learner) -> None:
        """Change the network's weights before the first step."""

    def targets(self, learner: Learner, table: Table) -> Targets:
        """Tensors with an entry for each of the table's rows. `loss` gets the batch's."""
        return {}

    def loss(self, learner: Learner, loss: Tensor, outputs: Tensor, targets: Targets) -> Tensor:
        """The training loss with this extension's term. `outputs` are [members, rows, outputs]."""
        return loss

    def after_step(self, learner: Learner, step: int) -> None:
        """Called after each step of the optimiser."""

    def validation_loss(
        self, learner: Learner, loss: Tensor, outputs: Tensor, targets: Targets
    ) -> Tensor:
        """The loss by which the best epoch is chosen."""
        return loss

    def after_validation(self, learner: Learner, step: int, network: Network) -> None:
        """`learner.history` ends with this validation, which was of `network`."""

    def metrics(self, held_out: HeldOut) -> Metrics:
        return {}

    @classmethod
    def tables(cls, own: Metrics, metric: str) -> list[ReportTable]:
        """Its section of the report, from its `metrics` and the name of the task's main one."""
        return []
