"""What a finished training hands to the metrics, the checks and the report."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import Ragged
from hepnn.core.layout import FEATURES
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.splitting import Splits
from hepnn.evaluation.classification import one_against_rest
from hepnn.evaluation.roc import Roc
from hepnn.inference.predictor import Predictor
from hepnn.training.folds import Trained

CHECK_ROWS = 20_000


@dataclass
class Outcome:
    dataset: Dataset
    splits: Splits
    trained: Trained
    predictor: Predictor
    scores: Array
    """[rows, outputs], each from the network of the row's fold."""

    @property
    def labels(self) -> list[str]:
        return self.dataset.workflow.labels

    @cached_property
    def targets(self) -> Array:
        return self.dataset.matrix("targets")

    @cached_property
    def curves(self) -> list[Roc]:
        rows = self.splits.test
        weights = self.splits.figure_weight[rows]
        return one_against_rest(self.dataset.label[rows], self.scores[rows], weights)

    def some(self, rows: Array, count: int) -> Array:
        """A random part of `rows`, with an equal allowance for each class."""
        shuffled = np.random.default_rng(0).permutation(rows)
        classes = max(len(self.labels), 1)
        label = self.dataset.label[shuffled]
        return np.sort(
            np.concatenate([shuffled[label == k][: count // classes] for k in range(classes)])
        )

    @cached_property
    def first_network(self) -> dict[str, tuple[Array, Array]]:
        """The rows and the scores of the first network's training and test events. One network
        is taken because only then are the two sets independent."""
        training = self.some(self.splits.parts[0][0], CHECK_ROWS)
        scores = self.predictor.scores_by(0, self.dataset.packed.inputs, training)
        test = self.splits.test[self.splits.fold[self.splits.test] == 0]
        return {"train": (training, scores), "test": (test, self.scores[test])}

    def measurable(self, rows: Array) -> bool:
        """Whether every class has a positive weight among `rows`."""
        label, weight = self.dataset.label[rows], self.dataset.weight[rows]
        return bool((np.bincount(label, weight, max(len(self.labels), 1)) > 0).all())

    @cached_property
    def quantities(self) -> dict[str, Array]:
        """One number per row for each input: itself, a particle's pT, or a list's length."""
        packed = self.dataset.packed
        values = dict(
            zip(packed.layout.numbers, np.asarray(packed.inputs[FEATURES]).T, strict=True)
        )
        for image in packed.layout.images:
            values[f"sum({image.name})"] = np.nansum(
                np.asarray(packed.inputs[image.name]), axis=(1, 2)
            )
        for group in packed.layout.groups:
            lists = packed.inputs[group.name]
            assert isinstance(lists, Ragged)
            if group.is_list:
                values[f"count({group.name})"] = lists.counts
            leading = np.r_[lists.values[:, 0], np.nan][
                np.where(lists.counts, lists.offsets[:-1], -1)
            ]
            values[f"{group.name}{'[0]' * group.is_list}.{group.channels[0]}"] = leading
        return values
