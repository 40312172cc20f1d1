"""Tries what is drawn only after the training, so that a typo shows before it."""

from collections.abc import Sequence
from dataclasses import replace

from hepnn.core.columns import Column, Numbers
from hepnn.core.errors import KeyPath, WorkflowError, at
from hepnn.datasets.preflight import FIRST_EVENTS, Preflight, SamplePreflight
from hepnn.datasets.ranges import ALL_CHANNELS
from hepnn.events.branches import adapted
from hepnn.events.packing import quantities
from hepnn.readers.formats import open_reader


def try_report(found: Preflight, outputs: Sequence[str]) -> None:
    workflow = found.task.workflow
    for name, label in workflow.report.labels.items():
        from hepnn.plots.look import require_mathtext

        try:
            require_mathtext(label)
        except (ValueError, RecursionError) as error:
            reason = str(error).strip().splitlines()[-1]
            message = f"matplotlib can't draw this label: {reason}"
            raise WorkflowError(message, key=("report", "labels", name)) from None
    for sample in found.samples:
        texts: dict[KeyPath, Sequence[str]] = {
            ("report", "plots"): list(workflow.report.plots),
            ("report", "blind"): list(filter(None, [workflow.report.blinded_cut])),
        }
        for name, variation in workflow.variations.items():
            if variation.combination and sample.name in workflow.varied_samples(name):
                texts["variations", name] = getattr(variation, variation.combination)
        if any(texts.values()):
            _try(sample, texts, outputs)


def _try(
    sample: SamplePreflight, texts: dict[KeyPath, Sequence[str]], outputs: Sequence[str]
) -> None:
    plan, chunk = sample.plan, next(open_reader(sample.sources[0]).chunks(FIRST_EVENTS))
    if not len(rows := plan.rows(chunk)):
        return
    branches = plan.branches(adapted(chunk, plan.rename, plan.defaults))

    def read(name: str) -> Column:
        return branches[name] if name in branches.names else Numbers(0.5)

    joined = replace(branches, names={*branches.names, *outputs}, read=read, loaded={})
    inputs = quantities(rows.layout, rows.inputs, ALL_CHANNELS)
    for key, own in texts.items():
        with at(*key):
            plan.values(joined, rows, [text for text in own if text not in inputs])
