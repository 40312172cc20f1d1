"""Keeps a class's score independent of some quantities, such as a mass, by penalising
their distance correlation (DisCo: Kasieczka and Shih, arXiv:2001.05310)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hepnn.core.columns import Array
from hepnn.core.errors import KeyPath, WorkflowError
from hepnn.core.tables import ReportTable
from hepnn.datasets.weighting import Factor, Planing, Weighting
from hepnn.evaluation import kolmogorov_smirnov, roc_curve
from hepnn.evaluation.classification import auc_with_influence
from hepnn.evaluation.estimate import Estimate, error_of
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.events.table import Table
from hepnn.models.base import Network, Recipe
from hepnn.training.extensions.base import Extension, HeldOut
from hepnn.training.learner import Learner, Targets

SIDES = ("signal", "background")
PLANING_BINS = 20
CORRELATED_ROWS = 2000
FAINT = 1e-3  # without it, an untrained network's faint output would get a huge gradient


class Decorrelation(Extension):
    """`settings` has the strength for each expression."""

    name = "decorrelation"
    uses_weights, has_reference = False, True
    settled = 0.8  # earlier epochs had only part of the penalty

    def columns(self) -> dict[KeyPath, Sequence[str]]:
        if len(self.task.labels) != 2 or self.task.untrained_labels:
            raise WorkflowError("'decorrelate' is for signal against background")
        return {("train", "decorrelate"): list(self.settings)}

    @property
    def _terms(self) -> list[tuple[int, int, float]]:
        """For each penalty: the class's label, the expression's column, and the strength."""
        return [
            (label, list(self.settings).index(text), strength)
            for label, side in enumerate(SIDES)
            for text, strength in self.task.workflow.train.decorrelated(side).items()
        ]

    def recipe(self, network: Network, usual: Recipe, rows: int) -> Recipe:
        """A correlation needs many events at once. Its gradient is still so noisy that a strong
        weight decay would win, and leave a constant."""
        size = min(max(usual.batch_size, 512), max(rows // 12, 8))
        return replace(usual, batch_size=size, weight_decay=min(usual.weight_decay, 0.25))

    def fit_weights(self, table: Table, weight: Array, rows: Array) -> Factor:
        """With one spectrum for both classes, the network has less to gain from the quantities."""
        return Planing.fit("decorrelate", [PLANING_BINS] * len(self.settings), table, weight, rows)

    def begin(self, learner: Learner) -> None:
        table, rows = learner.events.table, learner.events.rows
        self.unplaned = Weighting(self.task, table, rows)
        self.quantiles = [
            np.quantile(
                _known(table)[rows[table.label[rows] == label], column], np.linspace(0, 1, 101)
            )
            for label, column, _ in self._terms
        ]

    def targets(self, learner: Learner, table: Table) -> Targets:
        """The quantities as ranks, so that a long tail doesn't outweigh the bulk."""
        columns = _known(table).T[[column for _, column, _ in self._terms]]
        ranks = np.stack(list(map(np.searchsorted, self.quantiles, columns)), 1)
        weight = torch.from_numpy(self.unplaned(table))
        return {"ranks": torch.from_numpy(ranks / 100).float(), "unplaned_weight": weight}

    def loss(self, learner: Learner, loss: Tensor, outputs: Tensor, targets: Targets) -> Tensor:
        """The penalty ramps up over the first half. At full strength from the start, a constant
        output would be the nearest minimum."""
        ramp = min(max((learner.done - 0.05) / 0.45, 0), 1) ** 2
        return loss + ramp * self._penalty(outputs, targets) if ramp else loss

    def validation_loss(
        self, learner: Learner, loss: Tensor, outputs: Tensor, targets: Targets
    ) -> Tensor:
        return loss + self._penalty(outputs, targets)

    def _penalty(self, outputs: Tensor, targets: Targets) -> Tensor:
        total, scores = outputs.new_zeros(()), outputs.mean(0)[:, 0].sigmoid()
        for ranks, (label, _, strength) in zip(targets["ranks"].T, self._terms, strict=True):
            rows = ((targets["truth"] > 0) == bool(label)).nonzero()[:CORRELATED_ROWS, 0]
            weight = targets["unplaned_weight"][rows]
            total = total + strength * distance_correlation(
                scores[rows], ranks[rows], weight, FAINT
            )
        return total

    def metrics(self, held_out: HeldOut) -> Metrics:
        """What it achieved and what it cost, on the test events of all folds."""
        assert held_out.reference is not None
        rows, table = held_out.splits.test, held_out.dataset.table
        label, weight = table.label[rows], held_out.splits.test_weight[rows]
        events = held_out.dataset.events_of(rows)
        sides = {"with": held_out.scores[rows], "without": held_out.scores_of(held_out.reference)}
        (area, pulls), (free_area, free_pulls) = (
            auc_with_influence(label, scores, weight) for scores in sides.values()
        )
        cost = Estimate(free_area - area, error_of(free_pulls - pulls, events))
        metrics: Metrics = cost.named("cost")
        for side, own in sides.items():
            curve = roc_curve(label == 0, own[:, 0], weight, events=events)
            passed, shapes = own[:, 0] >= curve.cut(0.5), {}
            for k, column, _ in self._terms:
                name = list(self.settings)[column] + ", signal" * (k == 0)
                parts = (rows[(label == k) & (passed == x)] for x in (True, False))
                shapes[name] = _sculpted(held_out, table.values["decorrelate"][:, column], *parts)
            metrics[side] = curve.auc.named("auc") | {"shapes": shapes}
        return metrics

    @classmethod
    def tables(cls, own: Metrics, metric: str) -> list[ReportTable]:
        rows = [
            [f"{side.title()} the penalty", str(estimate(own[side], "auc"))]
            + [
                "–"
                if shape["distance"] is None
                else f"{shape['distance']:.3f} (p = {shape['p_value']:.2g})"
                for shape in own[side]["shapes"].values()
            ]
            for side in ("with", "without")
        ]
        header = ["Network", "AUC", *(f"KS distance in {name}" for name in own["with"]["shapes"])]
        note = (
            f"Decorrelation cost an AUC of {estimate(own, 'cost')}, on the test events of all "
            "folds. The distance is between the events of a class that pass and that fail the "
            "cut at 50% signal efficiency."
        )
        return [ReportTable("Decorrelation", header, rows, note)]


