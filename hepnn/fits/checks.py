"""What a user should know about the fit's histograms before trusting a limit."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.yields import lacking_yields
from hepnn.fits.blinding import Blinding
from hepnn.fits.processes import Processes
from hepnn.report.checks.normalisation import normalisation_checks
from hepnn.writers.templates import NOMINAL, Channel, empty_bins, histogram_name, sensitivity

WORKABLE_ERRORS = 1e-5, 300
"""The errors on `mu` between which SciPy's minimiser, which takes no scale, is reliable."""


def weight_checks(simulation: Dataset) -> list[Check]:
    workflow = simulation.workflow
    samples = {
        sample.name: workflow.samples[sample.name] for sample in simulation.preflight.samples
    }
    report = workflow.report.model_copy(
        update={"yields": None, "significance": "asimov"}
    )  # it scales no template
    as_filled = copy.copy(simulation.task)
    as_filled.workflow = workflow.model_copy(update={"samples": samples, "report": report})
    problems = (
        f"The templates aren't expected numbers of events, because {lacking.reason}, so a limit or "
        "significance from them means nothing. Set 'luminosity' and each sample's "
        "'cross_section', or scale the samples with 'scale_factors'."
        for lacking in filter(None, [lacking_yields(replace(simulation, task=as_filled))])
    )
    return [
        *verdict("Yields", problems, "The samples are scaled to a cross section or a yield."),
        *normalisation_checks(simulation),
    ]


def template_checks(
    processes: Processes, channels: dict[str, Channel], blinding: Blinding
) -> list[Check]:
    signals = processes.signals()
    return [
        *verdict(
            "All simulation is in the model",
            _roles(processes, signals),
            f"mu scales {', '.join(sorted(signals))}, and all other simulation is background.",
        ),
        *_blinding(processes, blinding),
        *verdict(
            "Bins have background",
            _without_background(channels, signals),
            "Every bin with signal or data has simulated background.",
        ),
        *verdict("Bins are positive", _not_positive(channels), "No bin is negative."),
        *verdict(
            "The signal's size suits a fit",
            _signal_size(sensitivity(channels, signals)),
            "The error on mu is of a size that pyhf's default minimiser handles.",
        ),
    ]


def _roles(processes: Processes, signals: set[str]) -> Iterator[str]:
    for sample, why in processes.left_out().items():
        yield f"{sample} is left out: {why}."
    for process, parts in processes.modelled().items():
        if process not in signals and parts[0].kind in processes.signal_classes:
            yield (
                f"{process} is of a signal class, but counts as background: "
                "it isn't under templates.signal."
            )


def _blinding(processes: Processes, blinding: Blinding) -> list[Check]:
    workflow = processes.workflow
    if not (workflow.report.blind and any(s.use == "data" for s in workflow.samples.values())):
        return []
    where = f" where {blinding.cut}{' and at high scores' * bool(blinding.scores)}"
    where = "" if blinding.everything else where
    text = (
        f"Data is blinded{where}, so the workspace observes the expected background"
        f"{' there' * bool(where)}. To unblind: --set report.blind=false"
    )
    return [Check("Data is observed", "skipped", text)]


def _without_background(channels: dict[str, Channel], signals: set[str]) -> Iterator[str]:
    for region, channel in channels.items():
        empty = empty_bins(channel.yields(channel.processes.keys() - signals))
        present = {"signal": channel.yields(signals).nominal.sum(0)}
        if channel.data is not None:
            present["data"] = channel.data.values()
        for what, values in present.items():
            if (bins := empty & (values > 0)).any():
                yield (
                    f"{region} has {what} but no simulated background in bin {_numbers(bins)}. "
                    "The workspace allows for the events that the simulation may have missed, but "
                    "a limit or significance that rests on such a bin is too strong. Merge it with "
                    f"a neighbour in templates.regions.{region}.bins."
                )


def _not_positive(channels: dict[str, Channel]) -> Iterator[str]:
    for region, channel in channels.items():
        for process, variations in channel.processes.items():
            filled = variations[NOMINAL].values() > 0
            if (wrong := variations[NOMINAL].values() < 0).any():
                yield (
                    f"{region}/{process} isn't positive in bin {_numbers(wrong)}. "
                    "The TH1 keeps its value, and the workspace has no negative yields."
                )
            for variation, histogram in variations.items():
                if (bins := filled & (histogram.values() <= 0)).any():
                    name = f"{region}/{histogram_name(process, variation)}"
                    yield f"{name} isn't positive in bin {_numbers(bins)}, where the nominal is."


def _signal_size(error: float) -> Iterator[str]:
    if not np.isfinite(error):
        yield "No region has any signal, so a fit can't measure mu. Check templates.regions."
    elif not WORKABLE_ERRORS[0] < error < WORKABLE_ERRORS[1]:
        yield (
            f"The error on mu is about {error:.0e}, so far from 1 that pyhf's default minimiser "
            "can stop early without saying so. Scale the signal by about that number, in the "
            "workspace or through its cross_section."
        )


def _numbers(bins: Array) -> str:
    return ", ".join(str(k + 1) for k in np.flatnonzero(bins))
