"""Checks of the inputs and targets."""

from collections.abc import Iterator, Mapping

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.core.errors import InputError
from hepnn.core.inputs import take_rows
from hepnn.datasets.ranges import InputRange, RangeCheck, unit_checks
from hepnn.datasets.shards import ROWS
from hepnn.tasks.results import Results

SENTINELS = (-99, -999, -9999, -99999, 999, 9999)


def input_checks(results: Results, ranges: Mapping[str, InputRange]) -> Iterator[Check]:
    dataset, columns = results.dataset, results.channels
    trained = np.flatnonzero(dataset.used_for("train"))
    truths = np.transpose(results.table.values.get("targets", ()))
    targets = dict(zip(dataset.target_names, truths, strict=True))
    sentinels = [
        *_sentinels("target", targets, trained, "Cut those events."),
        *_sentinels("input", columns, trained, "Should that be under 'missing'?"),
    ]
    yield from verdict("Placeholders", sentinels, "No value looks like a stand-in such as −999.")
    yield from verdict("Constant inputs", _constant(results, trained), "Every input varies.")
    yield from unit_checks(dataset)
    if not dataset.with_use("train").all():
        passed = "The inputs of the samples that don't train lie within the training's."
        yield from verdict("Input ranges", _ranges(results, RangeCheck(ranges)), passed)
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


def _constant(results: Results, trained: Array) -> Iterator[str]:
    for name in results.dataset.layout.numbers:
        if name in results.dataset.workflow.inputs:
            values = results.quantities[name][trained]
            if np.isnan(values).all():
                yield f"The input {name} is missing in every training event."
            elif (values == values[0]).all():
                yield f"The input {name} is constant."


def _ranges(results: Results, check: RangeCheck) -> Iterator[str]:
    dataset, table = results.dataset, results.table
    for number, (name, sample) in enumerate(dataset.workflow.samples.items()):
        anomalous = sample.use == "test" and results.task.untrained_labels
        if sample.use != "train" and not anomalous:
            rows = np.flatnonzero(table.sample == number)
            try:
                problems = check(dataset.layout, take_rows(table.inputs, rows))
                if sample.use == "data":  # an excess would lie outside the range too
                    visible = results.task.visible(results, rows)
                    problems = check(dataset.layout, take_rows(table.inputs, visible))
            except InputError as error:
                problems = {"": f"{error.message}."}
            yield from (f"Sample {name}: {text}" for text in list(problems.values())[:3])
