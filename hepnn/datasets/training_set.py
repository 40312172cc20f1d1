"""A dataset as the examples of one of its networks."""

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.shards import NEGATIVE
from hepnn.datasets.splitting import Splits, seen_in_training
from hepnn.datasets.weighting import Weighting
from hepnn.events.folds import mix, uniform, validation_draw
from hepnn.events.table import Table
from hepnn.training.examples import Examples, Pool

_POISSON = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 12)]))


def examples_of(
    dataset: Dataset, splits: Splits, fold: int, seed: int, planed: bool = False
) -> Examples:
    workflow, table, trained = dataset.workflow, dataset.table, dataset.with_use("train")
    training, validation = splits.parts[fold]
    weighting = Weighting(workflow, table, training, planed)
    natural = Weighting(workflow, table, training) if planed else weighting

    def pool(part: Table, rows: Array) -> Pool:
        values = {"weight": weighting(part), "truth": part.values.get("targets", part.label)}
        if (workflow.model.ensemble or 1) > 1:  # a bootstrap that needs no list of all events
            draws = uniform(mix(mix(part.key[rows]) ^ np.uint64(seed + 1)))
            values["weight"][rows] *= np.searchsorted(_POISSON, draws)
        if workflow.train.teacher:
            values["teacher"] = np.ascontiguousarray(part.values["teacher"][:, fold])
        if planed:
            values |= {"decorrelated": part.values["decorrelated"], "natural": natural(part)}
        return Pool(part.inputs, values, rows)

    def stream(epoch: int, number: int) -> Pool:
        shifts = np.random.default_rng([seed, epoch, 1]).random(len(dataset.filled))
        part = dataset.pool(number, shifts, trained)
        wanted = splits.folds.of(part.key) != fold
        return pool(
            part, np.flatnonzero(wanted & (validation_draw(part.key) >= splits.validating[fold]))
        )

    unlabelled = (seen_in_training(workflow) & ~trained)[table.sample] & (splits.fold != fold)
    negative = dataset.totals[trained, :, NEGATIVE].any()
    return Examples(
        pool(table, training),
        validation,
        round(table.prescale[training].sum()),
        bool(negative) and workflow.train.negative_weights == "signed",
        np.flatnonzero(unlabelled),
        dataset.events,
        dataset.pools,
        None if dataset.complete else stream,
    )
