"""A scan's tables and figures."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hepnn import __version__
from hepnn.core.tables import ReportTable
from hepnn.evaluation import Estimate
from hepnn.evaluation.metrics import Metrics, estimate, metric_label
from hepnn.plots import scans
from hepnn.plots.report import Page, Section, save_picture, write_page
from hepnn.report.style import report_style
from hepnn.studies.network_size import node_tables, profile_figures
from hepnn.tasks.catalogue import TASKS
from hepnn.tasks.search.tables import merit_name
from hepnn.workflow.schema import Workflow

MOST_PANELS = 24


def headline(metrics: Metrics) -> list[tuple[str, str]]:
    points = {point["name"]: point for point in metrics["points"]}
    return [
        (title, f"{choice[key]} ({points[choice[key]]['parameters']:,} parameters)")
        for choice in metrics["choices"]
        for key, title in (
            ("best", "Lowest validation loss"),
            ("chosen", f"Smallest within {choice['tolerance'] * 100:g}% of it"),
        )
    ]


def _over_trials(point: Metrics, pick: Callable[[Metrics], Estimate]) -> str:
    """The trials share their test events, so their mean is no more precise than one of them."""
    values = [pick(trial["test"]) for trial in point["trials"] if "test" in trial]
    return str(Estimate(*np.mean(values, axis=0))) if values else "–"


def _test_metrics(metrics: Metrics) -> dict[str, Callable[[Metrics], Estimate]]:
    tests = [point["trials"][0].get("test", {}) for point in metrics["points"]]
    measured: dict[str, Callable[[Metrics], Estimate]] = {}
    if any("auc" in test for test in tests):
        measured["Test AUC"] = lambda test: estimate(test, "auc")
    elif any(tests):
        name = TASKS[metrics["points"][0]["task"]].metric_name
        measured[f"Test {metric_label(name)}"] = lambda test: estimate(test, name)
    if cuts := [t["best_cut"] for t in tests if t.get("best_cut", {}).get("assumed_yields")]:
        measured[merit_name(cuts[0])] = lambda test: estimate(
            test.get("best_cut", {}), "significance"
        )
    return measured


def tables(metrics: Metrics) -> list[ReportTable]:
    points, measured = metrics["points"], _test_metrics(metrics)
    rows = [
        [point["name"], f"{point['parameters']:,}"]
        + [f"{point[key]:.4g}" for key in ("loss", "lowest_loss", "highest_loss")]
        + [_over_trials(point, pick) for pick in measured.values()]
        + [f"{np.mean([trial['seconds'] for trial in point['trials']]):.1f}"]
        for point in points
    ]
    header = ["Point", "Parameters", "Median loss", "Lowest", "Highest", *measured, "Seconds"]
    note = (
        "The losses are the trials' on validation events."
        + " Test metrics play no part in the choice." * bool(measured)
    )
    return [
        ReportTable("Points", header, rows, note),
        *_crossed(points, measured),
        *_precision(metrics),
        *node_tables(points),
    ]


def _crossed(
    points: list[Metrics], measured: dict[str, Callable[[Metrics], Estimate]]
) -> Iterator[ReportTable]:
    """With two axes, each test metric as one against the other."""
    cells = {tuple(point["axes"].values()): point for point in points}
    if len(points[0]["axes"]) == 2:
        down, across = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        for title, pick in measured.items():
            rows = [
                [row, *(_over_trials(cells[row, column], pick) for column in across)]
                for row in down
            ]
            yield ReportTable(title, ["", *across], rows)


def _precision(metrics: Metrics) -> Iterator[ReportTable]:
    rows = [
        [family, *(name or "none of these" for name in sizes.values())]
        for choice in metrics["choices"]
        for family, sizes in choice.get("precision", {}).items()
    ]
    if rows:
        note = "Precision is the median trial's RMS error over the target's standard deviation."
        yield ReportTable("Smallest for a precision", ["Family", "1%", "0.1%"], rows, note)


def _figures(metrics: Metrics) -> Iterator[tuple[str, str, Figure]]:
    points = {point["name"]: point for point in metrics["points"]}
    for number, choice in enumerate(metrics["choices"]):
        families: dict[str, list[scans.Size]] = {}
        for point in map(points.__getitem__, choice["among"]):
            size = (point["parameters"], [trial["loss"] for trial in point["trials"]])
            families.setdefault(point["family"], []).append(size)
        chosen = points[choice["chosen"]]
        figure = scans.loss_against_size(
            families, choice["limit"], (chosen["parameters"], chosen["loss"])
        )
        yield (
            f"loss_against_size{number or ''}",
            "Each dot is a trial; the lines join the medians.",
            figure,
        )
    shown = dict(list(points.items())[:MOST_PANELS])
    curves = {
        name: [(t["history"]["epoch"], t["history"]["validation"]) for t in point["trials"]]
        for name, point in shown.items()
    }
    yield "curves", "The validation loss of each trial.", scans.trial_curves(curves)
    yield from profile_figures(shown)


def write_report(workflow: Workflow, metrics: Metrics, name: str, folder: Path) -> None:
    with report_style(workflow):
        pictures = [save_picture(f, folder / "plots", n, c) for n, c, f in _figures(metrics)]
    count, choices = len(metrics["points"]), len(metrics["choices"])
    trials = len(metrics["points"][0]["trials"])
    subtitle = f"Points: {count} · Trials of each: {trials} · hepnn {__version__}"
    sections = [
        Section("Result", pictures[:choices], tables(metrics)),
        Section("Trials", pictures[choices:]),
    ]
    write_page(
        Page(name, subtitle, headline(metrics), metrics["checks"], sections),
        folder / "report.html",
    )
