"""Reads a dataset with folds that tell its events apart and keep each of them whole."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from hepnn.core.columns import Array, Numbers
from hepnn.core.errors import HepnnError, TrainingError
from hepnn.core.parallel import THREADS, Workers
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.branches import adapted
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.folds import BY_ENTRY, Identity
from hepnn.datasets.packing import quantities
from hepnn.datasets.ranges import require_one_unit
from hepnn.datasets.reading import read_dataset
from hepnn.datasets.recurrence import Recurrence, find_recurrence
from hepnn.datasets.survey import FIRST_EVENTS, Survey
from hepnn.expressions.parsing import quoted
from hepnn.readers.formats import open_reader
from hepnn.workflow.schema import Workflow

KEY = ("split", "event_id")
_LIKE_AN_ID = re.compile(r"(?i)ev|id|entry|index|num|coll")


@contextmanager
def read_for_training(
    workflow: Workflow, survey: Survey, progress: Progress = SILENT, workers: Workers = THREADS
) -> Iterator[Dataset]:
    """Only the events show whether the default id is any good, so they may be read again."""
    while True:
        with read_dataset(workflow, survey, progress, workers) as dataset:
            require_one_unit(dataset)
            if (better := _better_identity(dataset)) is None:
                _require_whole_events(dataset)
                yield dataset
                return
        identify_by(survey, better)


def identify_by(survey: Survey, identity: Identity) -> None:
    survey.identity = identity
    for sample in survey.samples + survey.varied:
        sample.plan = replace(sample.plan, identity=identity)


def _better_identity(dataset: Dataset) -> Identity | None:
    """Events that share a key share a fold, whose network then sees nothing like them."""
    workflow, table, identity = dataset.workflow, dataset.table, dataset.identity
    keys = table.key[dataset.used_for("train")]
    counts = np.unique(keys, return_counts=True)[1]
    crowded = counts.max(initial=0) > max(20, (0.1 if identity.ids else 0.05) * len(keys))
    # Another tree's events and a teacher's folds hang on the id that there is.
    free = not workflow.split.event_id and dataset.survey.folds is None
    free &= all(variation.aligned for variation in workflow.variations.values())
    if identity.ids:
        problem = f"the event id ({', '.join(identity.ids)})"
        for number, (name, sample) in enumerate(workflow.samples.items()):
            own = table.key[table.sample == number]
            among = np.unique(own, return_counts=True)[1]
            constant = len(among) == 1 and len(own) > 20
            if sample.use != "data" and (constant or among.max(initial=0) > max(100, len(own) / 3)):
                crowded, keys, counts, problem = True, own, among, f"in '{name}', {problem}"
                break
        if not crowded:
            return None
        if free and identity != BY_ENTRY:
            return _by_content(dataset.survey)
    else:
        problem = "without an id, the inputs' branches"
        if len(counts) < 0.99 * len(keys) and not workflow.each:
            dataset.copies = _recurrence(dataset, np.arange(len(table))) is not None
        if not crowded and (dataset.copies or len(counts) >= 0.1 * len(keys)):
            return None
        if free and not dataset.copies and len(counts) < 0.5 * len(keys):
            return BY_ENTRY  # inputs this coarse leave a network no single event to remember
    raise TrainingError(
        f"{problem} can't assign folds: {len(keys):,} events share {len(counts):,} values, one of "
        f"them {counts.max():,} times. Set 'split: {{event_id: ...}}' to branches that tell "
        "events apart or, if the files will never be merged or reordered, to Entry$",
        key=KEY,
    )


def _by_content(survey: Survey) -> Identity:
    return Identity.of_branches(
        sample.plan.input_branches(next(open_reader(source).chunks(FIRST_EVENTS)))
        for sample in survey.samples
        for source, first in zip(sample.sources, sample.first, strict=True)
        if first.events
    )


def _recurrence(dataset: Dataset, keys: Array) -> Recurrence | None:
    table = dataset.table
    labelled = dataset.with_use("train", "test")[table.sample]
    rows = slice(None) if labelled.all() else np.flatnonzero(labelled)
    truth = table.values["targets"][:, 0] if "targets" in table.values else table.label
    columns = {name: x[rows] for name, x in quantities(dataset.layout, table.inputs, 3).items()}
    return find_recurrence(
        columns, keys[rows], table.sample[rows], truth[rows], table.stands_for[rows]
    )


def _require_whole_events(dataset: Dataset) -> None:
    """Refuses, or leaves the doubtful case to the report."""
    workflow, table, ids = dataset.workflow, dataset.table, dataset.identity.ids
    if (found := _recurrence(dataset, table.key)) is None:
        if dataset.has_test_sample:  # whatever its ids, a test sample is apart from the training
            _require_unseen(dataset, _recurrence(dataset, dataset.used_for("test")))
        return
    # One input alone may follow the luminosity block. And events that were mixed from others'
    # particles share some inputs whatever id the user groups them by.
    identified = bool(ids) and dataset.identity != BY_ENTRY
    doubtful = len(found.inputs) == 1 or (workflow.split.event_id and dataset.events is not None)
    dataset.recurrence = describe(dataset, found)
    if found.whole_rows or not (identified and doubtful):
        raise TrainingError(dataset.recurrence, key=KEY)


def _require_unseen(dataset: Dataset, found: Recurrence | None) -> None:
    if found and len(found.inputs) > 1:
        raise TrainingError(
            f"training and test samples have rows with the same {', '.join(found.inputs[:4])}, "
            "so the network would be tested on events that it has seen. Give them different "
            "events, or drop 'use: test' and let hepnn make the folds",
            key=("samples", list(dataset.workflow.samples)[found.sample]),
        )


def describe(dataset: Dataset, found: Recurrence) -> str:
    name = list(dataset.workflow.samples)[found.sample]
    listed = ", ".join(found.inputs[:4]) + ", ..." * (len(found.inputs) > 4)
    what = "copies of one event" if found.whole_rows else "candidates of one event"
    likely = ", ".join(_likely_ids(dataset, found) or found.inputs[:2])
    return (
        f"In '{name}', rows with the same {listed} fall into different folds. If they are {what}, "
        "a network is tested on events that it has seen. Set split.event_id to what they share, "
        f"most likely [{likely}]."
    )


def _likely_ids(dataset: Dataset, found: Recurrence) -> list[str]:
    """The branches that are equal where the recurring inputs are, and otherwise vary."""
    file = next(
        f for f, shard in dataset.filled if dataset.number(f) == found.sample and shard.rows
    )
    plan, chunk = file.sample.plan, next(open_reader(file.source).chunks(50_000))
    rows = plan.rows(chunk)
    inputs = quantities(rows.packed.layout, rows.packed.inputs, 3)
    values = np.stack([inputs[name] for name in found.inputs])
    order = np.lexsort(values)
    again = np.flatnonzero((values[:, order[1:]] == values[:, order[:-1]]).all(0))
    first, second = rows.entry[order[again]], rows.entry[order[again + 1]]
    chunk, matches = adapted(chunk, plan.rename, plan.defaults), []
    for name in sorted(chunk.names, key=lambda n: not _LIKE_AN_ID.search(n))[
        : 300 * bool(len(again))
    ]:
        with suppress(HepnnError):  # an unreadable branch is no candidate
            if isinstance(column := chunk[name], Numbers) and not column.constant:
                distinct = len(np.unique(column.data[rows.entry]))
                equal = np.mean(column.data[first] == column.data[second])
                if equal > 0.7 and distinct > 0.3 * (len(order) - len(again)):
                    matches.append((column.kind == "f", not _LIKE_AN_ID.search(name), name))
    matches.sort(key=lambda match: match[:2])
    return [
        quoted(name) for *_, name in matches[: 2 if matches and matches[0][:2] == (1, 1) else 1]
    ]
