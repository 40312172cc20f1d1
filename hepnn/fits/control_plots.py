"""Data against simulation, for the score, the inputs, the spectators and `report.plots`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hepnn.core.checks import SIGNIFICANT, Check, verdict
from hepnn.core.columns import Array
from hepnn.core.errors import HepnnError
from hepnn.core.names import branch_name
from hepnn.core.tables import ReportTable
from hepnn.datasets.yields import lacking_yields
from hepnn.evaluation.agreement import (
    chi_square_text,
    prediction_covariance,
    shape_chi_square,
    worst_first,
)
from hepnn.evaluation.estimate import Estimate, weighted_quantiles
from hepnn.evaluation.metrics import Metrics, as_json, estimate
from hepnn.fits.binning import first_values, joined
from hepnn.fits.blinding import Blinding
from hepnn.fits.filling import HIDDEN, OPEN, SUM, VARIANCE, Axis, Filling
from hepnn.fits.passes import Passes
from hepnn.fits.processes import Part, Processes
from hepnn.fits.variation_plots import variation_figures
from hepnn.inference.predictor import Predictor
from hepnn.plots.look import edges_for, verbatim
from hepnn.plots.stacks import Stack, data_against_stack
from hepnn.tasks.base import Figures
from hepnn.tasks.results import Results
from hepnn.workflow.nuisances import Nuisances
from hepnn.workflow.systematics import Binning
from hepnn.writers.templates import NOMINAL, both_sides

MOST_DRAWN = 30  # inputs in each region; the worst-modelled come first
KEY = "data_against_simulation"
Sums = dict[str, Array]
"""By process, or by variation."""


class ControlPlots:
    """It reads the run's files again, beside their ntuples in the folder `run`."""

    def __init__(self, results: Results, predictor: Predictor, run: Path, metrics: Metrics) -> None:
        self.results, self.workflow, dataset = results, results.task.workflow, results.dataset
        self.passes = Passes(dataset.preflight, dataset, predictor, run)
        self.processes, self.blinding = Processes(results.task), Blinding.of(results.task, metrics)
        self.score = self.processes.score(predictor)
        data = [name for name, sample in self.workflow.samples.items() if sample.use == "data"]
        self.has_data, self.data = bool(data), [] if self.blinding.everything else data
        self.weighted = any(self.workflow.samples[name].weight for name in self.data)
        # sWeights take the background out of the data, so what is left is the signal.
        self.subtracted = any(metrics["samples"][name]["negative_weights"] for name in self.data)
        self.rates = self.workflow.rates

    @cached_property
    def parameters(self) -> Nuisances:
        return self.workflow.nuisances

    @cached_property
    def _variables(self) -> list[str]:
        chosen = [self.score, *self.workflow.report.plots]
        if self.has_data:
            chosen += [
                *filter(self._everywhere, self.workflow.all_spectators),
                *self.results.channels,
            ]
        return list(dict.fromkeys(chosen))

    def _everywhere(self, text: str) -> bool:
        """A spectator may be the generator's truth, which only the labelled samples have."""
        for name, sample in self.workflow.samples.items():
            try:
                unlabelled = sample.use in ("data", "predict")
                if scored := unlabelled and next(self.passes.of(name, varied=False), None):
                    scored.values([text])
            except HepnnError:
                return False
        return True

    @cached_property
    def _filling(self) -> Filling:
        regions = self.processes.settings.regions.items()
        cuts = {"": ()} | {name: tuple(region.select) for name, region in regions if region.select}
        axes = [Axis(name, own, text) for name, own in cuts.items() for text in self._variables]
        with np.errstate(all="ignore"):
            values = first_values(self.passes, self.processes, axes, inputs=True)
            parts = [*chain(*self._roles[0].values())]
            for number, (axis, own) in enumerate(zip(axes, values, strict=True)):
                edges = self._edges(axis.variable, *joined(own, parts))
                axes[number] = replace(axis, edges=tuple(edges))
            filling = Filling(self.processes, axes, self.blinding, for_fit=False)
            for name, sample in self.workflow.samples.items():
                if sample.use != "data" or name in self.data:
                    filling.add(self.passes.of(name, varied=True))
        filling.require_blinding()
        return filling

    def _edges(self, variable: str, values: Array, weights: Array) -> Array:
        """The fewer the data's events, the fewer the bins."""
        given = self.workflow.report.plots.get(variable, Binning())
        if isinstance(given.bins, list):
            return np.array(given.bins)
        events = self.results.dataset.used_for("data").sum() or 900
        bins = given.bins if isinstance(given.bins, int) else int(np.clip(events**0.5, 10, 30))
        if self._is_probability(variable) and not given.bins:
            bins = 10 if bins < 20 else 20
        if ends := given.range or (0, 1) * self._is_probability(variable):
            return np.linspace(ends[0], ends[1], bins + 1)
        usual = edges_for(values, bins)
        if not len(values) or (usual % 1 == 0.5).all():  # whole numbers
            return usual
        low, high = weighted_quantiles(values, weights, [0.005, 0.995])
        if np.ptp(values) < 1.05 * (high - low) or isinstance(given.bins, int):  # as an angle is
            return np.linspace(usual[0], usual[-1], bins + 1)
        edges = MaxNLocator(bins + 2, steps=[1, 2, 2.5, 4, 5, 10]).tick_values(low, high)
        return np.asarray(edges if low < high else usual)

    def _is_probability(self, variable: str) -> bool:
        return variable == self.score and not self.results.outputs.regression

    @property
    def _roles(self) -> tuple[dict[str, list[Part]], dict[str, list[Part]]]:
        """The parts that are stacked and those that are drawn as lines, by their titles."""
        processes, stacked, lines = self.processes, list[Part](), list[Part]()
        replaced, left_out = processes.replaced(), processes.left_out()
        for part in (part for part in processes.parts(data=False) if part.sample not in replaced):
            signal = part.kind in processes.signal_classes
            if part.process == processes.name(
                self.workflow.process_of(part.sample)
            ):  # not a class of it
                signal |= part.sample in processes.signal_samples
            if not self.subtracted:
                (lines if signal or part.sample in left_out else stacked).append(part)
            elif self.workflow.samples[part.sample].simulated and (
                signal or not self.results.task.labels
            ):
                stacked.append(part)
        first, second = (processes.grouped(own).values() for own in (stacked, lines))
        return {processes.title(x): x for x in first}, {processes.title(x): x for x in second}

    @cached_property
    def _sums(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """With all variations: those of the stack, and those of the lines together."""
        filling = self._filling
        stacked, lines = (filling.sums([*chain(*side.values())]) for side in self._roles)
        return stacked, lines

    @cached_property
    def _unscaled(self) -> bool:
        """Whether the simulation's weights aren't numbers of events."""
        return self.subtracted or bool(lacking_yields(self.results.dataset, for_plots=True))

    @cached_property
    def _compared(self) -> list[tuple[Axis, Stack, Metrics]]:
        filling, compared = self._filling, []
        stacked, lines = (
            {name: filling.sums(parts, varied=False)[NOMINAL] for name, parts in side.items()}
            for side in self._roles
        )
        data = {NOMINAL: filling.sums(self.processes.parts(data=True), varied=False)[NOMINAL]}
        for number, axis in enumerate(filling.axes):
            own = (
                {name: filling.of_axis(sums, number) for name, sums in each.items()}
                for each in (stacked, lines, self._sums[0], data)
            )
            compared.append((axis, *self._compare(axis, *own)))
        return sorted(compared, key=lambda each: (each[0].region, worst_first(each[2])))

    def _compare(
        self, axis: Axis, stacked: Sums, lines: Sums, total: Sums, data: Sums
    ) -> tuple[Stack, Metrics]:
        """Where no data is open, the whole simulation is shown."""
        seen, nominal = data[NOMINAL][:, OPEN], total[NOMINAL]
        opened = bool(self.data) and bool(nominal[SUM, OPEN].any() or seen.any())

        def visible(sums: Array) -> Array:
            return np.asarray(sums[OPEN] if opened else sums.sum(0))

        values = {name: visible(sums[SUM]) for name, sums in total.items()}
        predicted = values[NOMINAL]
        sides = [both_sides(values, own, self.rates) for own in self.parameters.values()]
        covariance = prediction_covariance(predicted, visible(nominal[VARIANCE]), sides)
        found, scale = shape_chi_square(seen[SUM], seen[VARIANCE], predicted, covariance), 1.0
        if opened and (expected := predicted.sum()) > 0:
            error = np.sqrt(max(seen[VARIANCE].sum(), expected) + covariance.sum())
            ratio = Estimate(seen[SUM].sum() / expected, error / expected)
            scale = ratio.value if self._unscaled and ratio.value > 0 else 1
            found |= {} if self._unscaled else ratio.named("ratio")
        stack = Stack(
            np.array(axis.edges),
            {name: scale * visible(sums[SUM]) for name, sums in stacked.items()},
            scale * np.sqrt(np.diag(covariance)),
            {name: scale * sums[SUM].sum(0) for name, sums in lines.items()},
            band="Stat. ⊕ syst." if sides else "Stat. unc.",
        )
        if opened:
            stack.blinded, stack.data = scale * nominal[SUM, HIDDEN], seen[SUM]
            stack.variance = seen[VARIANCE] if self.weighted else None
        return stack, as_json(found)

    @cached_property
    def _drawable(self) -> list[tuple[Axis, Stack, Metrics]] | HepnnError:
        """A plot is no reason to lose a training, so a refusal becomes a failed check."""
        wanted = self.has_data or self.workflow.report.plots or self.workflow.variations
        try:
            return self._compared if wanted else []
        except HepnnError as error:
            return error

    def evaluated(self) -> tuple[Metrics, list[Check]]:
        """Its part of metrics.json, with the worst-modelled variable of each region first."""
        name = "Data against simulation" if self.has_data else "Control plots"
        if isinstance(compared := self._drawable, HepnnError):
            return {}, [Check(name, "failed", f"It couldn't be drawn: {compared}")]
        if not self.data:
            text = "All data is blinded. Set 'signal', or report.blind to a cut or to false."
            return {}, [Check(name, "skipped", text)] * self.has_data
        rows: list[Metrics] = [
            {"region": a.region or None, "variable": a.variable} | own for a, _, own in compared
        ]
        tested = [row for row in rows if row["p_value"] is not None]
        problems = [
            f"The simulation doesn't describe the data's {_place(row)}: {chi_square_text(row)}."
            for row in sorted(tested, key=worst_first)
            if row["p_value"] * len(tested) < 10 * SIGNIFICANT
        ]
        if not tested:
            return {KEY: rows}, [Check(name, "skipped", "Too little data is open for a χ².")]
        return {KEY: rows}, verdict(name, problems[:3], f"The data's {len(tested)} shapes agree.")

    def figures(self) -> Figures:
        if isinstance(compared := self._drawable, HepnnError) or not compared:
            return
        always = [self.score, *self.workflow.report.plots, *self.workflow.all_spectators]
        for region in dict.fromkeys(axis.region for axis, *_ in compared):
            own = [each for each in compared if each[0].region == region]
            first = [
                each for text in dict.fromkeys(always) for each in own if each[0].variable == text
            ]
            inputs = [each for each in own if each[0].variable not in always][:MOST_DRAWN]
            if self.has_data or self.workflow.report.plots:
                yield from (self._figure(*each) for each in first + inputs)
        total, lines = (
            {name: self._filling.of_axis(sums[SUM].sum(0), 0) for name, sums in side.items()}
            for side in self._sums
        )
        sides = {"Background": total, "Signal": lines}
        yield from variation_figures(self.workflow, sides, self._filling.axes[0], "variations")

    def _figure(self, axis: Axis, stack: Stack, found: Metrics) -> tuple[str, str, Figure]:
        number = self._variables.index(axis.variable)
        name = "_".join(
            filter(None, [f"control{number}", branch_name(axis.variable)[:40], axis.region])
        )
        caption = f"{_place(vars(axis))}."
        if stack.blinded is not None and stack.blinded.any():
            caption += " The grey events are blinded, and the ratio leaves them out."
        caption += " The simulation is scaled to the data." * (
            stack.data is not None and self._unscaled
        )
        log = self._is_probability(axis.variable) or None
        notes = filter(None, [verbatim(axis.region, 24), chi_square_text(found)])
        return name, caption, data_against_stack(stack, axis.variable, ", ".join(notes), log)


def _place(row: Metrics) -> str:
    return " in ".join(filter(None, [row["variable"], row["region"]]))


def control_tables(metrics: Metrics) -> Iterator[ReportTable]:
    rows = sorted(
        (row for row in metrics.get(KEY, ()) if row["p_value"] is not None), key=worst_first
    )
    cells = [
        [_place(row), chi_square_text(row), f"{row['p_value']:.2g}", _ratio(row)]
        for row in rows[:MOST_DRAWN]
    ]
    note = (
        "Of the events that aren't blinded. The χ² compares shapes, with the statistical errors "
        "and the variations. Bins are merged until they expect 5 events."
    )
    header = ["Variable", "Shape", "p-value", "Data / simulation"]
    yield from [ReportTable("The worst-modelled variables", header, cells, note)] * bool(cells)


def _ratio(row: Metrics) -> str:
    return str(estimate(row, "ratio")) if "ratio" in row else "–"
