"""Several runs in one report."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hepnn import plots
from hepnn.core.checks import as_metrics, verdict
from hepnn.core.errors import InputError
from hepnn.core.tables import ReportTable
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.plots.report import Page, Section, save_picture, write_page
from hepnn.report.page import loss_curves
from hepnn.report.tables import headline
from hepnn.tasks.search.curves import stored_curve
from hepnn.writers.folders import locked, published, store_metrics, stored_metrics


def compare(
    runs: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str] = "runs/comparison",
    *,
    overwrite: bool = False,
) -> ReportTable:
    """Overlay finished runs in one report, as `hepnn compare` does.

    Those that have a fit come first, by its expected significance.

    Args:
        runs: Their folders, or `Run`s.
        output: Gets report.html and its plots.
        overwrite: Replace an earlier comparison there.

    Returns:
        The table of the runs' metrics, with a `header` and `rows`.

    Examples:
        >>> import hepnn
        >>> hepnn.compare(["runs/quickstart"]).header[:2]
        ['Run', 'Model']
    """
    if not runs or isinstance(runs, str | os.PathLike):
        raise InputError("a comparison needs a list of runs")
    paths = [Path(run) for run in runs]
    names = [path.resolve().name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    metrics = {name: _metrics(path) for name, path in zip(names, paths, strict=True)}
    fits = {name: _fitted(path, metrics[name]) for name, path in zip(names, paths, strict=True)}
    names = sorted(names, key=lambda name: -fits[name].get("expected_significance", -1))
    metrics = {name: metrics[name] for name in names}
    measured = {name: _sensitivity(fits[name]) | dict(headline(m)) for name, m in metrics.items()}
    columns = list(dict.fromkeys(key for own in measured.values() for key in own))
    rows = [
        [
            name,
            m["model"]["type"],
            f"{m['model']['parameters']:,}",
            f"{m['timing']['training']:.0f} s",
        ]
        + [measured[name].get(column, "–") for column in columns]
        for name, m in metrics.items()
    ]
    table = ReportTable("Metrics", ["Run", "Model", "Parameters", "Training", *columns], rows)
    events = {
        (m["test"]["events"], *(s["events"] for s in m["samples"].values()))
        for m in metrics.values()
    }
    problems = ["The runs weren't tested on the same events."] * (len(events) > 1)
    checks = verdict("Same events", problems, "The runs have the same numbers of events.")
    signals = {m["classes"][0] for m in metrics.values() if "classes" in m}
    problems = [f"The curves are for different signals: {', '.join(sorted(signals))}."]
    if signals:
        checks += verdict("Same signal", problems * (len(signals) > 1), "All have one signal.")
    for name, m in metrics.items():
        own = (f"{name}: {text}" for text in m["warnings"])
        checks += verdict(f"Checks of {name}", own, "None of those in its report failed.")
    section = Section("Comparison", tables=[table])
    with (
        locked(Path(output)),
        published(Path(output), "comparison", map(str, paths), overwrite) as folder,
        plots.style(),
    ):
        if curves := {n: stored_curve(m) for n, m in metrics.items() if "roc" in m["test"]}:
            caption = (
                "Each run on its own test events; with many classes, the first against the rest."
            )
            areas = {name: estimate(metrics[name]["test"]["roc"], "auc") for name in curves}
            section.pictures.append(
                save_picture(plots.roc(curves, areas), folder / "plots", "roc", caption)
            )
        losses = plots.losses([loss_curves(m["folds"][0]) for m in metrics.values()], names)
        caption = "The first fold of each run: validation, and training dashed."
        section.pictures.append(save_picture(losses, folder / "plots", "loss", caption))
        write_page(
            Page("Comparison", " · ".join(names), [], as_metrics(checks)["checks"], [section]),
            folder / "report.html",
        )
        store_metrics({"runs": {name: m["test"] for name, m in metrics.items()}}, folder)
    return table


def _fitted(run: Path, metrics: Metrics) -> Metrics:
    """The content of its fit.json, if it has one that is of this very training and has yields."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        fitted = json.loads((run / "fit/fit.json").read_bytes())
        failed = [check["name"] for check in fitted["checks"] if check["result"] == "failed"]
        if fitted["fingerprint"] == metrics.get("fingerprint") and "Yields" not in failed:
            return dict(fitted)
    return {}


def _sensitivity(fitted: Metrics) -> dict[str, str]:
    names = {"expected_significance": "Fitted significance", "expected_limit": "Expected limit"}
    return {
        title: f"{fitted[key]:.3g}" for key, title in names.items() if fitted.get(key) is not None
    }


def _metrics(run: Path) -> Metrics:
    if "test" not in (metrics := stored_metrics(run)):
        raise InputError(f"{run} is a scan or a comparison, not a run")
    return metrics
