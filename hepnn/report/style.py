"""The style and the label of a workflow's plots."""

from contextlib import AbstractContextManager

from hepnn import plots
from hepnn.workflow.schema import Workflow


def shown_luminosity(workflow: Workflow) -> float | None:
    """The sum over the years, which are told apart by their luminosities."""
    samples = workflow.samples
    stated = {each.luminosity for each in samples.values() if each.use == "data"} - {None}
    given = stated or {workflow.luminosity_of(n) for n in samples if samples[n].use != "data"}
    *others, most = sorted(filter(None, given)) or [0]
    # One sample, such as a signal, may be scaled to all years at once.
    whole = len(others) > 1 and abs(sum(others) - most) < 0.01 * most
    return workflow.report.luminosity or round(most + sum(others) * (not whole), 6) or None


def report_style(workflow: Workflow) -> AbstractContextManager[None]:
    settings, luminosity = workflow.report, shown_luminosity(workflow)
    simulated = not any(sample.collisions for sample in workflow.samples.values())
    # A plain plot without a luminosity may be of no experiment at all.
    simulation = simulated and bool(settings.style != "plain" or luminosity)
    labels = dict(settings.labels)
    labels |= {"Score": labels["score"]} if "score" in labels else {}
    return plots.style(
        settings.style, settings.label, luminosity, settings.energy, labels, simulation
    )
