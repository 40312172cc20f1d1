"""Chooses a run's figures and lays out its report."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hepnn import __version__, plots
from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs
from hepnn.core.layout import FEATURES
from hepnn.core.names import branch_name
from hepnn.datasets.splitting import tested_samples
from hepnn.evaluation import Estimate
from hepnn.models.batches import tensors
from hepnn.models.cnn import CNN
from hepnn.plots.classification import Distribution
from hepnn.plots.report import Page, Section, save_picture, write_page
from hepnn.report import tables
from hepnn.runs.evaluation import estimate
from hepnn.tasks.results import Outcome
from hepnn.tasks.search.best_cut import BLINDED_SIGNAL, blind_from, is_background, process_name
from hepnn.tasks.search.curves import Metrics

Figures = Iterator[tuple[str, str, Figure]]
MOST_TARGETS = 8


def write_report(outcome: Outcome, metrics: Metrics, name: str, folder: Path) -> None:
    workflow = outcome.dataset.workflow
    result = _classification if outcome.labels else _regression
    parts = [
        (
            "Result",
            result(outcome, metrics) if len(outcome.splits.test) else (),
            tables.result_tables(metrics) + tables.comparison_tables(metrics),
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
        or f"Regression of {', '.join(outcome.dataset.target_names) or 'its own inputs'}"
    )
    subtitle = (
        f"{goal} · {model['type']} with {model['parameters']:,} parameters · "
        f"{metrics['test']['events']:,} test events in "
        f"{f'{folds} folds' if folds > 1 else 'a hold-out'} · hepnn {__version__}"
    )
    listing = (folder / "workflow.yaml").read_text(encoding="utf-8")
    page = Page(name, subtitle, tables.headline(metrics), metrics["checks"], sections, listing)
    write_page(page, folder / "report.html")


def _classification(outcome: Outcome, metrics: Metrics) -> Figures:
    labels, test = outcome.labels, metrics["test"]
    caption = "On test events, with signed weights. The band is the background's statistical error."
    caption += " Each class is set against all others." * (len(labels) > 2)
    curves = {name: contest.curve for name, contest in outcome.contests.items()}
    areas = {name: estimate(test.get("classes", {}).get(name, test), "auc") for name in curves}
    yield "roc", caption, plots.roc(curves, areas)
    yield _yields(outcome)
    if "confusion" in test:
        cells = np.array([test["confusion"], test["confusion_error"]], float).transpose(1, 2, 0)
        matrix = [[Estimate(*cell) for cell in row] for row in cells]
        caption = "The share of each true class, by its highest score."
        yield "confusion", caption, plots.confusion(matrix, labels)
    layout = outcome.dataset.layout
    if len(layout.numbers) == 2 and not layout.groups and not layout.images:
        rows = outcome.some(outcome.first_network["test"][0], 1200)

        def score(points: Array) -> Array:
            grid: Inputs = {FEATURES: points.astype(np.float32)}
            return outcome.predictor.scores_by(0, grid, np.arange(len(points)))[
                :, : len(labels) if len(labels) > 2 else 1
            ]

        points, label = np.asarray(outcome.table.inputs[FEATURES])[rows], outcome.table.label[rows]
        classes = {name: points[label == k] for k, name in enumerate(labels)}
        figure = plots.decision_boundary(score, classes, layout.numbers, _score_name(outcome))
        yield "boundary", "The first network's output, under some of its test events.", figure


def _yields(outcome: Outcome) -> tuple[str, str, Figure]:
    dataset, workflow = outcome.dataset, outcome.dataset.workflow
    scored, separate_test = (
        outcome.tallies.columns[0],
        not tested_samples(dataset)[dataset.with_use("train")].any(),
    )
    backgrounds: dict[str, Distribution] = {}
    signals: dict[str, Distribution] = {}
    for number, (sample, settings) in enumerate(workflow.samples.items()):
        if settings.use == "data" or (settings.use == "train" and separate_test):
            continue
        own = scored.take(scored.sample == number)
        for k in np.unique(own.label):
            part = own.take(own.label == k)
            # A scored sample is background only if its label says so; else it is drawn as a line.
            side = backgrounds if is_background(dataset, part).any() else signals
            side[process_name(dataset, sample, k)] = (part.value, part.weight, part.variance)
    data, hidden_from = scored.take(dataset.with_use("data")[scored.sample]), np.inf
    has_data = bool(dataset.with_use("data").any())
    caption = "Weighted yields, with the backgrounds stacked."
    if workflow.report.blind and has_data:
        hidden_from = blind_from(outcome)
        hidden = f" Data is hidden where the best {BLINDED_SIGNAL:.0%} of each signal lies."
        caption += (
            hidden if workflow.signals else " No data is drawn, since the signal isn't known."
        )
    edges = None
    if outcome.goal == "reconstruct":
        low, high = np.quantile(np.maximum(scored.value, 1e-9), [0.005, 0.999])
        edges = np.geomspace(low, max(high, 2 * low), 31)
    figure = plots.score_yields(
        backgrounds,
        signals,
        (data.value, data.weight) if has_data else None,
        hidden_from,
        _score_name(outcome),
        edges,
    )
    return "yields", caption, figure


def _score_name(outcome: Outcome) -> str:
    if outcome.goal == "reconstruct":
        return "Reconstruction error"
    first = next(iter(outcome.contests), outcome.labels[0])
    return "Score" if len(outcome.tallies.names) == 1 else f"Score of {first}"


def _regression(outcome: Outcome, metrics: Metrics) -> Figures:
    if outcome.goal == "reconstruct":
        yield _yields(outcome)
        return
    rows = outcome.splits.test
    weights = outcome.splits.figure_weight[rows]
    for column, name in enumerate(outcome.dataset.target_names[:MOST_TARGETS]):
        figure = plots.residuals(
            outcome.targets[rows, column],
            outcome.scores[rows, column],
            weights,
            name,
            outcome.dataset.events_of(rows),
        )
        yield f"residuals_{name}", f"{name} on test events, in its own units.", figure


def _training(outcome: Outcome, metrics: Metrics) -> Figures:
    histories = [(h.epoch, h.training, h.validation, h.best) for h in outcome.trained.histories]
    caption = "One colour per fold. Validation uses the running average of the weights."
    yield "loss", caption, plots.losses(histories)
    if outcome.goal == "classify":
        label, weight = outcome.table.label, outcome.table.weight
        train, test = (
            {
                name: (scores[own, 0], weight[rows[own]], *_events(outcome, rows[own]))
                for k, name in enumerate(outcome.labels[:6])
                for own in [label[rows] == k]
            }
            for rows, scores in outcome.first_network.values()
        )
        caption = "The first network's score on its training events and on its test events."
        yield (
            "overtraining",
            caption,
            plots.score_shapes(
                test,
                train,
                "Score" if len(outcome.labels) == 2 else f"Score of {outcome.labels[0]}",
            ),
        )


def _events(outcome: Outcome, rows: Array) -> tuple[Array, ...]:
    return () if (events := outcome.dataset.events_of(rows)) is None else (events,)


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
    yield from _spectators(outcome, metrics)
    yield from _images(outcome)
    rank = {name: position for position, name in enumerate(ranking)}
    names = sorted(outcome.quantities, key=lambda name: rank.get(name, -1))[:8]
    shown = dataset.with_use("train", "test" if outcome.goal == "reconstruct" else "train")
    rows = outcome.some(np.flatnonzero(shown[outcome.table.sample]), 200_000)
    classes = {
        name: outcome.table.label[rows] == k
        for k, name in enumerate(outcome.labels or ["all events"])
    }
    figure = plots.input_shapes(
        {n: outcome.quantities[n][rows] for n in names}, classes, outcome.table.weight[rows]
    )
    yield (
        "inputs",
        "The leading inputs in the training samples. The outer bins hold the tails.",
        figure,
    )


def _images(outcome: Outcome) -> Figures:
    dataset, network = outcome.dataset, outcome.predictor.model.scorers[0].network
    if not isinstance(network, CNN):
        return
    rows = outcome.some(np.flatnonzero(dataset.used_for("train")), 6000)
    views = network.images(tensors(outcome.table.inputs, rows, network.extent.device))
    for number, (view, images) in enumerate(views.items()):
        means = {}
        for k, label in enumerate(outcome.labels or ["all events"]):
            weights = outcome.table.weight[rows] * (outcome.table.label[rows] == k)
            means[label] = np.tensordot(weights / weights.sum(), images[:, 0].cpu().numpy(), 1)
        caption = (
            f"The weighted mean of {view} as the network sees it (first channel; axes in pixels)."
        )
        yield f"images{number}_{branch_name(view)[:40]}", caption, plots.mean_images(means)


def _spectators(outcome: Outcome, metrics: Metrics) -> Figures:
    dataset, rows = outcome.dataset, outcome.splits.test
    if not dataset.workflow.watched or not len(rows):
        return
    if outcome.labels:
        rows = rows[outcome.table.label[rows] >= max(len(dataset.workflow.signals), 1)]
    score, weights = outcome.scores[rows, 0], outcome.splits.figure_weight[rows]
    what = "background" if outcome.labels else outcome.predictor.names[0]
    cuts = {"No cut": np.ones(len(rows), bool)}
    for share in (0.5, 0.1, 0.02) if outcome.labels else (0.5, 0.1):
        cut = np.quantile(score, 1 - share)
        cuts[f"{'Score' if outcome.labels else 'Predicted'} ≥ {cut:.3g}"] = score >= cut
    for number, name in enumerate(dataset.workflow.watched):
        figure = plots.sculpting(
            outcome.table.values["spectators"][rows, number],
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
                np.array(measured["edges"]), curves, name, measured.get("signal_median")
            )
            caption = f"The background's efficiency along {name}. Flat is unsculpted."
            yield f"efficiency{number}_{branch_name(name)[:40]}", caption, figure
