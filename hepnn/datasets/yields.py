"""Whether the samples' weights are numbers of expected events."""

from typing import NamedTuple

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.normalisation import enters_yields
from hepnn.datasets.shards import ROWS, SQUARES, WEIGHT
from hepnn.expressions.parsing import is_number


class NoYields(NamedTuple):
    reason: str
    mistake: bool = False
    """Whether the workflow has some yields, and so was probably meant to have all."""


def _scaling(dataset: Dataset, number: int) -> str:
    """What a sample's weights are."""
    sample, totals = dataset.preflight.samples[number], dataset.totals[number].sum(0)
    if dataset.workflow.luminosity_of(sample.name) and sample.normalisation.origin:
        return "cross section"
    if sample.normalisation.generator_weight:
        return "generator"
    given = [
        text for text in (sample.plan.config.weight, *sample.plan.config.scale_factors) if text
    ]
    if not given:
        return "stated" if dataset.workflow.samples[sample.name].weight else "none"
    # Signs and pile-up corrections are about 1 in size, and scale nothing.
    about_one = 0.6 * totals[ROWS] < totals[SQUARES] < 1.6 * totals[ROWS]
    factor = any(is_number(text) and float(text) != 1 for text in given)
    return "yield" if factor or not about_one else "stated"


def lacking_yields(dataset: Dataset, for_plots: bool = False) -> NoYields | None:
    """Why the weights aren't numbers of expected events, if they aren't. `for_plots`, they are
    taken as they are, and particles may be counted."""
    workflow, names = dataset.workflow, list(dataset.workflow.samples)
    if workflow.report.yields and not for_plots:
        return None
    if workflow.each and not for_plots:
        return NoYields("the rows are particles, not events")
    in_yields = np.array([enters_yields(dataset.task, name) for name in names])
    counted = dataset.splitter.tested | (dataset.with_use("predict") & in_yields)
    if workflow.report.significance == "punzi" and not for_plots:
        return _lacking_background(dataset, counted)
    # Sidebands are counted, or scaled by a number, whatever scales the simulation.
    measured = [
        workflow.samples[name].collisions and _scaling(dataset, k) != "none"
        for k, name in enumerate(names)
    ]
    counted = simulated if (simulated := counted & ~np.array(measured)).any() else counted
    first = {_scaling(dataset, k): names[k] for k in np.flatnonzero(counted)[::-1]}
    if "generator" in first:
        scaled = bool(first.keys() & {"cross section", "yield"})
        return NoYields(f"'{first['generator']}' has only its generator's weights", scaled)
    if "cross section" in first and len(first) > 1:
        return NoYields("only some samples have a cross section", True)
    if not first.keys() & {"cross section", "yield"}:
        return NoYields("no sample is scaled to a cross section or a yield")
    if "none" in first:
        reason = f"'{first['yield']}' has weights and '{first['none']}' has none"
        return NoYields(f"{reason}; 'weight: 1' says that each of its events counts once", True)
    return _partly_tested(dataset)


def _lacking_background(dataset: Dataset, counted: Array) -> NoYields | None:
    """Punzi's figure of merit needs no more. Sidebands are counted, or scaled by a number."""
    task = dataset.task
    for number, name in enumerate(dataset.workflow.samples):
        background = dataset.workflow.classes or task.label(name) not in task.signals
        if counted[number] and background and _scaling(dataset, number) in ("generator", "none"):
            reason = f"nothing scales '{name}' to the background under the signal"
            return NoYields(f"{reason}; 'weight: 1' says that each of its events counts once", True)
    return None


def _partly_tested(dataset: Dataset) -> NoYields | None:
    """Test samples replace the training's in all metrics, so they need the whole yield."""
    trained, tested = dataset.with_use("train"), dataset.with_use("test")
    scaled = {_scaling(dataset, int(k)) for k in np.flatnonzero(trained)} & {
        "cross section",
        "yield",
    }
    for k, name in enumerate(
        dataset.task.labels if dataset.task.has_test_samples and scaled else []
    ):
        whole, part = (dataset.totals[own, k + 1].sum(0) for own in (trained, tested))
        error = np.sqrt(whole[SQUARES] + part[SQUARES])
        if whole[WEIGHT] - part[WEIGHT] > max(0.1 * whole[WEIGHT], 3 * error):
            return NoYields(
                f"the test samples of '{name}' have a yield of {part[WEIGHT]:.4g}, and its "
                f"training samples one of {whole[WEIGHT]:.4g}",
                True,
            )
    return None
