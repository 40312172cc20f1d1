"""`hepnn fit`: from a finished run to a significance, a limit, their plots and a datacard."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hepnn.core.checks import Check, as_metrics, verdict
from hepnn.core.errors import WorkflowError, import_extra
from hepnn.core.progress import Progress
from hepnn.evaluation.metrics import Metrics, as_json
from hepnn.evaluation.significance import asimov
from hepnn.fits.fit_report import write_fit_report
from hepnn.fits.inference import Profile
from hepnn.fits.likelihood import Likelihood, likelihood_of
from hepnn.fits.templates import Reopened
from hepnn.workflow.loading import Overrides
from hepnn.writers import folders
from hepnn.writers.datacard import write_datacard
from hepnn.writers.templates import sensitivity, write_histograms
from hepnn.writers.workspace import Workspace

MOST_ROWS = 1.1  # for each event, which overstates a significance by 5%
FEWEST_EXCLUDED = 3  # events: no limit at 95% is lower, even without background


@dataclass
class Fit:
    """What `Run.fit` wrote.

    Attributes:
        path: The folder with fit.json, report.html, the plots, the workspace and the datacard.
        metrics: The content of fit.json.
    """

    path: Path
    metrics: Metrics


def fit(
    run: Path,
    target: Path,
    overrides: Overrides,
    overwrite: bool,
    progress: Progress,
    arrays: Mapping[str, Any],
) -> Fit:
    import_extra("pyhf", "'hepnn fit'", "fit")
    reopened = Reopened(run, overrides, arrays, progress, "report")
    inputs, observed = (
        reopened.found.paths(),
        bool(reopened.data) and not reopened.workflow.report.blind,
    )
    with folders.locked(target), folders.published(target, "fit", inputs, overwrite) as folder:
        workspace, checks = reopened.filled("auto")
        _require_counts(reopened, workspace)
        write_histograms(workspace.channels, folder / "templates.root")
        workspace.write(folder / "workspace.json")
        write_datacard(workspace.content, {a.region: a.edges for a in reopened.axes}, folder)
        progress.start("Fitting", None)
        with likelihood_of(workspace.content) as likelihood:
            found, profiles = inferred(likelihood, observed)
            found["expected_significance_without_nuisances"] = _counted(workspace)
            found["regions"] = {
                a.region: {"variable": a.variable, "edges": a.edges} for a in reopened.axes
            }
            checks = [*_checks(found, workspace), *checks]
            stored = {"fingerprint": folders.stored_metrics(run).get("fingerprint")}
            metrics = as_json(found | as_metrics(checks) | stored)
            progress.start("Drawing", None)
            write_fit_report(reopened, workspace, profiles, metrics, folder)
        (folder / "fit.json").write_text(json.dumps(metrics, indent=1), encoding="utf-8")
    return Fit(target, metrics)


def _require_counts(reopened: Reopened, workspace: Workspace) -> None:
    """The likelihood is that of independent, counted events."""
    if not np.isfinite(sensitivity(workspace.channels, workspace.signals)):
        raise WorkflowError("no region has any signal", key=("templates", "regions"))
    modelled = reopened.processes.modelled()
    for sample in (part.sample for name in workspace.signals for part in modelled[name]):
        if reopened.workflow.samples[sample].collisions:
            message = "a fit needs a simulated signal, and these are collisions"
            raise WorkflowError(message, key=("samples", sample))
    if reopened.rows_per_event > MOST_ROWS:
        raise WorkflowError(
            f"the regions hold about {reopened.rows_per_event:.2g} rows of each event, which a fit "
            "would take for independent. Cut so that one candidate is left",
            key=("templates", "regions"),
        )


def inferred(likelihood: Likelihood, observed: bool) -> tuple[Metrics, dict[str, Profile]]:
    """The results, and the profiles that they come from. What is expected has the nuisance
    parameters that fit the workspace's observation."""
    seen = Profile(likelihood, likelihood.observed, likelihood.at_strength(likelihood.nominal, 0))
    background = Profile.asimov(likelihood, seen.at(0).parameters, 0)
    # A blinded observation has no signal, and would pull the background down to make room for one.
    expected = Profile.asimov(likelihood, seen.at(1 if observed else 0).parameters, 1)
    limits = background.expected_limits()
    found = {
        "blinded": not observed,
        "expected_significance": expected.distance(0),
        "expected_limit": limits[2],
        "expected_limit_bands": limits,
        "expected_signal_strength": expected.interval(),
    }
    if observed:
        found["observed_significance"] = seen.distance(0)
        found["observed_limit"] = seen.limit(background)
        found["observed_signal_strength"] = seen.interval()
    # At the bound of 0, no parameter could move the strength down.
    ranked = seen if observed and seen.distance(0) > 1 else expected
    found |= {"ranked_on": "data" if ranked is seen else "expectation", "ranking": ranked.ranking()}
    return found, {"Expected": expected} | ({"Observed": seen} if observed else {})


def _counted(workspace: Workspace) -> float:
    squares = 0.0
    for channel in workspace.channels.values():
        sides = workspace.signals, channel.processes.keys() - workspace.signals
        signal, background = (channel.yields(side).nominal.sum(0) for side in sides)
        squares += np.nansum(asimov(signal.clip(min=0), background) ** 2)
    return float(np.sqrt(squares))


def _checks(found: Metrics, workspace: Workspace) -> Iterator[Check]:
    signal = sum(c.yields(workspace.signals).nominal.sum() for c in workspace.channels.values())
    events = found["expected_limit"] * signal
    problem = (
        f"The expected limit is {events:.2g} signal events. With so few, the asymptotic formulae "
        "make limits too strong. Use toys on workspace.json or the datacard."
    )
    passed = f"The expected limit is {events:.3g} signal events."
    yield from verdict("Asymptotic formulae", [problem] * bool(events < FEWEST_EXCLUDED), passed)
    pulled = (
        f"The fit pulls {own['name']} by {pull:+.1f}σ, so the model may not describe the data."
        for own in found["ranking"]
        if own["prefit_error"]
        and abs(pull := (own["value"] - own["prefit"]) / own["prefit_error"]) > 3
    )
    yield from verdict("Pulls", pulled, "No parameter is pulled by over 3σ.")
