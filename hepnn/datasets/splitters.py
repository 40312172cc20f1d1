"""The three ways to get test events: folds, a hold-out, and samples of their own."""

from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.labelling import Labelling
from hepnn.events.folds import DEFAULT_FOLDS, Folds


@dataclass(frozen=True)
class Splitter:
    """Says which rows the metrics come from, and scales their weights to the whole yields."""

    task: Labelling
    folds: Folds

    @property
    def held_out(self) -> float:
        """The share of the training samples that one network never sees."""
        return 1 / self.folds.count if self.folds.count > 1 else self.folds.test

    @property
    def tested_share(self) -> float:
        """The share of the simulated events that the metrics rest on."""
        return 1.0

    @property
    def tested(self) -> Array:
        """For each sample, whether its events with a fold make the metrics."""
        return self._with_use("train", "test")

    def _with_use(self, *uses: str) -> Array:
        return np.array([sample.use in uses for sample in self.task.workflow.samples.values()])

    def scale(self, whole: Array, sample: Array, label: Array, weight: Array) -> Array:
        """[sample, label + 1]: what scales these rows' weights to the `whole` yields.
        It is 0 where a sample has none of them; its class's other samples then make up for that."""
        cell = sample.astype(int) * whole.shape[1] + label + 1
        held = np.bincount(cell, weight, whole.size).reshape(whole.shape)
        scale = np.divide(whole, held, out=1.0 * (whole == held), where=whole * held > 0)
        wanted, reached = whole[self.tested].sum(0), (held * scale)[self.tested].sum(0)
        scale[self.tested] *= np.divide(wanted, reached, np.ones_like(wanted), where=reached > 0)
        return np.where(np.isclose(scale, 1, rtol=1e-9, atol=0), 1, scale)

    def __str__(self) -> str:
        return f"{self.folds.count} folds" if self.folds.count > 1 else "a hold-out"


class KFold(Splitter):
    """Every event is tested, by the network that trained on the other folds."""


class HoldOut(Splitter):
    """One network. The events that it never sees stand for their whole samples."""

    @property
    def tested_share(self) -> float:
        return self.folds.test or 1.0


class SeparateSamples(Splitter):
    """The samples with `use: test` are tested, and the others only train."""

    @property
    def tested(self) -> Array:
        return self._with_use("test")


def splitter_of(task: Labelling, rows: int, shared: Folds | None) -> Splitter:
    """For that many rows in the training samples. `shared` are the folds of an earlier run."""
    split, folds = task.workflow.split, shared
    if folds is None and split.test is None and (split.folds or not task.has_test_samples):
        folds = Folds(split.folds or DEFAULT_FOLDS)
    folds = folds or Folds(1, as_fraction(split.test or 0, rows))
    kind = SeparateSamples if task.has_test_samples else KFold if folds.count > 1 else HoldOut
    return kind(task, folds)


def as_fraction(share: float, rows: float) -> float:
    """A share of the rows, which the workflow gives as a fraction or as a count."""
    return share if share < 1 else min(share / max(rows, 1), 0.999)
