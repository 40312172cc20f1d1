"""A search's figures."""

from typing import Any

import numpy as np

from hepnn import plots
from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs
from hepnn.core.layout import FEATURES
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.plots.classification import Distribution
from hepnn.tasks.base import Figures
from hepnn.tasks.results import Results
from hepnn.tasks.search.best_cut import is_background, process_name
from hepnn.tasks.search.blinding import BLINDED_SIGNAL, blind_from


def roc_figure(results: Results, metrics: Metrics) -> Figures:
    test = metrics["test"]
    caption = "On test events, with signed weights. The band is the background's statistical error."
    caption += " Each class is set against all others." * (len(results.task.labels) > 2)
    curves = {name: each.roc for name, each in results.curves.items()}
    areas = {name: estimate(test.get("classes", {}).get(name, test), "auc") for name in curves}
    yield "roc", caption, plots.roc(curves, areas)


def yields_figure(results: Results, axis: str, edges: Array | None = None) -> Figures:
    task, dataset, workflow = results.task, results.dataset, results.dataset.workflow
    entries = results.tallies.first
    backgrounds: dict[str, Distribution] = {}
    signals: dict[str, Distribution] = {}
    for number, (sample, settings) in enumerate(workflow.samples.items()):
        if settings.use == "data" or (settings.use == "train" and task.has_test_samples):
            continue
        own = entries.take(entries.sample == number)
        for k in np.unique(own.label):
            part = own.take(own.label == k)
            # A scored sample is background only if its label says so; else it is drawn as a line.
            side = backgrounds if is_background(dataset, part).any() else signals
            name = process_name(dataset, workflow.process_of(sample), k)
            columns = zip(
                side.get(name, [()] * 3), (part.value, part.weight, part.variance), strict=True
            )
            side[name] = tuple(np.r_[old, new] for old, new in columns)
    data, hidden_from = entries.take(dataset.with_use("data")[entries.sample]), np.inf
    # Data that needs a cut, or has weights, is drawn among the control plots alone.
    weighted = any(each.weight for each in workflow.samples.values() if each.use == "data")
    has_data = dataset.with_use("data").any() and not (workflow.report.blinded_cut or weighted)
    caption = "Weighted yields, with the backgrounds stacked."
    if workflow.report.blind and has_data:
        hidden_from = blind_from(results)
        hidden = f" Data is hidden where the best {BLINDED_SIGNAL:.0%} of each signal lies."
        caption += hidden if task.signals else " No data is drawn, since the signal isn't known."
    points = (data.value, data.weight) if has_data else None
    yield (
        "yields",
        caption,
        plots.score_yields(backgrounds, signals, points, hidden_from, axis, edges),
    )


def boundary_figure(results: Results, axis: str) -> Figures:
    """For a network of two numbers."""
    layout, table = results.dataset.layout, results.table
    if len(layout.numbers) != 2 or layout.groups or layout.images:
        return

    origins = np.array(layout.origins_of(FEATURES))

    def score(points: Array) -> Array:
        grid: Inputs = {FEATURES: (points - origins).astype(np.float32)}
        scores = results.networks.scores_by(0, grid, np.arange(len(points)))
        return scores[:, : len(results.outputs.evaluated)]

    rows = results.dataset.balanced_sample(results.first_network["test"][0], 1200)
    points, label = np.asarray(table.inputs[FEATURES])[rows] + origins, table.label[rows]
    classes = {name: points[label == k] for k, name in enumerate(results.task.labels)}
    figure = plots.decision_boundary(score, classes, layout.numbers, axis)
    yield "boundary", "The first network's output, under some of its test events.", figure


def overtraining_figure(results: Results) -> Figures:
    labels, table = results.task.labels, results.table
    shapes: list[dict[str, Any]] = []
    for rows, scores in results.first_network.values():
        shapes.append({})
        for k, name in enumerate(labels[:6]):
            own = table.label[rows] == k
            events = results.dataset.events_of(rows[own])
            shapes[-1][name] = (scores[own, 0], table.weight[rows[own]], events)
    caption = "The first network's score on its training events and on its test events."
    caption += " Only six classes are shown." * (len(labels) > 6)
    axis = "Score" if len(labels) == 2 else f"Score of {labels[0]}"
    yield "overtraining", caption, plots.score_shapes(shapes[1], shapes[0], axis)
