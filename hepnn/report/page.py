"""Chooses a run's figures and lays out its report."""

from pathlib import Path
from typing import Any

import numpy as np

from hepnn import __version__, plots
from hepnn.core.columns import Array
from hepnn.core.names import branch_name
from hepnn.core.tables import ReportTable
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.models.scorer import tensors
from hepnn.plots.diagnostics import MOST_BARS
from hepnn.plots.report import Page, Section, save_picture, write_page
from hepnn.report import tables
from hepnn.report.style import report_style
from hepnn.tasks.base import Figures
from hepnn.tasks.results import Results
from hepnn.workflow.loading import workflow_text
from hepnn.workflow.schema import Workflow

Part = tuple[str, Figures, list[ReportTable]]
"""A section's title, figures and tables."""
MOST_CLASSES, MOST_CORRELATED = 6, 20


def write_report(
    results: Results,
    metrics: Metrics,
    name: str,
    workflow: Workflow,
    folder: Path,
    control: Part,
    note: str = "",
) -> None:
    """Write report.html and plots/ into `folder`. The page lists `workflow`, and `note` follows
    its subtitle. `control` has data against simulation."""
    task = results.task
    parts = [
        (
            "Result",
            task.result_figures(results, metrics) if len(results.splits.test) else (),
            tables.result_tables(metrics) + tables.comparison_tables(metrics),
        ),
        control,
        ("Training", _training(results, metrics), tables.training_tables(metrics)),
        ("Inputs", _inputs(results, metrics), []),
        ("Events", (), [tables.sample_table(metrics), *tables.cutflow_tables(metrics["cutflow"])]),
    ]
    model = metrics["model"]
    with report_style(workflow):
        sections = [
            Section(title, [save_picture(f, folder / "plots", n, c) for n, c, f in figures], listed)
            for title, figures, listed in parts
        ]
    subtitle = [
        task.summary,
        f"{'pre-trained ' * model.get('pretrained', False)}{model['type']} with "
        f"{model['parameters']:,} parameters",
        f"{metrics['test']['events']:,} test events in {results.splits.splitter}",
        f"hepnn {__version__}",
        *filter(None, [note]),
    ]
    headline, listing = tables.headline(metrics), workflow_text(workflow)
    page = Page(name, " · ".join(subtitle), headline, metrics["checks"], sections, listing)
    write_page(page, folder / "report.html")


def loss_curves(fold: Metrics) -> tuple[Any, Any, Any, int]:
    history = fold["history"]
    training, validation = (np.array(history[key], float) for key in ("training", "validation"))
    return history["epoch"], training, validation, history["best"]


def _training(results: Results, metrics: Metrics) -> Figures:
    caption = "One colour per fold. Validation uses the running average of the weights."
    yield "loss", caption, plots.losses(list(map(loss_curves, metrics["folds"])))
    yield from results.task.training_figures(results)


def _inputs(results: Results, metrics: Metrics) -> Figures:
    dataset = results.dataset
    ranking = {name: estimate(m, "loss") for name, m in metrics.get("importance", {}).items()}
    if ranking:
        caption = "Permutation importance on test events. Redundant inputs share it."
        if len(ranking) > MOST_BARS:
            caption += f" The leading {MOST_BARS} of {len(ranking):,}; metrics.json has them all."
        yield (
            "importance",
            caption,
            plots.importance(ranking, results.task.importance_name),
        )
    yield from _spectators(results, metrics)
    yield from _images(results)
    rank = {name: position for position, name in enumerate(ranking)}
    names = sorted(results.quantities, key=lambda name: rank.get(name, -1))[:8]
    shown = dataset.with_use("train", "test" if results.task.untrained_labels else "train")
    rows = results.dataset.balanced_sample(np.flatnonzero(shown[results.table.sample]), 200_000)
    classes = {
        name: results.table.label[rows] == k
        for k, name in enumerate(results.task.labels or ["all events"])
    }
    first, *_ = classes.items()
    sides = dict([first]) | ({"all others": ~first[1]} if len(classes) > 2 else classes)
    classes = dict(list(classes.items())[:MOST_CLASSES])
    figure = plots.input_shapes(
        {n: results.quantities[n][rows] for n in names}, classes, results.table.weight[rows]
    )
    yield (
        "inputs",
        "The leading inputs in the training samples, for up to six classes. The outer bins hold "
        "the tails.",
        figure,
    )
    names = sorted(results.channels, key=lambda name: rank.get(name, len(rank)))[:MOST_CORRELATED]
    if len(names) > 1:
        columns = np.array([results.channels[name][rows] for name in names], float)
        weight = np.abs(results.table.weight[rows])
        matrices = {
            name: _correlations(columns[:, own], weight[own]) for name, own in sides.items()
        }
        caption = "The linear correlations of the leading inputs, in percent."
        yield "correlations", caption, plots.correlations(matrices, names)


