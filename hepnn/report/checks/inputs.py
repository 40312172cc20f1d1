"""Checks of the inputs and targets."""

from collections.abc import Iterator

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.core.errors import InputError
from hepnn.core.inputs import Inputs, take_rows
from hepnn.datasets.ranges import ALL_CHANNELS, RangeCheck, unit_checks
from hepnn.datasets.shards import ROWS
from hepnn.evaluation import auc
from hepnn.events.packing import quantities
from hepnn.tasks.results import Outcome
from hepnn.tasks.search.best_cut import blind_from

SENTINELS = (-99, -999, -9999, -99999, 999, 9999)
PERFECT = 0.999


def input_checks(outcome: Outcome) -> Iterator[Check]:
    dataset, table = outcome.dataset, outcome.table
    parameters = next(iter(dataset.workflow.points), {})
    columns = quantities(dataset.layout, table.inputs, ALL_CHANNELS)
    columns = {name: x for name, x in columns.items() if name not in parameters}
    trained = np.flatnonzero(dataset.used_for("train"))
    rows = outcome.some(trained, 10_000)
    if outcome.goal == "classify" and outcome.measurable(rows):
        passed = "No input is the weight, or gives the class away alone."
        yield from verdict("Leaks", _leaks(outcome, columns, rows), passed)
    targets = dict(zip(dataset.target_names, outcome.targets.T, strict=False))
    sentinels = [
        *_sentinels("target", targets, trained, "Cut those events."),
        *_sentinels("input", columns, trained, "Should that be under 'missing'?"),
    ]
    yield from verdict("Placeholders", sentinels, "No value looks like a stand-in such as −999.")
    yield from verdict("Constant inputs", _constant(outcome, trained), "Every input varies.")
    yield from unit_checks(dataset)
    if not dataset.with_use("train").all():
        passed = "The inputs of the samples that don't train lie within the training's."
        yield from verdict("Input ranges", _ranges(outcome), passed)
    if any(group.is_list for group in dataset.layout.groups):
        total = dataset.totals[..., ROWS].sum()
        longer = (
            f"In {count / total:.1%} of the events {name} is longer than the network sees."
            for name, count in dataset.counted("truncated").items()
            if count > 0.01 * total
        )
        yield from verdict(
            "List lengths", longer, "The network sees whole lists in 99% of the events."
        )


def _leaks(outcome: Outcome, columns: dict[str, Array], rows: Array) -> Iterator[str]:
    table, names = outcome.table, list(outcome.dataset.workflow.samples)
    label, sample = table.label[rows], table.sample[rows]
    weight = table.weight[rows] / table.prescale[rows]
    for name, column in columns.items():
        values = np.nan_to_num(column[rows].astype(np.float64), nan=-np.inf)
        if _is_the_weight(values, weight, sample):
            yield f"The input {name} is the event weight, which data doesn't have. Drop it."
        elif any(
            _separates(values, label == k)
            for k in range(len(outcome.tallies.names[: len(outcome.labels)]))
        ):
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


def _sentinels(kind: str, columns: dict[str, Array], rows: Array, advice: str) -> Iterator[str]:
    """A usual stand-in that is common; or any value that repeats far from all others."""
    for name, column in columns.items():
        values = column[rows]
        if not len(values := values[~np.isnan(values)]):
            continue
        for end in {values.min(), values.max()}:
            others = values[values != end]
            if not len(others):
                continue
            share, usual = 1 - len(others) / len(values), end in SENTINELS
            gap, width = np.abs(others - end).min(), np.ptp(others)
            repeated = len(values) - len(others) > 1 and len(np.unique(others[:1000])) > 10
            if (usual and (share > 0.005 or gap > width)) or (
                repeated and end and gap > 10 * width
            ):
                yield f"The {kind} {name} is {end:g} in {share:.1%} of the events. {advice}"


def _constant(outcome: Outcome, trained: Array) -> Iterator[str]:
    for name in outcome.dataset.layout.numbers:
        if name in outcome.dataset.workflow.inputs:
            values = outcome.quantities[name][trained]
            if np.isnan(values).all():
                yield f"The input {name} is missing in every training event."
            elif (values == values[0]).all():
                yield f"The input {name} is constant."


def _ranges(outcome: Outcome) -> Iterator[str]:
    dataset, table = outcome.dataset, outcome.table
    check = RangeCheck(outcome.predictor.description.ranges)
    blind = dataset.workflow.report.blind and outcome.goal != "regress"

    def inputs_of(rows: Array) -> Inputs:
        return {key: take_rows(values, rows) for key, values in table.inputs.items()}

    for number, (name, sample) in enumerate(dataset.workflow.samples.items()):
        anomalous = outcome.goal == "reconstruct" and sample.use == "test"
        if sample.use != "train" and not anomalous:
            rows = np.flatnonzero(table.sample == number)
            try:
                problems = check(dataset.layout, inputs_of(rows))
                if sample.use == "data" and blind:  # an excess would lie outside the range too
                    visible = rows[outcome.scores[rows, 0] < blind_from(outcome)]
                    problems = check(dataset.layout, inputs_of(visible))
            except InputError as error:
                problems = {"": f"{error.message}."}
            yield from (f"Sample {name}: {text}" for text in list(problems.values())[:3])
