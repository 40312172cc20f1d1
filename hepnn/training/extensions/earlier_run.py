"""What distillation and fine-tuning share: building on a finished run without a leak.

The earlier run's network k has seen every fold but k. So this run takes over its folds and its
event id, and each of its own networks learns only from the earlier one of the same fold. Whether
the events kept their ids is checked on those that the earlier run noted.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Protocol

import numpy as np

from hepnn.core.checks import Check
from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array
from hepnn.core.earlier_model import EarlierModel
from hepnn.core.errors import WorkflowError
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.preflight import Preflight
from hepnn.datasets.splitting import Splits
from hepnn.events.packing import quantities
from hepnn.events.rows import Rows
from hepnn.models.scorer import FoldNetworks
from hepnn.training.description import Description
from hepnn.training.extensions.base import Extension
from hepnn.training.seen_events import FILE, load_events, recognised


class EarlierRun(EarlierModel, Protocol):
    """The part of a `Predictor` that extensions use."""

    description: Description
    networks: FoldNetworks
    folder: Path | None

    def rows(self, chunk: Chunk) -> Rows: ...


class BuildsOnRun(Extension):
    uses_weights = False
    role: ClassVar[str]
    """What messages call the earlier run."""
    earlier: EarlierRun

    def open(self, earlier: EarlierRun) -> None:
        self.earlier, described, workflow = earlier, earlier.description, self.task.workflow
        if described.selection.each != workflow.each:
            raise WorkflowError(f"this run and {self.role} need the same 'each'")
        split, count, ids = workflow.split, described.folds.count, described.identity.ids
        other_kind = split.test is not None and count > 1
        if (split.folds or count) != count or other_kind or tuple(split.event_id or ids) != ids:
            message = f"this run takes {self.role}'s folds and event id; drop its own"
            raise WorkflowError(message, key=("split",))

    def earlier_inputs(self, dataset: Dataset) -> dict[str, Array]:
        """Those of the earlier run's inputs that are known for the table's rows."""
        return quantities(dataset.layout, dataset.table.inputs, 3)

    def check_events(self, dataset: Dataset, splits: Splits) -> list[Check]:
        noted = load_events(self.earlier.folder)
        if leak := recognised(noted or {}, self.earlier_inputs(dataset), splits.fold):
            sample = np.bincount(dataset.table.sample[leak.rows]).argmax()
            raise WorkflowError(
                f"{self.role} has trained on events of this sample that would be tested here: "
                f"{leak}. Test on other events, or give these the ids and the folds that they had",
                key=("samples", list(dataset.workflow.samples)[sample]),
            )
        name, files = "Events of the earlier run", set(map(str, dataset.preflight.sources))
        if noted is not None:
            return [
                Check(name, "passed", f"No test event is recognised as one that {self.role} saw.")
            ]
        text = (
            f"{self.role.capitalize()} has no {FILE} to recognise its events by. If these are its "
            "events under other ids, or are tested now, the test metrics are too good."
        )
        by_id = (
            dataset.identity.names_events
            and splits.splitter.held_out
            and not self.task.has_test_samples
        )
        safe = by_id or files <= self.earlier.description.trained_files
        return [Check(name, "skipped" if safe else "failed", text)]

    def prepare(self, preflight: Preflight, targets: Sequence[str]) -> None:
        described = self.earlier.description
        shared = (described.folds, described.identity)
        if (preflight.folds or described.folds, preflight.identity) != shared:
            raise WorkflowError(
                "the runs that this one builds on have different folds or event ids"
            )
        preflight.folds, learned = described.folds, described.trained_files
        preflight.inherited_files = sorted({*preflight.inherited_files, *learned})
        for sample in preflight.samples if described.folds.count == 1 else ():
            use = self.task.workflow.samples[sample.name].use
            if use == "train" or not learned & set(map(str, sample.sources)):
                continue
            if use == "test":
                message = f"{self.role} trained on these files, so they can't test this run"
                raise WorkflowError(message, key=("samples", sample.name))
            preflight.seen.append(sample.name)  # so that the rows it trained on get fold −1
