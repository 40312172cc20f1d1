"""Which events are hidden from histograms of collision data."""

from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import at
from hepnn.evaluation.metrics import Metrics
from hepnn.fits.passes import ScoredRows
from hepnn.tasks.base import Task


@dataclass(frozen=True)
class Blinding:
    """By default nothing is hidden."""

    cut: str | None = None
    scores: tuple[tuple[str, float], ...] = ()
    """An output, and the value from which it is hidden."""
    everything: bool = False

    @classmethod
    def of(cls, task: Task, metrics: Metrics) -> "Blinding":
        """Where it isn't known at which scores the signal lies, no data is safe."""
        report, scores = task.workflow.report, tuple(metrics.get("blinded_from", {}).items())
        if not report.blind:
            return cls()
        others = set(task.workflow.fitted_signals) - set(metrics.get("blinded_for", ()))
        if any(task.label(name) not in task.signals for name in others):
            scores = ()  # the training didn't know of this signal
        unknown = not scores and (task.is_search or not report.blinded_cut)
        return cls(report.blinded_cut, scores, unknown)

    def hidden(self, scored: ScoredRows) -> Array:
        hidden = self.in_cut(scored)
        for name, lowest in self.scores:
            hidden |= scored.outputs[name] >= lowest
        return hidden

    def in_cut(self, scored: ScoredRows) -> Array:
        """So is an event that lacks the cut's variable."""
        if not self.cut:
            return np.zeros(len(scored.rows), bool)
        with at("report", "blind"):
            return np.asarray(scored.values([self.cut])[self.cut] != 0)
