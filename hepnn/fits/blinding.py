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
        unknown = not scores and (task.is_search or not report.blinded_cut)
        return cls(report.blinded_cut, scores, unknown)

    def hidden(self, scored: ScoredRows) -> Array:
        hidden = np.zeros(len(scored.rows), bool)
        for name, lowest in self.scores:
            hidden |= scored.outputs[name] >= lowest
        if self.cut:
            with at("report", "blind"):
                hidden |= scored.values([self.cut])[self.cut] != 0  # so is an undecided event
        return hidden
