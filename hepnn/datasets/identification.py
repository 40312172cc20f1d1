"""Reads a dataset with folds that tell its events apart and keep each of them whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError
from hepnn.core.parallel import THREADS, Workers
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.copies import beyond_chance, sample_with_copies
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.id_branches import branches_shared_with, unused_id
from hepnn.datasets.preflight import FIRST_EVENTS, Preflight
from hepnn.datasets.ranges import require_one_unit
from hepnn.datasets.reading import read_dataset
from hepnn.datasets.recurrence import MOST_COLUMNS, Recurrence, find_recurrence
from hepnn.events.folds import BY_ENTRY, Identity
from hepnn.events.grouping import row_marks
from hepnn.events.packing import shifted_quantities
from hepnn.expressions.parsing import quoted
from hepnn.readers.formats import open_reader

KEY = ("split", "event_id")


@contextmanager
def read_for_training(
    preflight: Preflight,
    progress: Progress = SILENT,
    workers: Workers = THREADS,
) -> Iterator[Dataset]:
    """Only the events show whether the default id is any good, so they may be read again."""
    while True:
        with read_dataset(preflight, progress, workers) as dataset:
            require_one_unit(dataset)
            if (better := _better_identity(dataset)) is None:
                _require_whole_events(dataset)
                if not dataset.workflow.split.event_id and not dataset.identity.names_events:
                    _require_no_unused_id(dataset)
                yield dataset
                return
        identify_by(preflight, better)


def identify_by(preflight: Preflight, identity: Identity) -> None:
    preflight.identity = identity
    for sample in preflight.samples + preflight.varied:
        sample.plan = replace(sample.plan, identity=identity)


def _better_identity(dataset: Dataset) -> Identity | None:
    """Events that share a key share a fold, whose network then sees nothing like them."""
    workflow, table, identity = dataset.workflow, dataset.table, dataset.identity
    trained = dataset.used_for("train")
    # An event's particles share its key, so there each event counts once.
    counted = np.ones(len(table), bool)
    if workflow.each and not identity.names_events:
        counted[:] = False
        counted[np.unique(table.values["event"], return_index=True)[1]] = True
    keys = table.key[trained & counted]
    counts = np.unique(keys, return_counts=True)[1]
    crowded = counts.max(initial=0) > max(20, (0.1 if identity.ids else 0.05) * len(keys))
    # Another tree's events and a teacher's folds hang on the id that there is.
    free = not workflow.split.event_id and dataset.preflight.folds is None
    free &= all(variation.aligned for variation in workflow.variations.values())
    if identity.ids:
        problem = f"the event id ({', '.join(identity.ids)})"
        for number, (name, sample) in enumerate(workflow.samples.items()):
            own = table.key[(table.sample == number) & counted]
            among = np.unique(own, return_counts=True)[1]
            constant = len(among) == 1 and len(own) > 20
            if sample.use != "data" and (constant or among.max(initial=0) > max(100, len(own) / 3)):
                crowded, keys, counts, problem = True, own, among, f"in '{name}', {problem}"
                break
        if not crowded:
            return None
        if free and identity != BY_ENTRY:
            return _by_content(dataset.preflight)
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


def _by_content(preflight: Preflight) -> Identity:
    return Identity.of_branches(
        sample.plan.input_branches(next(open_reader(source).chunks(FIRST_EVENTS)))
        for sample in preflight.samples
        for source, first in zip(sample.sources, sample.first, strict=True)
        if first.events
    )


def _recurrence(dataset: Dataset, keys: Array) -> Recurrence | None:
    table = dataset.table
    labelled = dataset.with_use("train", "test")[table.sample]
    rows = slice(None) if labelled.all() else np.flatnonzero(labelled)
    truth = table.values["targets"][:, 0] if "targets" in table.values else table.label
    columns = {
        name: x[rows] for name, x in shifted_quantities(dataset.layout, table.inputs, 3).items()
    }
    known = keys[rows], table.sample[rows], truth[rows]
    if found := find_recurrence(columns, *known, table.prescale[rows]):
        return found
    # Of an image or a list only a summary is compared, and the finest inputs say the most.
    names = sorted(columns, key=lambda name: -len(np.unique(columns[name][:1000])))[:MOST_COLUMNS]
    stacked = np.array([columns[name] for name in names], np.float32)
    if (
        len(names) < 2
        or (sample := sample_with_copies(stacked, *known, table.weight[rows])) is None
    ):
        return None
    return Recurrence(sample, tuple(n for n in columns if n in names), True, coarse=True)


def _require_whole_events(dataset: Dataset) -> None:
    """Refuses, or leaves the doubtful case to the report."""
    workflow, table = dataset.workflow, dataset.table
    if (found := _recurrence(dataset, table.key)) is None:
        if (
            dataset.task.has_test_samples
        ):  # whatever its ids, a test sample is apart from the training
            _require_unseen(dataset, _recurrence(dataset, dataset.used_for("test")))
        return
    # One input alone may follow the luminosity block. And events that were mixed from others'
    # particles share some inputs whatever id the user groups them by.
    doubtful = len(found.inputs) == 1 or (workflow.split.event_id and dataset.events is not None)
    dataset.recurrence = describe(dataset, found)
    if found.whole_rows or not (dataset.identity.names_events and doubtful):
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
    file = _first_file(dataset, found.sample)
    shared = branches_shared_with(file, found.inputs) if file else []
    likely = ", ".join(
        [quoted(branch) for branch in shared] or found.inputs[: 2 + 4 * found.coarse]
    )
    return (
        f"In '{name}', rows with the same {listed} fall into different folds. If they are {what}, "
        "a network is tested on events that it has seen. Set split.event_id to what they share, "
        f"most likely [{likely}]."
    )


def repeated_data(dataset: Dataset) -> str | None:
    """Says so if data events come twice, as they do in overlapping trigger streams."""
    table, data = dataset.table, dataset.used_for("data")
    if not data.any() or dataset.workflow.each:
        return None
    columns = list(shifted_quantities(dataset.layout, table.inputs, 3).values())[:MOST_COLUMNS]
    stacked = np.array(columns, np.float32)
    marks = row_marks(stacked[:, data], table.key[data] if dataset.identity.names_events else None)
    share = 1 - len(np.unique(marks)) / len(marks)
    if share > 0.01 and beyond_chance(stacked, data):
        return f"{share:.0%} of the data's rows are copies of others, and each is counted."
    return None


def _first_file(dataset: Dataset, sample: int) -> File | None:
    files = (f for f, shard in dataset.filled if dataset.number(f) == sample and shard.rows)
    return next(files, None)


def _require_no_unused_id(dataset: Dataset) -> None:
    """Candidates may be alike without being equal, and only an id then shows their event."""
    for number in np.flatnonzero(dataset.with_use("train")):
        if (file := _first_file(dataset, int(number))) and (found := unused_id(file)):
            name = quoted(found)
            raise TrainingError(
                f"in '{file.sample.name}', rows with the same '{found}' have similar inputs, as "
                "candidates of one event do, and would fall into different folds. Set "
                f"split.event_id to {name}. A sample that spells it otherwise needs 'rename'. If "
                f"one lacks it or has a placeholder, give it 'defaults: {{{found}: 0}}' and write "
                f"'where({name} > 0, {name}, Entry$)'",
                key=KEY,
            )
