"""Each sample's cut flow and totals, as metrics.json has them."""

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.shards import NEGATIVE, ROWS, SQUARES, WEIGHT
from hepnn.evaluation.estimate import Estimate, error_of
from hepnn.evaluation.metrics import Metrics
from hepnn.events.rows import COUNT, MISSING, VARIANCE, YIELD


def cutflow_metrics(dataset: Dataset) -> Metrics:
    return {
        s.name: cutflow_lines(s.plan.steps, dataset.cutflow(s)) for s in dataset.preflight.samples
    }


def cutflow_lines(steps: list[str], flow: Array) -> list[Metrics]:
    return [
        {"cut": step, "events": int(line[COUNT]), "missing": int(line[MISSING])}
        | Estimate(line[YIELD], np.sqrt(line[VARIANCE])).named("yield")
        for step, line in zip(steps, flow, strict=True)
    ]


def sample_metrics(dataset: Dataset) -> Metrics:
    samples = {}
    for number, sample in enumerate(dataset.preflight.samples):
        totals, normalisation = dataset.totals[number].sum(0), sample.normalisation
        if dataset.complete and dataset.events is not None:  # an event may span chunks or classes
            own = dataset.table.sample == number
            totals[SQUARES] = error_of(dataset.table.weight[own], dataset.events[own]) ** 2
        samples[sample.name] = {
            "use": dataset.workflow.samples[sample.name].use,
            "files": [str(source) for source in sample.sources],
            "friends": {
                str(own): list(map(str, own.friends)) for own in sample.sources if own.friends
            },
            "in_memory": sample.sources[0].arrays is not None,
            "events": int(totals[ROWS]),
            "negative_weights": int(totals[NEGATIVE]),
            "effective_events": totals[WEIGHT] ** 2 / (totals[SQUARES] or 1),
            **Estimate(totals[WEIGHT], np.sqrt(totals[SQUARES])).named("yield"),
            "weight": sample.plan.config.weight,
            "cross_section": normalisation.cross_section,
            "sum_of_weights": normalisation.sum_of_weights,
            "sum_of_weights_from": normalisation.origin or None,
        }
    return samples
