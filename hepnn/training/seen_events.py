"""Some of the events that a model's networks have seen, so that a later run can recognise them.

Neither a file's name nor an event's id survives copying, converting or renumbering. So events are
recognised by their inputs, to within the changes of rounding or a new calibration.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from hepnn.core.columns import Array
from hepnn.core.errors import InputError
from hepnn.core.inputs import take_rows
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.splitting import Splits
from hepnn.events.packing import quantities

SeenEvents = dict[str, Array]
"""For each run of a chain, by a JSON list of its digest and some inputs' names: each event's
inputs, and then the fold whose network has not seen it, or −1."""

FILE = "events.safetensors"
MOST_EVENTS, MOST_INPUTS, FEWEST_VALUES = 2000, 8, 30
CLOSE = 0.25  # of the distance to the next event of either run


def note_events(dataset: Dataset, splits: Splits, inherited: SeenEvents) -> SeenEvents:
    """With under two continuous inputs a network can't learn single events, so none are noted."""
    table, parameters = dataset.table, next(iter(dataset.workflow.points), {})
    seen = dataset.seen[table.sample] & ((splits.fold < 0) | (splits.folds.count > 1))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(seen))[:MOST_EVENTS]
    columns = quantities(dataset.layout, take_rows(table.inputs, rows), 3)
    variety = {n: len(np.unique(x)) for n, x in columns.items() if n not in parameters}
    names = sorted((n for n in variety if variety[n] >= FEWEST_VALUES), key=lambda n: -variety[n])
    if len(names := names[:MOST_INPUTS]) < 2:
        return inherited
    matrix = np.column_stack([*(columns[name] for name in names), splits.fold[rows]])
    return inherited | {json.dumps([dataset.digest, *names]): matrix.astype(np.float64)}


def names_of(key: str) -> list[str]:
    return list(json.loads(key)[1:])


def save_events(events: SeenEvents, folder: Path) -> None:
    (folder / FILE).write_bytes(save(events))


def load_events(folder: Path | None) -> SeenEvents | None:
    """None for a model from before format 3, or whose file was removed."""
    if folder is None or not (folder / FILE).exists():
        return None
    try:
        return load((folder / FILE).read_bytes())
    except (OSError, SafetensorError) as error:
        raise InputError(f"can't read {folder / FILE}: {error}") from None


@dataclass
class Leak:
    rows: Array
    noted: int

    def __str__(self) -> str:
        return f"{len(self.rows):,} of the {self.noted:,} that it noted have the same inputs"


def recognised(noted: SeenEvents, columns: Mapping[str, Array], fold: Array) -> Leak | None:
    """The rows with these inputs whose `fold` is that of a network that has seen them."""
    for key, events in noted.items():
        if set(names := names_of(key)) <= columns.keys():
            inputs = np.column_stack([columns[name] for name in names])
            rows = np.flatnonzero(~np.isnan(inputs).all(1))
            if len(leaked := leaked_rows(events, inputs[rows], fold[rows])):
                return Leak(rows[leaked], len(events))
    return None


def leaked_rows(noted: Array, inputs: Array, fold: Array) -> Array:
    """The rows of `inputs` that are among the `noted` events, and whose `fold` is that of a
    network that has seen them. None are, unless there are more than chance explains."""
    from scipy.spatial import KDTree  # slow to import

    if len(inputs) < 3:
        return np.zeros(0, int)
    low, high = np.quantile(np.nan_to_num(noted[:, :-1]), [0.02, 0.98], axis=0)
    old, new = (
        np.nan_to_num(x) / np.where(high > low, high - low, 1) for x in (noted[:, :-1], inputs)
    )
    trees = [KDTree(events, balanced_tree=False) for events in (old, new)]
    distance, row = trees[1].query(old, 2)
    nearest = row[:, 0]
    next_old = trees[0].query(new[nearest], 2)[0][:, 1]
    same = distance[:, 0] < CLOSE * np.minimum(distance[:, 1], next_old)
    leaked = nearest[same & (fold[nearest] >= 0) & (fold[nearest] != noted[:, -1])]
    # How often unrelated events are that close shows within each set, where the nearest is itself.
    within = (tree.query(tree.data[:: tree.n // MOST_EVENTS + 1], 3)[0] for tree in trees)
    rate = max(np.mean(own[:, 1] < CLOSE * own[:, 2]) for own in within)
    chance = min(rate, 2 * CLOSE) * min(len(old), len(new))
    significant = len(leaked) > chance + 5 * np.sqrt(chance) + 4
    return np.asarray(leaked if significant else leaked[:0])
