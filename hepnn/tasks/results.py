"""What trained networks made of a dataset, for the metrics, the checks and the report."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.ranges import ALL_CHANNELS
from hepnn.datasets.splitting import Splits
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.evaluation.roc import Roc, roc_curve
from hepnn.events.packing import quantities
from hepnn.events.table import Table
from hepnn.tasks.outputs import Outputs
from hepnn.tasks.tallies import Tallies, WeightedValues

if TYPE_CHECKING:
    from hepnn.models.scorer import FoldNetworks
    from hepnn.tasks.base import Task

CHECK_ROWS = 20_000


@dataclass
class OneVsRest:
    """Some test events as signal against others, by one output."""

    entries: WeightedValues
    is_signal: Array
    output: str

    @classmethod
    def of(
        cls, entries: WeightedValues, signal: Array, background: Array, output: str
    ) -> OneVsRest:
        return cls(entries.take(signal | background), signal[signal | background], output)

    @cached_property
    def roc(self) -> Roc:
        return roc_curve(self.is_signal, self.entries.value, *self.entries.weighting)


@dataclass
class Results:
    """The test metrics come from `tallies`, which hold all events; the checks from the table."""

    task: Task
    dataset: Dataset
    splits: Splits
    networks: FoldNetworks
    tallies: Tallies
    table_outputs: Callable[[], Mapping[str, Array]]
    """The ntuples' branches for the table's rows."""

    @property
    def table(self) -> Table:
        return self.dataset.table

    @property
    def outputs(self) -> Outputs:
        return self.tallies.outputs

    @cached_property
    def scores(self) -> Array:
        """[rows, evaluated outputs], each from the network of the row's fold."""
        names = self.outputs.evaluated
        outputs = self.outputs.of_own_inputs(self.table_outputs(), self.table.inputs)
        if set(names) <= set(outputs):
            return np.stack([outputs[name] for name in names], 1)
        return self.networks.scores(self.table.inputs, self.splits.fold)[:, : len(names)]

    def scores_by(self, fold: int, rows: Array) -> Array:
        """The same from one fold's network, whatever the rows' own fold is. The checks ask for
        overlapping rows, and each is scored only once."""
        if fold not in self._by_network:
            own = np.maximum(self.splits.fold, 0) == fold
            self._by_network[fold] = np.where(own[:, None], self.scores, np.nan)
        known = self._by_network[fold]
        new = rows[np.isnan(known[rows, 0])]
        known[new] = self.networks.scores_by(fold, self.table.inputs, new)[:, : known.shape[1]]
        return np.asarray(known[rows])

    @cached_property
    def _by_network(self) -> dict[int, Array]:
        return {}

    @cached_property
    def derived(self) -> dict[str, Any]:
        """What the task works out once, for both its metrics and its figures."""
        return {}

    @cached_property
    def curves(self) -> dict[str, OneVsRest]:
        """The task's, by name. The first gives the working points."""
        curves = self.task.curves(self).items()
        return {name: c for name, c in curves if c.entries.weight[c.is_signal].sum() > 0}

    def of_table_alone(self, by_event: bool) -> Results:
        """Where events stream: as if the table's were all."""
        tallies, table = Tallies(self.task, self.dataset, self.outputs, True), self.table
        tallies.add(table.sample, table.values, self.table_outputs(), self.splits.fold, by_event)
        return replace(self, tallies=tallies)

    def test_metric(self, networks: FoldNetworks) -> Metrics:
        """The task's main metric of these networks, on the table's test events."""
        score = partial(networks.scores, fold=self.splits.fold)
        own = networks is self.networks
        named = replace(self.outputs, sigmas=networks[0].log_sigma is not None)
        outputs = self.table_outputs() if own else named.compute(score, self.table.inputs)
        other = replace(self, networks=networks, table_outputs=lambda: outputs).of_table_alone(True)
        name = self.task.metric_name
        return estimate(self.task.test_metrics(other), name).named(name)

    @cached_property
    def first_network(self) -> dict[str, tuple[Array, Array]]:
        """The rows and the scores of the first network's training and test events. One network
        is taken because only then are the two sets independent."""
        training = self.dataset.balanced_sample(self.splits.parts[0][0], CHECK_ROWS)
        test = self.splits.test[self.splits.fold[self.splits.test] == 0]
        if len(test) >= 10 * CHECK_ROWS:
            test = self.dataset.balanced_sample(test, 10 * CHECK_ROWS)
        return {"train": (training, self.scores_by(0, training)), "test": (test, self.scores[test])}

    def measurable(self, rows: Array) -> bool:
        """Whether every class has a positive weight among `rows`."""
        label, weight = self.table.label[rows], self.table.weight[rows]
        return bool((np.bincount(label, weight, max(len(self.task.labels), 1)) > 0).all())

    def class_scaled(self, rows: Array, weight: Array | None = None) -> Array:
        """Weights that give each class among `rows` its share of the whole test set. They start
        from `weight`, or else from the rows' own."""
        label, test = self.table.label[rows], self.splits.test
        weight = self.table.weight[rows] if weight is None else weight
        shares = np.bincount(self.table.label[test], self.splits.test_weight[test])
        return np.asarray(weight * shares[label] / np.bincount(label, weight)[label])

    @cached_property
    def quantities(self) -> dict[str, Array]:
        """One number per row for each input: itself, a particle's pT, or a list's length."""
        return quantities(self.dataset.layout, self.table.inputs)

    @cached_property
    def channels(self) -> dict[str, Array]:
        """The same with all of a particle's numbers, and without a hypothesis's parameters."""
        parameters = next(iter(self.dataset.workflow.points), {})
        columns = quantities(self.dataset.layout, self.table.inputs, ALL_CHANNELS)
        return {name: x for name, x in columns.items() if name not in parameters}
