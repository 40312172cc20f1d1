"""A fit's plots, tables and page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator

from hepnn import __version__
from hepnn.core.columns import Array
from hepnn.core.tables import ReportTable
from hepnn.evaluation.estimate import Estimate
from hepnn.evaluation.metrics import Metrics
from hepnn.fits.filling import Axis
from hepnn.fits.inference import Profile
from hepnn.fits.templates import Reopened
from hepnn.fits.variation_plots import variation_figures
from hepnn.plots import fits as plots
from hepnn.plots.look import verbatim
from hepnn.plots.report import Page, Section, save_picture, write_page
from hepnn.plots.stacks import Stack, data_against_stack
from hepnn.report.style import report_style
from hepnn.tasks.base import Figures
from hepnn.writers.templates import NOMINAL
from hepnn.writers.workspace import Workspace

RANKED = 15


def fit_headline(metrics: Metrics) -> list[tuple[str, str]]:
    def number(value: float | None) -> str:
        return "beyond the range of μ" if value is None else f"{value:.3g}"

    lines = []
    for kind in ["expected"] + ["observed"] * (not metrics["blinded"]):
        best, low, high = metrics[f"{kind}_signal_strength"].values()
        lines += [
            (f"{kind.title()} significance", f"{metrics[f'{kind}_significance']:.2f} σ"),
            (f"{kind.title()} 95% CL limit on μ", number(metrics[f"{kind}_limit"])),
            (f"{kind.title()} μ", f"{best:#.3g} +{(high or np.inf) - best:.2g} −{best - low:.2g}"),
        ]
    return lines


def write_fit_report(
    reopened: Reopened,
    workspace: Workspace,
    profiles: Mapping[str, Profile],
    metrics: Metrics,
    folder: Path,
) -> None:
    regions = _Regions(reopened, workspace, profiles)
    bands = ["–" if x is None else f"{x:.3g}" for x in metrics["expected_limit_bands"]]
    note = "By CLs and the asymptotic formulae. Without nuisance parameters, the expected "
    note += f"significance is {metrics['expected_significance_without_nuisances']:.2f} σ."
    limits = ReportTable("Expected limit", ["−2σ", "−1σ", "Median", "+1σ", "+2σ"], [bands], note)
    parts = [
        ("Result", _results(profiles, metrics, regions.signal), [limits]),
        ("Regions", regions.figures(), list(map(regions.table, reopened.axes))),
        ("Variations", regions.variations(), []),
    ]
    with report_style(reopened.workflow):
        sections = [
            Section(title, [save_picture(f, folder / "plots", n, c) for n, c, f in figures], tables)
            for title, figures, tables in parts
        ]
    subtitle = [
        f"μ scales {regions.signal}",
        *["blinded"] * metrics["blinded"],
        f"hepnn {__version__}",
    ]
    title = f"Fit of {reopened.folder.resolve().name}"
    page = Page(title, " · ".join(subtitle), fit_headline(metrics), metrics["checks"], sections)
    write_page(page, folder / "report.html")


def _results(profiles: Mapping[str, Profile], metrics: Metrics, signal: str) -> Figures:
    if None not in metrics["expected_limit_bands"]:
        figure = plots.limit(metrics["expected_limit_bands"], metrics.get("observed_limit"), signal)
        yield "limit", "The limit that is expected without any signal.", figure
    curves = {}
    for label, profile in profiles.items():
        interval, bound = metrics[f"{label.lower()}_signal_strength"], profile.likelihood.highest
        error = min(interval["high"] or bound, bound) - profile.strength
        steps = np.array([0, 0.3, 0.6, 1, 1.5, 2, 2.8, 4])
        near = np.r_[profile.strength + steps * error, profile.strength - steps * 0.8 * error]
        values = {
            x: np.sign(x - profile.strength) * profile.distance(x) for x in near.clip(0, bound)
        }
        x, distances = np.transpose(sorted(values.items()))
        fine = np.linspace(x[0], x[-1], 200)
        curves[label] = fine, PchipInterpolator(x, distances)(fine) ** 2
    figure = plots.likelihood_scan(curves, not metrics["blinded"])
    yield "likelihood", "With the nuisance parameters fitted at each μ.", figure
    if shown := metrics["ranking"][:RANKED]:
        caption = f"On the {metrics['ranked_on']}: how μ moves if a parameter is off by its fitted "
        caption += "error, and where the fit puts that parameter."
        yield "ranking", caption, plots.ranking(shown, metrics["ranked_on"] == "data")


class _Regions:
    """The model's yields before and after the fit."""

    def __init__(
        self, reopened: Reopened, workspace: Workspace, profiles: Mapping[str, Profile]
    ) -> None:
        self.reopened, self.workspace, processes = reopened, workspace, reopened.processes
        self.titles = {name: processes.title(parts) for name, parts in processes.modelled().items()}
        self.signal = ", ".join(sorted(self.titles[name] for name in workspace.signals))
        self.observed = "Observed" in profiles
        profile = profiles["Observed" if self.observed else "Expected"]
        self.likelihood = likelihood = profile.likelihood
        widths = [likelihood.prior(k)["prefit_error"] or 0 for k in range(len(likelihood.names))]
        prior = np.diag(np.square(widths) * ~np.array(likelihood.fixed))
        self.stages = {
            "prefit": self._yields(likelihood.at_strength(likelihood.nominal, 1), prior, False),
            "postfit": self._yields(profile.best.parameters, profile.covariance, self.observed),
        }

    def _yields(
        self, parameters: Array, covariance: Array, with_signal: bool
    ) -> tuple[dict[str, Array], Array]:
        """Each process's in all regions, and the covariance of what is stacked."""
        likelihood, yields = self.likelihood, dict.fromkeys(self.workspace.owners.values(), 0.0)
        for sample, values in likelihood.by_sample(parameters).items():
            yields[self.workspace.owners[sample]] += values  # type: ignore[assignment]
        slopes = likelihood.slopes(
            parameters if with_signal else likelihood.at_strength(parameters, 0)
        )
        return yields, slopes.T @ covariance @ slopes  # type: ignore[return-value]

    def _stack(self, axis: Axis, stage: str) -> Stack:
        (yields, covariance), channel = self.stages[stage], self.workspace.channels[axis.region]
        own, signals = self.likelihood.config.channel_slices[axis.region], self.workspace.signals
        stacked, lines = (
            {self.titles.get(n, n): x[own] for n, x in yields.items() if (n in signals) == side}
            for side in (False, True)
        )
        band = "Stat. ⊕ syst." if self.workspace.parameters else "Stat. unc."
        error = np.sqrt(np.diag(covariance)[own].clip(min=0))
        stack = Stack(np.array(axis.edges), stacked, error, lines, band=band)
        if stage == "postfit":
            stack.band = "Post-fit unc."
        if stage == "postfit" and self.observed:
            stack = Stack(stack.edges, stacked | lines, error, band=stack.band, on_top=lines)
        if channel.data is None or channel.blinded is None:
            return stack
        if channel.blinded.any():
            hidden = (channel.blinded / np.where(stack.total > 0, stack.total, np.inf)).clip(0, 1)
            opened = np.where(hidden > 1 - 1e-9, 0, 1 - hidden)
            stack.blinded, stack.error = stack.total * hidden, error * opened
            stack.stacked = {name: values * opened for name, values in stack.stacked.items()}
        stack.data = np.rint(channel.data.values() - channel.blinded)
        return stack

    def figures(self) -> Figures:
        fitted = "the data" if self.observed else "what is expected for μ = 1, and any open data"
        for axis in self.reopened.axes:
            for stage, words, caption in (
                ("prefit", "before the fit", "The background, and the signal at μ = 1."),
                ("postfit", "after the fit", f"Fitted to {fitted}."),
            ):
                note = f"{verbatim(axis.region, 24)}, {words}"
                figure = data_against_stack(self._stack(axis, stage), axis.variable, note)
                yield f"{stage}_{axis.region}", caption, figure

    def table(self, axis: Axis) -> ReportTable:
        own, stages = self.likelihood.config.channel_slices[axis.region], self.stages.values()
        rows = [
            [
                self.titles.get(name, name),
                *(f"{yields[name][own].sum():,.4g}" for yields, _ in stages),
            ]
            for name in self.stages["prefit"][0]
        ]
        totals = (self._stack(axis, stage) for stage in self.stages)
        errors = (np.sqrt(max(covariance[own, own].sum(), 0)) for _, covariance in stages)
        sums = [
            np.sum(stack.total + (0 if stack.blinded is None else stack.blinded))
            for stack in totals
        ]
        rows.append(["Stack", *map(str, map(Estimate, sums, errors))])
        if self.observed and (data := self.workspace.channels[axis.region].data) is not None:
            rows.append(["Data", *[f"{data.values().sum():,.0f}"] * 2])
        header = ["Process", "Before the fit", "After the fit"]
        note = "The stack has the signal only after a fit to unblinded data."
        return ReportTable(f"Yields in {axis.region}", header, rows, note)

    def variations(self) -> Figures:
        for axis in self.reopened.axes:
            processes = self.workspace.channels[axis.region].processes
            sides: dict[str, dict[str, Any]] = {}
            for label, side in (("Background", False), ("Signal", True)):
                own = [
                    x for name, x in processes.items() if (name in self.workspace.signals) == side
                ]
                names = {name for each in own for name in each}
                sums = {n: sum(x.get(n, x[NOMINAL]).values() for x in own) for n in names}
                sides |= {label: sums} if own else {}
            name = f"variations_{axis.region}_"
            yield from variation_figures(self.reopened.workflow, sides, axis, name)
