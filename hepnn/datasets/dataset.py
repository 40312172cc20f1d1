"""All samples' rows: on disk in shards, and in memory as far as the budget allows."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hepnn.core.columns import Array, has_repeats
from hepnn.core.errors import InputError
from hepnn.core.layout import FEATURES, Layout
from hepnn.datasets import cache
from hepnn.datasets.labelling import Labelling
from hepnn.datasets.preflight import Preflight, SamplePreflight
from hepnn.datasets.shards import ROWS, WEIGHT, Shard, ShardFile
from hepnn.datasets.splitters import Splitter, as_fraction, splitter_of
from hepnn.events.folds import Identity, mix, uniform, validation_draw
from hepnn.events.rows import VARIANCE, YIELD, Rows, common_layout
from hepnn.events.table import Table, join_tables
from hepnn.readers.base import Source
from hepnn.workflow.schema import Workflow

VALIDATION_ROWS = 50_000
SMALLEST_POOL = 1000
RESIDENT_SHARE, POOL_SHARE = 1 / 12, 1 / 8  # of the budget, once the rows have outgrown it


@dataclass
class File:
    """The shards of one source in one sample."""

    sample: SamplePreflight
    source: Source
    identity: object
    version: str | None
    folder: Path = Path()
    shards: list[Shard] = field(default_factory=list)
    factor: float = 1.0
    """What normalises the stored weights."""

    @property
    def events(self) -> int:
        return sum(shard.events for shard in self.shards)

    @property
    def generator_sum(self) -> float:
        return sum(shard.generator_sum for shard in self.shards)

    @property
    def selected_yield(self) -> float:
        return self.factor * sum(line[WEIGHT] for s in self.shards for line in s.totals.values())

    def rows(self, ordered: bool = False) -> Iterator[Rows]:
        for shard in self.shards:
            rows = ShardFile(self.folder, shard).rows(ordered)
            for values in (rows.per_event, rows.values):
                values["weight"] = values["weight"] * self.factor
            yield rows


@dataclass
class Dataset:
    task: Labelling
    preflight: Preflight
    files: list[File]
    varied: list[File]
    copies: bool = False
    """Whether rows without an id whose inputs are equal are one event, and not so by chance."""
    recurrence: str | None = None
    """A doubt whether the folds keep each event whole."""

    def __getstate__(self) -> dict[str, Any]:
        """A worker loads the table from the cache itself."""
        return {
            name: value for name, value in vars(self).items() if name not in ("table", "events")
        }

    def forget_table(self) -> None:
        self.__dict__ = self.__getstate__()

    @property
    def workflow(self) -> Workflow:
        return self.task.workflow

    @property
    def identity(self) -> Identity:
        return self.preflight.identity

    @cached_property
    def filled(self) -> list[tuple[File, Shard]]:
        if not (filled := [(f, s) for f in self.files for s in f.shards if s.events]):
            raise InputError("the samples hold no events")
        return filled

    @cached_property
    def layout(self) -> Layout:
        return common_layout(list(dict.fromkeys(shard.layout for _, shard in self.filled)))

    @property
    def target_names(self) -> tuple[str, ...]:
        return max((shard.target_names for _, shard in self.filled), key=len)

    @property
    def digest(self) -> int:
        """Changes with any selected event's inputs, truth, weight or fold."""
        parts = [(f.factor, s.events, s.digest) for f in self.files + self.varied for s in f.shards]
        return zlib.crc32(repr(parts).encode())

    @property
    def truth_digest(self) -> int:
        """The same, whatever the inputs are."""
        parts = [(f.factor, s.truth_digest) for f, s in self.filled]
        return zlib.crc32(repr(parts).encode())

    def number(self, file: File) -> int:
        return list(self.workflow.samples).index(file.sample.name)

    def files_of(self, sample: SamplePreflight) -> list[File]:
        return self._files_by_sample.get((sample.name, sample.variation), [])

    @cached_property
    def _files_by_sample(self) -> dict[tuple[str, str | None], list[File]]:
        files: dict[tuple[str, str | None], list[File]] = {}
        for file in self.files + self.varied:
            files.setdefault((file.sample.name, file.sample.variation), []).append(file)
        return files

    def with_use(self, *uses: str) -> Array:
        """For each sample, whether it has one of these uses."""
        return np.array([sample.use in uses for sample in self.workflow.samples.values()])

    def used_for(self, use: str) -> Array:
        """The same for each row of the table."""
        return np.asarray(self.with_use(use)[self.table.sample])

    @cached_property
    def totals(self) -> Array:
        """[sample, label + 1, a shard's totals], normalised."""
        totals = np.zeros((len(self.workflow.samples), max(len(self.task.labels), 1) + 1, 4))
        for file, shard in self.filled:
            for label, line in shard.totals.items():
                totals[self.number(file), label + 1] += np.multiply(
                    line, (1, 1, file.factor, file.factor**2)
                )
        return totals

    def counted(self, what: str, *uses: str) -> dict[str, int]:
        """For each input, the rows of these samples in which it is `missing` or `truncated`."""
        counts: dict[str, int] = {}
        for file, shard in self.filled:
            if not uses or self.workflow.samples[file.sample.name].use in uses:
                for name, count in getattr(shard, what).items():
                    counts[name] = counts.get(name, 0) + count
        return counts

    def cutflow(self, sample: SamplePreflight) -> Array:
        flows = []
        for file in self.files_of(sample):
            flows.append(np.sum([shard.cutflow for shard in file.shards], axis=0))
            flows[-1][:, YIELD] *= file.factor
            flows[-1][:, VARIANCE] *= file.factor**2
        return np.asarray(np.sum(flows, axis=0))

    @cached_property
    def fill(self) -> float:
        """The rows' size, as a multiple of the budget."""
        return sum(shard.row_bytes for _, shard in self.filled) / (self.workflow.memory * 1e9)

    @property
    def complete(self) -> bool:
        """Whether `table` holds every row."""
        return self.fill <= 1

    @property
    def trained_rows(self) -> int:
        return int(self.totals[self.with_use("train"), :, ROWS].sum())

    @cached_property
    def splitter(self) -> Splitter:
        return splitter_of(self.task, self.trained_rows, self.preflight.folds)

    @property
    def validation_share(self) -> float:
        """`split.validation` as a fraction of one network's rows."""
        available = self.trained_rows * (1 - self.splitter.held_out)
        return as_fraction(self.workflow.split.validation, available)

    @property
    def seen(self) -> Array:
        """For each sample, whether a network learns from it, with labels or without."""
        others = np.isin(list(self.workflow.samples), self.preflight.seen)
        return np.asarray(self.with_use("train") | others)

    @cached_property
    def table(self) -> Table:
        """All rows in order or, past the budget, a random part that stands for them."""
        parts = []
        for file in self.files:
            for rows in file.rows(ordered=self.complete):
                if rows.events:
                    table = self._table(file, rows)
                    parts.append(table if self.complete else self._thinned(table))
        return join_tables(parts)

    @cached_property
    def events(self) -> Array | None:
        """For each row of the table, a number that it shares with the other rows of its event;
        None if each row is an event of its own."""
        labels = self.event_labels(self.table.values)
        return labels if has_repeats(labels) else None

    def event_labels(self, values: dict[str, Array]) -> Array:
        return values["key" if self.copies else "event"]

    def events_of(self, rows: Array) -> Array | None:
        return None if self.events is None else self.events[rows]

    def balanced_sample(self, rows: Array, count: int) -> Array:
        """At most `count` of these rows of the table, with an equal allowance for each class."""
        shuffled, classes = np.random.default_rng(0).permutation(rows), len(self.task.labels) or 1
        label = self.table.label[shuffled]
        parts = [shuffled[label == k][: count // classes] for k in range(classes)]
        return np.sort(np.concatenate(parts))

    def _thinned(self, table: Table) -> Table:
        """Each class of each sample gets an equal allowance, so that a rare one keeps its rows."""
        counts, share = self.totals[..., ROWS], self.validation_share
        groups, own = np.count_nonzero(counts), counts[table.sample, table.label + 1]
        draw = validation_draw(table.key)
        validating = draw < share
        allowance = np.where(
            validating,
            1.5 * VALIDATION_ROWS / groups / max(share, 1e-12),
            counts.sum() * RESIDENT_SHARE / self.fill / groups,
        )
        chance = np.minimum(1, np.maximum(allowance, 500) / own)
        kept = np.flatnonzero(uniform(mix(~table.key)) < chance)
        part = table.take(kept)
        part.values |= {"weight": part.weight / chance[kept], "prescale": 1 / chance[kept]}
        return part

    @property
    def pools(self) -> int:
        """Into how many parts an epoch is cut."""
        wanted = 1 if self.complete else math.ceil(self.fill / POOL_SHARE)
        return min(wanted, self.trained_rows // SMALLEST_POOL + 1)

    def pool(self, part: int, shifts: Array, samples: Array) -> Table:
        """A slice of every shard of the marked samples. Over all parts each row comes once, and
        `shifts`, a number in [0, 1) for each shard, changes which rows come together."""
        tables = []
        for (file, shard), shift in zip(self.filled, shifts, strict=True):
            if not samples[self.number(file)] or not shard.rows:
                continue
            cache.mark_used(file.folder)
            opened, size = ShardFile(file.folder, shard), shard.rows
            start, stop = (int(size * (shift + k / self.pools)) for k in (part, part + 1))
            stop = int(size * shift) + size if part + 1 == self.pools else stop
            for first, last in ((start, min(stop, size)), (max(start - size, 0), stop - size)):
                if last > first:
                    rows = opened.part(first, last)
                    rows.values["weight"] = rows.weight * file.factor
                    tables.append(self._table(file, rows))
        return join_tables(tables)

    def _table(self, file: File, rows: Table) -> Table:
        inputs = rows.inputs
        values = {name: x for name, x in rows.values.items() if name not in ("entry", "slot")}
        values["sample"] = np.full(len(values["key"]), self.number(file), np.int16)
        points = self.workflow.trained_points
        if points and not self.workflow.samples[file.sample.name].parameters:
            drawn = (uniform(mix(mix(values["key"]))) * len(points)).astype(int)
            matrix = np.array(inputs[FEATURES])
            matrix[:, -len(points[0]) :] = np.array([list(p.values()) for p in points])[drawn]
            inputs = inputs | {FEATURES: matrix}
        return Table(inputs, values)
