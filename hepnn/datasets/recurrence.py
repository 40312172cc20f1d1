"""Finds rows of one event, or copies of one, that the folds would separate.

Such rows repeat an input's value. So do integers, rounded floats and look-up tables, and a repeat
counts only with further evidence. The yardstick for each kind of evidence is the pairs of rows
whose values are next to each other without being equal.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.copies import SURPRISING, beyond_chance

MOST_COLUMNS, MOST_PAIRS = 24, 1000
FEWEST_VALUES, FEWEST_PAIRS = 30, 10
NOTABLE = 0.01  # of a sample's distinct values
MOST_ROWS = 100  # of one event, typically; more are a category, such as a run's conditions


@dataclass(frozen=True)
class Recurrence:
    sample: int
    inputs: tuple[str, ...]
    """Those that come back together."""
    whole_rows: bool
    """Whether all inputs do, as in copies."""
    coarse: bool = False
    """Whether it takes many of the inputs to tell two rows apart."""


@dataclass
class _Repeats:
    """Of one column in one sample. Pairs are [2, pairs] of rows; `equal` ones differ in key."""

    column: int
    sample: int
    equal: Array
    nearest: Array
    rows_per_value: float


def find_recurrence(
    columns: Mapping[str, Array], keys: Array, sample: Array, truth: Array, prescale: Array
) -> Recurrence | None:
    """The clearest case, if any. `truth` is each row's label or target, and `prescale` the
    number of rows that it stands for."""
    stride = len(keys) // 4000 + 1
    variety = {name: len(np.unique(x[::stride])) for name, x in columns.items()}
    names = sorted((n for n in columns if variety[n] >= FEWEST_VALUES), key=lambda n: -variety[n])
    values = [columns[name] for name in names[:MOST_COLUMNS]]
    ranks = np.empty((len(values), len(keys)), np.float32)
    repeats: list[_Repeats] = []
    for column, x in enumerate(values):
        repeats += _repeats(column, x, keys, sample, prescale, ranks[column])
    found = []
    for each in repeats:
        if together := _evidence(each, values[each.column], ranks, sample, truth):
            inputs = tuple(name for name in columns if name in {names[k] for k in together[0]})
            found.append(Recurrence(each.sample, inputs, together[1]))
    return max(found, key=lambda case: (case.whole_rows, len(case.inputs)), default=None)


def _ascending(x: Array) -> Array:
    """The rows with a value, in its order and then in their own."""
    rows = np.flatnonzero(~np.isnan(x))
    bits = (x[rows].astype(np.float32) + np.float32(0)).view(np.int32)
    packed = np.left_shift(bits ^ (bits >> 31 & 0x7FFFFFFF), 32, dtype=np.int64) | rows
    return np.asarray(np.sort(packed) & 0xFFFFFFFF)  # several times as fast as a stable argsort


def _repeats(
    column: int, x: Array, keys: Array, sample: Array, prescale: Array, ranks: Array
) -> Iterator[_Repeats]:
    """Also fills `ranks`, with each row's place among the distinct values, from 0 to 1."""
    order = _ascending(x)
    ascending, own_keys, owners = x[order], keys[order], sample[order]
    step, apart = ascending[1:] != ascending[:-1], own_keys[1:] != own_keys[:-1]
    place = np.r_[0, np.cumsum(step)]
    ranks[:] = np.nan
    ranks[order] = place / (place[-1] + 1)
    equal, nearest = np.flatnonzero(apart & ~step), np.flatnonzero(step)
    # One pair for each value, so that a single common value, such as 0, weighs nothing.
    equal = equal[np.diff(place[equal], prepend=-1) > 0]
    sizes = np.bincount(place)
    for number in np.flatnonzero(np.bincount(owners[np.r_[equal, equal + 1]]) >= FEWEST_PAIRS):
        own = owners == number
        same, near = (at[own[at] | own[at + 1]] for at in (equal, nearest))
        if min(len(same), len(near)) >= FEWEST_PAIRS and prescale[
            order[same]
        ].sum() >= NOTABLE * len(near):
            same, near = (at[:: len(at) // MOST_PAIRS + 1] for at in (same, near))
            size = float(np.median(sizes[place[same]]))
            yield _Repeats(
                column, int(number), order[[same, same + 1]], order[[near, near + 1]], size
            )


def _evidence(
    repeats: _Repeats, x: Array, ranks: Array, sample: Array, truth: Array
) -> tuple[list[int], bool] | None:
    """If the repeats are rows of one event: the columns that they share, and whether that is all
    of them."""
    equal, nearest = repeats.equal, repeats.nearest
    tied = ranks[:, equal[0]] == ranks[:, equal[1]]
    # A function of this column is equal where it is, but then it is also near where it is near.
    reach = max(0.01, 5 * float(np.nanmedian(np.diff(ranks[repeats.column, nearest], axis=0))))
    near = (np.abs(ranks[:, nearest[0]] - ranks[:, nearest[1]]) <= reach).mean(1)
    unrelated = (tied.mean(1) > 2 * near + 0.05) & (tied.sum(1) >= FEWEST_PAIRS)
    unrelated[repeats.column] = False
    partner = int(np.argmax(tied.sum(1) * unrelated)) if unrelated.any() else repeats.column
    equal, tied = equal[:, tied[partner]], tied[:, tied[partner]]
    absent = np.isnan(ranks[:, equal[0]]) & np.isnan(ranks[:, equal[1]])
    whole_rows = bool(unrelated.any() and (tied | absent).all(0).mean() > 0.8)
    shared = [int(k) for k in np.flatnonzero(unrelated)] + [repeats.column]

    own = x[sample == repeats.sample]
    short_runs = np.count_nonzero(own[1:] != own[:-1]) * MOST_ROWS > 2 * len(own)
    adjacent, by_chance = (np.mean(np.abs(b - a) == 1) for a, b in (equal, nearest))
    if short_runs and adjacent > 0.3 + 3 * by_chance:
        return shared, whole_rows

    differing, expected = (np.mean(truth[a] != truth[b]) for a, b in (equal, nearest))
    opposite = differing > 0.95 and (1 - expected) * equal.shape[1] >= SURPRISING and expected < 0.7
    if differing < max(0.1 * expected, 0.02):
        # These pairs are neighbours in the table, and a third row may have another truth.
        differing = _mixed_share(equal[0], ranks[[repeats.column, partner]], truth)
    same_truth = differing < 0.1 * expected and expected * equal.shape[1] >= SURPRISING
    memorable = same_truth or opposite
    few = repeats.rows_per_value <= MOST_ROWS
    if memorable and unrelated.any() and (few or repeats.equal.shape[1] > MOST_PAIRS / 2):
        return shared, whole_rows
    telling = memorable or unrelated.sum() >= 3 or (whole_rows and differing < 0.02)
    if not (few and telling and _continuous(own)):
        return None
    # A function of several rounded inputs looks continuous, and repeats where they all do.
    rounded = len(shared) > 1 and not beyond_chance(ranks[shared], np.isin(sample, sample[equal]))
    return None if rounded else (shared, whole_rows)


def _mixed_share(rows: Array, columns: Array, truth: Array) -> float:
    """The share of `rows` whose values in two columns also occur with another truth."""
    marks = np.ascontiguousarray(columns.T).view(np.int64)[:, 0]
    wanted, first = np.unique(marks[rows], return_index=True)
    place = np.searchsorted(wanted, marks).clip(max=len(wanted) - 1)
    other = (wanted[place] == marks) & (truth != truth[rows[first]][place])
    return len(np.unique(place[other])) / len(wanted)


def _continuous(x: Array) -> bool:
    """Whether the values lie too finely for rounding to explain their repeats. Where they are on
    a grid, the smallest gap nearby is its step, and many gaps are that one step."""
    values = np.unique(x[np.isfinite(x)]).astype(np.float64)
    gaps, size = np.diff(values), np.maximum(np.abs(values[1:]), np.abs(values[:-1]))
    if len(gaps) < FEWEST_VALUES:
        return False
    window = np.arange(len(gaps)) * max(len(gaps) // 200, 1) // len(gaps)
    starts = np.flatnonzero(np.diff(window, prepend=-1))
    # Decimals are rounded to a fixed step, and floats to a fixed share of their size.
    step = np.maximum(
        np.minimum.reduceat(gaps, starts)[window],
        np.minimum.reduceat(gaps / size, starts)[window] * size,
    )
    return bool(np.mean(gaps < 1.5 * step) < 0.04 + 2 / len(gaps))
