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
    for name, column in columns.items():
        values = np.nan_to_num(column[rows].astype(np.float64), nan=-np.inf)
        if _is_the_weight(values, weight, sample):
            yield f"The input {name} is the event weight, which data doesn't have. Drop it."
        elif any(_separates(values, label == k) for k in range(len(results.outputs.evaluated))):
            yield f"{name} alone separates the classes perfectly. Does it leak the label?"
        elif (own := _marked_sample(values, sample, label)) is not None:
            yield (
                f"{name} is constant in each sample, and tells {names[own]} from all other "
                "classes. Does it leak the label?"
            )


def _is_the_weight(values: Array, weight: Array, sample: Array) -> bool:
    """Up to its sign and a factor for each sample."""
    known = np.isfinite(values) & (values != 0) & (weight != 0)
    if known.mean() < 0.9:
        return False
    varies = False
    for own in (known & (sample == number) for number in np.unique(sample[known])):
        if np.ptp(weight[own]) > 0:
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
    if abs(auc(member, values).value - 0.5) > PERFECT - 0.5:
        return True
    codes, cell = np.unique(values, return_inverse=True)
    if len(codes) > len(values) / 20 or len(np.unique(member[1::2])) < 2:
        return False
    inside, outside = (
        np.bincount(cell[::2], own[::2], len(codes)) / max(own.sum(), 1)
        for own in (member, ~member)
    )
    share = (inside + 1e-9) / (inside + outside + 2e-9)
    return auc(member[1::2], share[cell[1::2]]).value > PERFECT


def _marked_sample(values: Array, sample: Array, label: Array) -> int | None:
    """A sample whose one value no other class has, if each sample has only one."""
    for number in (numbers := np.unique(sample)):
        if len(np.unique(values[sample == number])) > 1:
            return None
    for number in numbers:
        if len(np.unique(label[values == values[sample == number][0]])) == 1:
            return int(number)
    return None
