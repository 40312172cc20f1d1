"""Combines a generator's files into one sample, with one cross section."""

import math
from collections.abc import Sequence

import numpy as np

from hepnn.core.errors import InputError
from hepnn.datasets.generator_weights import weight_position
from hepnn.datasets.normalisation import ALL_ENTRIES, Normalisation
from hepnn.evaluation.estimate import Estimate
from hepnn.readers.base import Source
from hepnn.readers.weights import GeneratorRun, agree
from hepnn.workflow.samples import Sample


def combine_runs(
    sample: Sample, normalisation: Normalisation, files: Sequence[tuple[Source, GeneratorRun]]
) -> list[float]:
    """Fill in the sample's cross section; return what puts each file's weights on one scale."""
    runs, unscaled = [run for _, run in files], [1.0] * len(files)
    if not (normalisation.origin or normalisation.generator_weight):
        return unscaled
    stated, weight = sample.cross_section is not None, sample.weight
    known = []
    for source, run in files:
        if not stated and (pair := _disagreeing(run.joined)):
            values = [run.joined[i].value for i in sorted(pair)]
            raise InputError(
                "the event numbers restart, so several runs were joined into this file, and they "
                f"have the cross sections {values[0]:.4g} and {values[1]:.4g} pb. Make each run a "
                "sample of its own, with the same 'label'; or set 'cross_section' if they are one "
                "process",
                file=str(source),
            )
        if (found := run.cross_section_for(weight_position(weight, run.names))) is not None:
            known.append((source, run, found))
        elif normalisation.origin and not stated:
            raise InputError(
                f"{run.problem}. Set 'cross_section', with 'luminosity'", file=str(source)
            )
    estimates = [estimate for _, _, estimate in known]
    if all(run.from_weights for run in runs):
        estimates = _with_common_spread(estimates, runs)
    if pair := _disagreeing(estimates):
        if stated:
            return unscaled
        first, second = (f"{known[i][0].name} has {estimates[i].value:.4g} pb" for i in pair)
        raise InputError(
            f"{first} and {second}, so they aren't one process. Make each process or slice a "
            "sample of its own, with the same 'label'; or set 'cross_section' if they are one"
        )
    if len(known) < len(files):
        return unscaled
    if normalisation.origin and not stated:
        values = [estimate.value for estimate in estimates]
        normalisation.cross_section = float(np.average(values, weights=[r.trials for r in runs]))
    # MadGraph's weights may be 1, or average to the cross section, or add up to it.
    means = [run.mean_weight.times(run.trials / run.events) for run in runs]
    if (
        normalisation.generator_weight
        and normalisation.origin in ("", ALL_ENTRIES)
        and all(mean.value > 0 for mean in means)
        and _disagreeing(_with_common_spread(means, runs, relative=True))
    ):
        common = sum(run.total for run in runs) / sum(run.events for run in runs)
        return [common / mean.value for mean in means]
    return unscaled


def _with_common_spread(
    means: Sequence[Estimate], runs: Sequence[GeneratorRun], relative: bool = False
) -> list[Estimate]:
    """A file that happens to lack the rare large weights understates its error; others show it."""
    units = [mean.value if relative else 1 for mean in means]
    sizes = [unit / math.sqrt(run.trials) for unit, run in zip(units, runs, strict=True)]
    spread = max((mean.error / size for mean, size in zip(means, sizes, strict=True)), default=0)
    return [Estimate(mean.value, spread * size) for mean, size in zip(means, sizes, strict=True)]


def _disagreeing(estimates: Sequence[Estimate]) -> tuple[int, int] | None:
    """The positions of the most precise estimate and of one that contradicts it."""
    best = min(range(len(estimates)), key=lambda i: estimates[i].error, default=0)
    return next(
        ((best, i) for i, other in enumerate(estimates) if not agree(other, estimates[best])), None
    )
