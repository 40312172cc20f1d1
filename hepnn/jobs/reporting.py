"""Chooses a run's figures and lays out its report."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hepnn import __version__, plots
from hepnn.core.columns import Array
from hepnn.evaluation import Estimate
from hepnn.inference.outputs import branch_name
from hepnn.jobs import tables
from hepnn.jobs.metrics import Metrics, estimate
from hepnn.jobs.outcome import Outcome
from hepnn.models.batches import tensors
from hepnn.models.cnn import CNN
from hepnn.plots.report import Page, Section, save_picture, write_page

Figures = Iterator[tuple[str, str, Figure]]
BLINDED_SIGNAL = 0.9
MOST_TARGETS = 8


def write_report(outcome: Outcome, metrics: Metrics, name: str, folder: Path) -> None:
    workflow = outcome.dataset.workflow
    result = _classification if outcome.labels else _regression
    parts = [
        (
            "Result",
            result(outcome, metrics) if len(outcome.splits.test) else (),
            tables.result_tables(metrics),
        ),
        ("Training", _training(outcome, metrics), tables.training_tables(metrics)),
        ("Inputs", _inputs(outcome, metrics), []),
        ("Events", (), [tables.sample_table(metrics), *tables.cutflow_tables(metrics["cutflow"])]),
    ]
    settings = workflow.report
    with plots.style(settings.style, settings.label, workflow.luminosity, settings.energy):
        sections = [
            Section(title, [save_picture(f, folder / "plots", n, c) for n, c, f in figures], listed)
            for title, figures, listed in parts
        ]
    folds, model = outcome.splits.folds.count, metrics["model"]
    goal = (
        " against ".join(outcome.labels)
        or f"Regression of {', '.join(outcome.dataset.target_names)}"
    )
    subtitle = (
        f"{goal} · {model['type']} with {model['parameters']:,} parameters · "
        f"{metrics['test']['events']:,} test events in "
        f"{f'{folds} folds' if folds > 1 else 'a hold-out'} · hepnn {__version__}"
    )
    listing = (folder / "workflow.yaml").read_text(encoding="utf-8")
    page = Page(name, subtitle, tables.headline(metrics), metrics["warnings"], sections, listing)
    write_page(page, folder / "report.html")


def _classification(outcome: Outcome, metrics: Metrics) -> Figures:
    dataset, labels = outcome.dataset, outcome.labels
    caption = "On test events, with signed weights. The band is the background's statistical error."
    curves = dict(zip(labels, outcome.curves, strict=False))
    yield (
        "roc",
        caption + " Each class is set against all others." * (len(labels) > 2),
        plots.roc(curves),
    )

    shown = ~dataset.used_for("data") & (outcome.splits.fold >= 0)
    if dataset.used_for("test").any():
        shown &= ~dataset.used_for("train")
    score, weight = outcome.scores[:, 0], outcome.splits.figure_weight
    backgrounds: dict[str, tuple[Array, Array]] = {}
    signals: dict[str, tuple[Array, Array]] = {}
    for number, sample in enumerate(dataset.workflow.samples):
        in_sample = shown & (dataset.sample == number)
        for k in np.unique(dataset.label[in_sample]):
            rows = in_sample & (dataset.label == k)
            name = f"{sample} {labels[k]}" if dataset.workflow.classes and k >= 0 else sample
            # A scored sample is background only if its label says so; else it is drawn as a line.
            stacked = k > 0 or (k < 0 and dataset.workflow.label(sample) in labels[1:])
            (backgrounds if stacked else signals)[name] = (score[rows], weight[rows])
    has_data = any(sample.use == "data" for sample in dataset.workflow.samples.values())
    data = score[dataset.used_for("data")] if has_data else None
    blind = dataset.workflow.report.blind
    figure = plots.score_yields(
        backgrounds,
        signals,
        data,
        outcome.curves[0].cut(BLINDED_SIGNAL) if blind else np.inf,
        _score_name(labels),
    )
    caption = "Weighted yields, with the backgrounds stacked."
    caption += f" Data is hidden where the best {BLINDED_SIGNAL:.0%} of the signal lies." * (
        has_data and blind
    )
    yield "yields", caption, figure

    test = metrics["test"]
    cells = np.array([test["confusion"], test["confusion_error"]], float).transpose(1, 2, 0)
    matrix = [[Estimate(*cell) for cell in row] for row in cells]
    yield (
        "confusion",
        "The share of each true class, by its highest score.",
        plots.confusion(matrix, labels),
    )


def _score_name(labels: list[str]) -> str:
    return "Score" if len(labels) == 2 else f"Score of {labels[0]}"


def _regression(outcome: Outcome, metrics: Metrics) -> Figures:
    rows = outcome.splits.test
    weights = outcome.splits.figure_weight[rows]
    for column, name in enumerate(outcome.dataset.target_names[:MOST_TARGETS]):
        figure = plots.residuals(
            outcome.targets[rows, column], outcome.scores[rows, column], weights, name
        )
        yield f"residuals_{name}", f"{name} on test events, in its own units.", figure


def _training(outcome: Outcome, metrics: Metrics) -> Figures:
    histories = [(h.epoch, h.training, h.validation, h.best) for h in outcome.trained.histories]
    caption = "One colour per fold. Validation uses the running average of the weights."
    yield "loss", caption, plots.losses(histories)
    if outcome.labels:
        label, weight = outcome.dataset.label, outcome.dataset.weight
        train, test = (
            {
                name: (scores[label[rows] == k, 0], weight[rows][label[rows] == k])
                for k, name in enumerate(outcome.labels[:6])
            }
            for rows, scores in outcome.first_network.values()
        )
        caption = "The first network's score on its training events and on its test events."
        yield "overtraining", caption, plots.score_shapes(test, train, _score_name(outcome.labels))


def _inputs(outcome: Outcome, metrics: Metrics) -> Figures:
    dataset = outcome.dataset
    ranking = {name: estimate(m, "loss") for name, m in metrics.get("importance", {}).items()}
    if ranking:
        caption = "Permutation importance on test events. Redundant inputs share it."
        yield (
            "importance",
            caption,
            plots.importance(ranking, "AUC lost" if outcome.labels else "MSE gained"),
        )
    yield from _spectators(outcome)
    yield from _images(outcome)
    rank = {name: position for position, name in enumerate(ranking)}
    names = sorted(outcome.quantities, key=lambda name: rank.get(name, -1))[:8]
    rows = outcome.some(np.flatnonzero(dataset.used_for("train")), 400_000)
    classes = {
        name: dataset.label[rows] == k for k, name in enumerate(outcome.labels or ["all events"])
    }
    figure = plots.input_shapes(
        {n: outcome.quantities[n][rows] for n in names}, classes, dataset.weight[rows]
    )
    yield (
        "inputs",
        "The leading inputs in the training samples. The outer bins hold the tails.",
        figure,
    )


def _images(outcome: Outcome) -> Figures:
    dataset, network = outcome.dataset, outcome.trained.scorers[0].network
    if not isinstance(network, CNN):
        return
    rows = outcome.some(np.flatnonzero(dataset.used_for("train")), 6000)
    views = network.images(tensors(dataset.packed.inputs, rows, network.extent.device))
    for number, (view, images) in enumerate(views.items()):
        means = {}
        for k, label in enumerate(outcome.labels or ["all events"]):
            weights = dataset.weight[rows] * (dataset.label[rows] == k)
            means[label] = np.tensordot(weights / weights.sum(), images[:, 0].cpu().numpy(), 1)
        caption = (
            f"The weighted mean of {view} as the network sees it (first channel; axes in pixels)."
        )
        yield f"images{number}_{branch_name(view)[:40]}", caption, plots.mean_images(means)


def _spectators(outcome: Outcome) -> Figures:
    dataset, rows = outcome.dataset, outcome.splits.test
    if not dataset.workflow.spectators or not len(rows):
        return
    if outcome.labels:
        rows = rows[dataset.label[rows] > 0]
    score, weights = outcome.scores[rows, 0], outcome.splits.figure_weight[rows]
    what = "background" if outcome.labels else dataset.target_names[0]
    cuts = {"No cut": np.ones(len(rows), bool)}
    for share in (0.5, 0.1, 0.02) if outcome.labels else (0.5, 0.1):
        cut = np.quantile(score, 1 - share)
        cuts[f"{'Score' if outcome.labels else 'Predicted'} ≥ {cut:.3g}"] = score >= cut
    for number, name in enumerate(dataset.workflow.spectators):
        figure = plots.sculpting(dataset.matrix("spectators")[rows, number], weights, cuts, name)
        caption = f"How a cut on the output sculpts {name} ({what}, test events)."
        yield f"spectator{number}_{branch_name(name)[:40]}", caption, figure
