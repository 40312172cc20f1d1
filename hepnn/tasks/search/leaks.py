"""Finds inputs that give a classifier the answer."""

from collections.abc import Iterator

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.evaluation import auc
from hepnn.tasks.results import Results

PERFECT = 0.999


def leak_checks(results: Results) -> list[Check]:
    dataset = results.dataset
    rows = dataset.balanced_sample(np.flatnonzero(dataset.used_for("train")), 10_000)
    if not results.measurable(rows):
        return []
    passed = "No input is the weight, or gives the class away alone."
    return verdict("Leaks", _leaks(results, results.channels, rows), passed)


def _leaks(results: Results, columns: dict[str, Array], rows: Array) -> Iterator[str]:
    table, names = results.table, list(results.dataset.workflow.samples)
    label, sample = table.label[rows], table.sample[rows]
    weight = table.weight[rows] / table.prescale[rows]
    samples = {int(number): np.flatnonzero(sample == number) for number in np.unique(sample)}
    for name, column in columns.items():
        values = np.nan_to_num(column[rows].astype(np.float64), nan=-np.inf)
        if _is_the_weight(values, weight, samples):
            yield f"The input {name} is the event weight, which data doesn't have. Drop it."
        elif any(_separates(values, label == k) for k in range(len(results.outputs.evaluated))):
            yield f"{name} alone separates the classes perfectly. Does it leak the label?"
        elif (own := _marked_sample(values, samples, label)) is not None:
            yield (
                f"{name} is constant in each sample, and tells {names[own]} from all other "
                "classes. Does it leak the label?"
            )


def _is_the_weight(values: Array, weight: Array, samples: dict[int, Array]) -> bool:
    """Up to its sign and a factor for each sample."""
    known = np.isfinite(values) & (values != 0) & (weight != 0)
    if known.mean() < 0.9:
        return False
    varies = False
    for own in (rows[known[rows]] for rows in samples.values()):
        if len(own) and np.ptp(weight[own]) > 0:
            ratio = np.abs(values[own] / weight[own])
            if np.ptp(ratio) > 1e-4 * ratio.max():
                return False
            # Where only the signs vary, any constant would be in proportion.
            varies |= (
                abs(np.mean(np.sign(values[own] * weight[own]))) > 0.99
                or np.ptp(np.abs(weight[own])) > 0
            )
    return bool(varies)


def _separates(values: Array, member: Array) -> bool:
    """By a cut; or by a table, made from half of the rows and tried on the others."""
    if not _overlap(values, member) and abs(auc(member, values).value - 0.5) > PERFECT - 0.5:
        return True
    if len(np.unique(values[: len(values) // 10])) > len(values) / 20:  # spares sorting them all
        return False
    codes, cell = np.unique(values, return_inverse=True)
    if len(codes) > len(values) / 20 or len(np.unique(member[1::2])) < 2:
        return False
    inside, outside = (
        np.bincount(cell[::2], own[::2], len(codes)) / max(own.sum(), 1)
        for own in (member, ~member)
    )
    share = (inside + 1e-9) / (inside + outside + 2e-9)
    return auc(member[1::2], share[cell[1::2]]).value > PERFECT


def _overlap(values: Array, member: Array) -> bool:
    """Whether one cut already shows too many pairs in each order for a perfect AUC. That settles
    most inputs without sorting them."""
    some = np.sort(values[:: len(values) // 100 + 1])
    above = values > some[len(some) // 2]
    inside, outside = (np.count_nonzero(above & own) / own.sum() for own in (member, ~member))
    return bool(min(inside * (1 - outside), outside * (1 - inside)) > 1 - PERFECT)


def _marked_sample(values: Array, samples: dict[int, Array], label: Array) -> int | None:
    """A sample whose one value no other class has, if each sample has only one."""
    if any((values[rows] != values[rows[0]]).any() for rows in samples.values()):
        return None
    for number, rows in samples.items():
        if len(np.unique(label[values == values[rows[0]]])) == 1:
            return number
    return None
