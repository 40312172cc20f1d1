"""What a finished training hands to the metrics, the checks and the report."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.splitting import Splits
from hepnn.evaluation.roc import Roc, roc_curve
from hepnn.events.packing import quantities
from hepnn.events.table import Table
from hepnn.inference.predictor import Predictor
from hepnn.tasks.tallies import Scored, Scores
from hepnn.training.fitting import Trained

CHECK_ROWS = 20_000


@dataclass
class OneVsRest:
    """Some test events as signal against others."""

    scored: Scored
    is_signal: Array
    column: int
    """Of the outputs."""

    @cached_property
    def curve(self) -> Roc:
        return roc_curve(self.is_signal, self.scored.value, *self.scored.weighting)


@dataclass
class Outcome:
    """The test figures come from `tallies`, which hold all events; the checks from the table."""

    dataset: Dataset
    splits: Splits
    trained: Trained
    tallies: Scores

    @property
    def predictor(self) -> Predictor:
        return self.trained.predictor

    @property
    def table(self) -> Table:
        return self.dataset.table

    @property
    def labels(self) -> list[str]:
        return self.dataset.workflow.labels

    @property
    def goal(self) -> str:
        return self.dataset.workflow.goal

    @cached_property
    def scores(self) -> Array:
        """[rows, outputs], each from the network of the row's fold."""
        return self.tallies.of_table(self.splits.fold)

    @property
    def targets(self) -> Array:
        """An autoencoder's error should be 0."""
        return self.table.values.get("targets", np.broadcast_to(0.0, (len(self.table), 1)))

    @cached_property
    def contests(self) -> dict[str, OneVsRest]:
        """Each class against the rest, each parameter point against the background, or the
        anomalies together and then one by one. The first gives the working points."""
        workflow, contests = self.dataset.workflow, {}
        samples = workflow.samples.values()
        if points := workflow.points:
            for column, point in enumerate(points):
                scored = self.tallies.tested(column)
                own = np.array([sample.parameters == point for sample in samples])[scored.sample]
                name = ", ".join(f"{key} = {value:g}" for key, value in point.items())
                contests[name] = against(scored, own, scored.label > 0, column)
        else:
            for column, label in enumerate(self.labels[: len(self.tallies.names)]):
                scored = self.tallies.tested(column)
                contests[label] = OneVsRest(scored, scored.label == column, column)
        if self.goal == "reconstruct" and self.dataset.with_use("test").sum() > 1:
            scored = self.tallies.tested(0)
            for number, name in enumerate(workflow.samples):
                own = (scored.sample == number) & (scored.label == 0)
                contests[f"{name} alone"] = against(scored, own, scored.label > 0, 0)
        return {n: c for n, c in contests.items() if c.scored.weight[c.is_signal].sum() > 0}

    def of_table_alone(self, by_event: bool) -> "Outcome":
        """Where events stream: as if the table's were all."""
        tallies = Scores(self.dataset, self.predictor, self._table_outputs)
        table, fold = self.table, self.splits.fold
        tallies.add(table.sample, table.values, self._table_outputs, fold, by_event)
        return replace(self, tallies=tallies)

    @cached_property
    def _table_outputs(self) -> dict[str, Array]:
        return self.predictor.outputs(self.table.inputs, self.splits.fold)

    def some(self, rows: Array, count: int) -> Array:
        """A random part of `rows`, with an equal allowance for each class."""
        shuffled = np.random.default_rng(0).permutation(rows)
        classes = max(len(self.labels), 1)
        label = self.table.label[shuffled]
        return np.sort(
            np.concatenate([shuffled[label == k][: count // classes] for k in range(classes)])
        )

    @cached_property
    def first_network(self) -> dict[str, tuple[Array, Array]]:
        """The rows and the scores of the first network's training and test events. One network
        is taken because only then are the two sets independent."""
        training = self.some(self.splits.parts[0][0], CHECK_ROWS)
        scores = self.predictor.scores_by(0, self.table.inputs, training)[:, : self.scores.shape[1]]
        test = self.splits.test[self.splits.fold[self.splits.test] == 0]
        test = test if len(test) < 10 * CHECK_ROWS else self.some(test, 10 * CHECK_ROWS)
        return {"train": (training, scores), "test": (test, self.scores[test])}

    def measurable(self, rows: Array) -> bool:
        """Whether every class has a positive weight among `rows`."""
        label, weight = self.table.label[rows], self.table.weight[rows]
        return bool((np.bincount(label, weight, max(len(self.labels), 1)) > 0).all())

    @cached_property
    def quantities(self) -> dict[str, Array]:
        """One number per row for each input: itself, a particle's pT, or a list's length."""
        return quantities(self.dataset.layout, self.table.inputs)


def against(scored: Scored, signal: Array, background: Array, column: int) -> OneVsRest:
    return OneVsRest(scored.take(signal | background), signal[signal | background], column)
