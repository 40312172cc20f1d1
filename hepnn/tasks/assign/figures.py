"""An assignment's part of the report."""

from collections.abc import Mapping

import numpy as np

from hepnn.core.names import branch_name
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.plots import assignment as plots
from hepnn.tasks.assign.comparison import Comparison
from hepnn.tasks.base import Figures


def figures(comparison: Comparison, metrics: Metrics, labels: Mapping[str, str]) -> Figures:
    """`labels` are the methods' names in the legends."""
    assignment, bins = comparison.assignment, metrics["by_multiplicity"]
    if not bins:  # no test event has a whole parent
        return
    methods = {labels[name]: found for name, found in comparison.methods.items()}
    curves = {
        f"{kind.title()} efficiency": {
            label: np.array([estimate(own[name], f"{kind}_efficiency") for own in bins])
            for name, label in labels.items()
        }
        for kind in ("parent", "event")
    }
    name = assignment.source + f" ({bins[-1]['particles']}: or more)" * bins[-1]["or_more"]
    yield (
        "efficiency",
        "The share of the whole parents that are found, and of the events with all parents whole "
        "in which all are found.",
        plots.by_multiplicity([own["particles"] for own in bins], curves, name),
    )
    purities = {label: comparison.purity_curve(found) for label, found in methods.items()}
    calibration = [(own["probability"], *estimate(own, "right")) for own in metrics["calibration"]]
    yield (
        "purity",
        "Left: cuts on each parent's probability, or on its χ². Right: how often a parent is "
        "right, against how often the network says that it is.",
        plots.purity(purities, np.array(calibration).reshape(-1, 3)),
    )
    for kind in (own for own in assignment.kinds if assignment.parents[own[0]].size > 1):
        name, rows = assignment.name_of(kind), np.arange(len(comparison.rows)).repeat(len(kind))
        masses = {
            label: (found.mass[:, kind].ravel(), found.right[:, kind].ravel())
            for label, found in methods.items()
        }
        events = rows if comparison.events is None else comparison.events[rows]
        yield (
            f"mass_{branch_name(assignment.parents[kind[0]].name)}",
            f"The mass of {name} in all test events, with no cut on the probability. A parent that "
            "isn't whole can only be wrong. The outer bins hold the tails.",
            plots.mass_peaks(masses, comparison.weights[rows], name, events),
        )