def _correlations(columns: Array, weight: Array) -> Array:
    """Each pair's, over the rows that have both."""
    known = ~np.isnan(columns)
    with np.errstate(all="ignore"):
        x = np.nan_to_num(columns - (np.nan_to_num(columns) @ weight / (known @ weight))[:, None])
        total, sums, squares, products = (
            (a * weight) @ b.T for a, b in ((known, known), (x, known), (x * x, known), (x, x))
        )
        variances = squares - sums**2 / total
        matrix = (products - sums * sums.T / total) / np.sqrt(variances * variances.T)
    return np.asarray(np.nan_to_num(matrix).clip(-1, 1))


def _images(results: Results) -> Figures:
    dataset, network = results.dataset, results.networks[0].network
    rows = results.dataset.balanced_sample(np.flatnonzero(dataset.used_for("train")), 6000)
    views = network.images(tensors(results.table.inputs, rows))
    for number, (view, images) in enumerate(views.items()):
        means = {}
        for k, label in enumerate(results.task.labels or ["all events"]):
            weights = results.table.weight[rows] * (results.table.label[rows] == k)
            means[label] = np.tensordot(weights / weights.sum(), images[:, 0].cpu().numpy(), 1)
        caption = (
            f"The weighted mean of {view} as the network sees it (first channel; axes in pixels)."
        )
        yield f"images{number}_{branch_name(view)[:40]}", caption, plots.mean_images(means)


def _spectators(results: Results, metrics: Metrics) -> Figures:
    dataset, rows = results.dataset, results.splits.test
    if not dataset.workflow.all_spectators or not len(rows):
        return
    if results.task.labels:
        rows = rows[results.table.label[rows] >= max(len(dataset.task.signals), 1)]
    score = results.scores[rows, results.outputs.evaluated.index(results.outputs.main)]
    weights = results.splits.test_weight[rows]
    what = "background" if results.task.labels else results.outputs.main
    cuts = {"No cut": np.ones(len(rows), bool)}
    for share in (0.5, 0.1, 0.02) if results.task.labels else (0.5, 0.1):
        cut = np.quantile(score, 1 - share)
        cuts[f"{'Score' if results.task.labels else 'Predicted'} ≥ {cut:.3g}"] = score >= cut
    for number, name in enumerate(dataset.workflow.all_spectators):
        figure = plots.sculpting(
            results.table.values["spectators"][rows, number],
            weights,
            cuts,
            name,
            dataset.events_of(rows),
        )
        caption = f"How a cut on the output sculpts {name} ({what}, test events)."
        yield f"spectator{number}_{branch_name(name)[:40]}", caption, figure
        if (measured := metrics.get("sculpting", {}).get(name)) and measured["cuts"]:
            curves = {
                f"Score ≥ {cut['cut']:.3g}": np.array(
                    [cut["efficiency"], cut["efficiency_error"]], float
                )
                for cut in measured["cuts"]
            }
            figure = plots.efficiencies(
                np.array(measured["edges"]),
                curves,
                name,
                measured.get("signal_median"),
                measured["class"].title(),
            )
            caption = f"The {measured['class']}'s efficiency along {name}. Flat is unsculpted."
            yield f"efficiency{number}_{branch_name(name)[:40]}", caption, figure
