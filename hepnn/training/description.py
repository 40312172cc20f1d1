"""What a saved model says of the workflow that made it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from hepnn import __version__
from hepnn.core.columns import Lists, Numbers, innermost
from hepnn.core.layout import Layout
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.ranges import InputRange, training_ranges
from hepnn.datasets.shards import ShardFile
from hepnn.datasets.splitting import Splits
from hepnn.evaluation.metrics import Metrics
from hepnn.events.folds import HASH_VERSION, Folds, Identity
from hepnn.training.fitting import Trained
from hepnn.workflow.schema import Selection

FORMAT = 3


class SampleRecord(BaseModel):
    """How a sample of the run was read."""

    trained_on: bool
    files: list[str]
    tree: str | None
    columns: list[str]
    rename: dict[str, str]
    defaults: dict[str, bool | int | float]
    friends: dict[str, list[tuple[str, str | None]]] = {}
    """Each one's path and tree, for those of `files` that have any."""


@dataclass(frozen=True)
class BranchType:
    kind: str
    """NumPy's letter."""
    depth: int = 0
    """0 for a number, 1 for a list, and 2 for a list of lists."""
    width: int = 0
    """The length of the inner lists, if all that were seen have the same."""


class Probe(BaseModel, ser_json_inf_nan="constants"):
    """A few training events with their scores. Code that isn't hepnn's can change after the
    training, and these show it."""

    branches: dict[str, list[Any]]
    scores: list[float] = []


class Description(BaseModel):
    """The content of model.json."""

    format: int = FORMAT
    fold_hash: int = HASH_VERSION
    hepnn: str
    task: str
    selection: Selection
    layout: Layout
    model: dict[str, Any]
    sigma_model: dict[str, Any] | None = None
    """Of the networks that give each target's σ."""
    labels: list[str]
    targets: list[str]
    folds: Folds
    identity: Identity
    samples: list[SampleRecord]
    kept: dict[str, tuple[str, bool]]
    """Each kept branch's dtype and whether it is a list, for inputs that are empty."""
    points: list[dict[str, float]] = []
    """The values of a parameterised network's last numbers, at each of which it scores."""
    ranges: dict[str, InputRange] = {}
    """Of the inputs in training. Format 1 has none."""
    inherited_files: list[str] = []
    """What the runs that this one started from, or learned from, were trained on."""
    probe: Probe | None = None
    branches: dict[str, BranchType | None] | None = None
    """Those of a training file, for the C++ header. Only those that scoring reads have a type."""

    @property
    def trained_files(self) -> set[str]:
        own = (file for sample in self.samples if sample.trained_on for file in sample.files)
        return {*own, *self.inherited_files}


def describe(
    dataset: Dataset,
    splits: Splits,
    trained: Trained,
    task: str,
    names: tuple[list[str], list[str]],
) -> Description:
    """`names` are those of the classes and of the targets that the outputs stand for."""
    workflow, kept, (file, shard) = dataset.workflow, {}, dataset.filled[0]
    for name, column in ShardFile(file.folder, shard).rows().kept.items() if workflow.keep else ():
        values = innermost(column)
        assert isinstance(values, Numbers)
        dtype = values.data.dtype.str if values.absent is None else "<f8"
        kept[name] = (dtype, isinstance(column, Lists))
    samples = [
        SampleRecord(
            trained_on=bool(seen),
            files=[str(source) for source in found.sources if source.is_file],
            friends={
                str(source): [(friend.path, friend.tree) for friend in source.friends]
                for source in found.sources
                if source.friends
            },
            **sample.model_dump(include={"tree", "columns", "rename", "defaults"}),
        )
        for sample, found, seen in zip(
            workflow.samples.values(), dataset.preflight.samples, dataset.seen, strict=True
        )
    ]
    config = trained.config
    return Description(
        hepnn=__version__,
        task=task,
        selection=workflow.selection.with_needed_corrections(),
        layout=config.layout,
        model=config.model,
        sigma_model=trained.sigma_model,
        labels=names[0],
        targets=names[1],
        folds=splits.folds,
        identity=dataset.identity,
        samples=samples,
        kept=kept,
        points=workflow.points,
        ranges=training_ranges(dataset),
        inherited_files=dataset.preflight.inherited_files,
    )


def provenance(mark: str) -> Metrics:
    versions = {"hepnn": __version__, "torch": str(torch.__version__), "numpy": np.__version__}
    return {"fingerprint": mark, "versions": versions, "threads": torch.get_num_threads()}