def _known(table: Table) -> Array:
    return np.nan_to_num(table.values["decorrelate"], nan=-1e30)


def distance_correlation(
    first: Tensor, second: Tensor, weights: Tensor, floor: float = 0
) -> Tensor:
    """The square of Székely's distance correlation, which is 0 only for independent quantities.
    `floor` adds to the first's distance variance."""
    if len(weights) < 4 or not weights.sum() > 0:
        return first.sum() * 0
    shares = weights / weights.sum()

    def centred(values: Tensor) -> Tensor:
        distances = (values[:, None] - values).abs()
        means = distances @ shares
        return distances - means - (means[:, None] - means @ shares)

    a, b = centred(first), centred(second)
    ab, aa, bb = (shares @ (x * y) @ shares for x, y in ((a, b), (a, a), (b, b)))
    # An event paired with itself would add about 1 / events even for independent quantities.
    ab = ab - (shares**2 * a.diagonal() * b.diagonal()).sum()
    return (ab / ((aa.abs() + floor) * bb.abs()).clamp(min=1e-12).sqrt()).clamp(-1, 1)


def _sculpted(held_out: HeldOut, values: Array, passing: Array, failing: Array) -> Metrics:
    """How the rows that pass the cut differ from those that fail it."""
    first, second = (rows[~np.isnan(values[rows])] for rows in (passing, failing))
    weights = [held_out.splits.test_weight[rows] for rows in (first, second)]
    gap = p_value = np.nan
    if min(own.sum() for own in weights) > 0:
        events = map(held_out.dataset.events_of, (first, second))
        gap, p_value = kolmogorov_smirnov(values[first], values[second], *weights, *events)
    return {"distance": gap, "p_value": p_value}
