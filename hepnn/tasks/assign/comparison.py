"""The network's assignments beside those of the χ², on the test events that are in memory."""

from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array, Lists
from hepnn.core.parents import Assignment
from hepnn.evaluation.assignment import efficiencies, right_parents, share, whole_parents
from hepnn.evaluation.estimate import Estimate
from hepnn.evaluation.metrics import Metrics
from hepnn.tasks.assign.chi_square import ChiSquare
from hepnn.tasks.results import CHECK_ROWS, Results

PROBABILITY_EDGES = np.linspace(0, 1, 11)
PROBABILITY_CUTS = (0.0, 0.2, 0.5, 0.8, 0.9)


@dataclass
class Found:
    """What one method found, as [rows, parents]."""

    right: Array
    quality: Array
    """Higher for a better parent, and NaN for one that wasn't found."""
    mass: Array


class Comparison:
    def __init__(self, results: Results, assignment: Assignment) -> None:
        table, splits, self.assignment = results.table, results.splits, assignment
        self.rows = rows = np.sort(np.random.default_rng(0).permutation(splits.test)[:CHECK_ROWS])
        self.weights, self.events = splits.test_weight[rows], results.dataset.events_of(rows)
        lists, truth = table.inputs[assignment.source], table.values["targets"]
        assert isinstance(lists, Lists)
        self.counts, self.whole = lists.counts[rows], whole_parents(assignment, truth[rows])
        cut = assignment.source in {n for n, x in results.dataset.counted("truncated").items() if x}
        self.longest = lists.counts.max() if cut else None
        """The length to which longer lists were cut, if any were."""
        scores, parents = results.scores[rows], range(len(assignment.parents))
        mass, chance = (
            scores[:, [assignment.output(k, name) for k in parents]]
            for name in ("mass", "probability")
        )
        right = right_parents(assignment, scores[:, : truth.shape[1]], truth[rows])
        self.network = Found(right, np.where(np.isnan(mass), np.nan, chance), mass)
        self.chi_square = Found(np.zeros_like(right), *np.zeros((2, *mass.shape)))
        for fold, (training, _) in enumerate(splits.parts):
            own, training = splits.fold[rows] == fold, training[:: len(training) // CHECK_ROWS + 1]
            fitted = ChiSquare(
                assignment, lists.take(training), truth[training], table.weight[training]
            )
            found, value, mass = fitted(lists.take(rows[own]))
            self.chi_square.right[own] = right_parents(assignment, found, truth[rows[own]])
            self.chi_square.quality[own], self.chi_square.mass[own] = -value, mass

    @property
    def methods(self) -> dict[str, Found]:
        return {"network": self.network, "chi_square": self.chi_square}

    def _share(self, part: Array, total: Array) -> Estimate:
        return share(part.sum(1), total.sum(1), self.weights, events=self.events)

    def _efficiencies(self, rows: Array) -> Metrics:
        whole, weighting = self.whole.sum(1), (self.weights * rows, None, self.events)
        return {
            name: efficiencies(found.right.sum(1), whole, self.whole.shape[1], *weighting)
            for name, found in self.methods.items()
        }

    def _above(self, cut: float) -> Metrics:
        passing = self.network.quality >= cut
        right = self.network.right & passing
        efficiency, purity = self._share(right, self.whole), self._share(right, passing)
        return {"cut": cut} | efficiency.named("efficiency") | purity.named("purity")

    def _calibration(self) -> list[Metrics]:
        chance, bins = np.nan_to_num(self.network.quality), []
        number = np.digitize(chance, PROBABILITY_EDGES[1:-1])
        for k in range(len(PROBABILITY_EDGES) - 1):
            inside = (number == k) & ~np.isnan(self.network.quality)
            stated = self._share(chance * inside, inside).value
            right = self._share(self.network.right & inside, inside)
            if np.isfinite(stated):
                bins.append(
                    {"parents": int(inside.sum()), "probability": stated} | right.named("right")
                )
        return bins

    def metrics(self) -> Metrics:
        """`assignment` in metrics.json."""
        return {
            "events": len(self.rows),
            **self._efficiencies(np.ones(len(self.rows), bool)),
            "by_multiplicity": [
                {"particles": int(count), "or_more": bool(count == self.longest)}
                | self._efficiencies(self.counts == count)
                for count in np.unique(self.counts[self.whole.any(1)])
            ],
            "working_points": list(map(self._above, PROBABILITY_CUTS)),
            "calibration": self._calibration(),
        }

    def purity_curve(self, found: Found) -> tuple[Array, Array]:
        """The efficiency and the purity of ever looser cuts on the quality."""
        row, parent = np.nonzero(~np.isnan(found.quality))
        order = np.argsort(-found.quality[row, parent], kind="stable")
        weights = self.weights[row[order]]
        passing, right = np.cumsum(weights), np.cumsum(weights * found.right[row, parent][order])
        # The first few parents would only show their fluctuations.
        shown = np.flatnonzero(passing > 0)[min(50, len(order) // 10) :: len(order) // 300 + 1]
        return right[shown] / (self.weights @ self.whole.sum(1)), right[shown] / passing[shown]
