"""The events that one network learns from, and the order in which it sees them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.shards import NEGATIVE
from hepnn.datasets.splitting import Splits
from hepnn.datasets.weighting import FitFactor, Weighting
from hepnn.events.folds import mix, uniform, validation_draw
from hepnn.events.table import Table

_POISSON = np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 12)]))


@dataclass
class TrainingSet:
    table: Table
    """All events or, if they stream, the part that sets scalings and validates. Its values
    include `training_weight`."""
    rows: Array
    """Those of the table that train."""
    validation: Array
    count: int
    """Of all training rows, in the table or not."""
    seed: int
    fold: int = 0
    member: int = 0
    signed: bool = False
    """Whether some training weights are negative."""
    unlabelled: Array = field(default_factory=lambda: np.zeros(0, int))
    """More rows of the table, for pre-training."""
    events: Array | None = None
    """Equal for the rows of the table that are one event, if any are."""
    target_names: tuple[str, ...] = ()
    pools: int = 1
    stream: Callable[[int, int], tuple[Table, Array]] | None = None
    """From an epoch and one of its pools, to a table and the rows of it that train."""


def training_set_of(
    dataset: Dataset, splits: Splits, fold: int, member: int, further: Sequence[FitFactor] = ()
) -> TrainingSet:
    """`member` numbers the networks of one fold. `further` are factors on the weights."""
    workflow, table, trained = dataset.workflow, dataset.table, dataset.with_use("train")
    seed = int(np.random.SeedSequence([workflow.train.seed, fold, member]).generate_state(1)[0])
    training, validation = splits.parts[fold]
    weighting = Weighting(dataset.task, table, training, further)

    def weighted(part: Table, rows: Array) -> Table:
        weight = weighting(part)
        if (workflow.model.ensemble or 1) > 1:  # a bootstrap that needs no list of all events
            draws = uniform(mix(mix(part.key[rows]) ^ np.uint64(seed + 1)))
            weight[rows] *= np.searchsorted(_POISSON, draws)
        return Table(part.inputs, part.values | {"training_weight": weight})

    def stream(epoch: int, number: int) -> tuple[Table, Array]:
        shifts = np.random.default_rng([seed, epoch, 1]).random(len(dataset.filled))
        part = dataset.pool(number, shifts, trained)
        validating = validation_draw(part.key) < splits.validating[fold]
        rows = np.flatnonzero((splits.folds.of(part.key) != fold) & ~validating)
        return weighted(part, rows), rows

    negative = dataset.totals[trained, :, NEGATIVE].any()
    return TrainingSet(
        weighted(table, training),
        training,
        validation,
        round(table.prescale[training].sum()),
        seed,
        fold,
        member,
        bool(negative) and workflow.train.negative_weights == "signed",
        np.flatnonzero((dataset.seen & ~trained)[table.sample] & (splits.fold != fold)),
        dataset.events,
        dataset.target_names,
        dataset.pools,
        None if dataset.complete else stream,
    )


@dataclass
class ShuffleBuffer:
    """The rows that are in memory, in a random `order`. A batch is some places in that order."""

    table: Table
    order: Array
    tensors: dict[str, Any] = field(default_factory=dict)
    """What the training has made of the table. It is freed with the table."""


class Batches:
    """An epoch takes each training row once, pool by pool, in a new order. Past 100,000 rows it
    takes the shuffled rows in runs of 16, because single rows would each miss the CPU's cache."""

    def __init__(self, events: TrainingSet, size: int, balanced: bool = False) -> None:
        """With `balanced`, batches get further copies of a rare class's rows."""
        self.events, self.seed, self.balanced = events, events.seed, balanced
        self.per_pool = math.ceil(events.count / events.pools / size)
        self.per_epoch = self.per_pool * events.pools
        self._number, self._runs, self._shift = -1, np.zeros(0, int), 0
        self._buffer: ShuffleBuffer | None = None
        self._run = 16 if events.count > 100_000 and size >= 256 else 1

    def pool_end(self, step: int) -> int:
        return (step // self.per_pool + 1) * self.per_pool

    def between(self, start: int, stop: int) -> tuple[ShuffleBuffer, list[Array]]:
        """The batches of these steps, which have to lie in one pool."""
        number, first = divmod(start, self.per_pool)
        if number != self._number and self.events.stream:
            self._buffer = None  # so that two pools are never held at once
        buffer = self._buffer = self._buffer or self._shuffled(number if self.events.stream else 0)
        count, run = len(buffer.order), self._run
        if number != self._number:
            random = np.random.default_rng([self.seed, number, 2])
            # A last, short run stays last.
            self._runs = np.r_[random.permutation(count // run), count // run]
            self._number, self._shift = number, int(random.integers(count))
        edges = [count * k // self.per_pool for k in range(first, first + stop - start + 1)]
        skipped = edges[0] // run
        runs = self._runs[skipped : -(-edges[-1] // run)]
        places = ((runs * run + self._shift)[:, None] + np.arange(run)).ravel()
        places[places >= count] -= count
        return buffer, [places[a - skipped * run : b - skipped * run] for a, b in pairwise(edges)]

    def _shuffled(self, number: int) -> ShuffleBuffer:
        table, rows = self.events.table, self.events.rows
        if self.events.stream:
            table, rows = self.events.stream(*divmod(number, self.events.pools))
        if not len(rows):
            raise TrainingError("too few events train to stream them; raise it", key=("memory",))
        if self.balanced:
            table, rows = _with_rare_classes_repeated(table, rows)
        order = np.resize(rows, max(len(rows), self.per_pool))  # no batch is empty
        np.random.default_rng([self.seed, number]).shuffle(order)
        return ShuffleBuffer(table, order)


def _with_rare_classes_repeated(table: Table, rows: Array) -> tuple[Table, Array]:
    """Otherwise most batches would lack a rare class, and the rest be swamped by one event's
    weight. The copies share their row's weight, so the loss stays what it was."""
    counts = np.bincount(table.label[rows])
    copies = np.maximum(len(rows) // (2 * len(counts) * np.maximum(counts, 1)), 1)
    if (total := counts @ copies) == len(rows):
        return table, rows
    factors = np.append(total / len(rows) / copies, 1).astype(np.float32)  # the last is label -1
    weight = table.values["training_weight"] * factors[table.label.clip(max=len(counts))]
    repeated = np.repeat(rows, copies[table.label[rows]])
    return Table(table.inputs, table.values | {"training_weight": weight}), repeated
