"""What a saved model says of the workflow that made it."""

from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from hepnn import __version__
from hepnn.core.columns import Array, Lists, Numbers, innermost
from hepnn.core.layout import Layout
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.ranges import InputRange, training_ranges
from hepnn.datasets.shards import ShardFile
from hepnn.datasets.splitting import Splits
from hepnn.evaluation.metrics import Metrics
from hepnn.events.folds import HASH_VERSION, Folds, Identity
from hepnn.models.catalogue import MODELS
from hepnn.models.probes import probes
from hepnn.models.scorer import Ensemble, apply
from hepnn.training.fitting import Trained
from hepnn.workflow.schema import Selection

FORMAT = 3
PROBES = 4


class SampleRecord(BaseModel):
    """How a sample of the run was read."""

    trained_on: bool
    files: list[str]
    tree: str | None
    columns: list[str]
    rename: dict[str, str]
    defaults: dict[str, bool | int | float]


class Probe(BaseModel, ser_json_inf_nan="constants"):
    """A few made-up events and their scores. Code that isn't hepnn's can change after training,
    and these show it."""

    inputs: dict[str, list[Any]]
    scores: list[list[float]]

    def scores_by(self, network: Ensemble) -> Array:
        batch = {name: np.array(values, np.float32) for name, values in self.inputs.items()}
        return apply(network, dict(batch), np.arange(PROBES))


class Description(BaseModel):
    """The content of model.json."""

    format: int = FORMAT
    fold_hash: int = HASH_VERSION
    hepnn: str
    task: str
    selection: Selection
    layout: Layout
    model: dict[str, Any]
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
            **sample.model_dump(include={"tree", "columns", "rename", "defaults"}),
        )
        for sample, found, seen in zip(
            workflow.samples.values(), dataset.preflight.samples, dataset.seen, strict=True
        )
    ]
    config, probe = trained.config, None
    if config.model["type"] not in MODELS.entries:
        made_up = probes(trained.networks[0], config.layout, PROBES, 3, 0)
        probe = Probe(inputs={name: x.tolist() for name, x in made_up.items()}, scores=[])
        probe.scores = probe.scores_by(trained.networks[0]).tolist()
    return Description(
        hepnn=__version__,
        task=task,
        selection=workflow.selection,
        layout=config.layout,
        model=config.model,
        labels=names[0],
        targets=names[1],
        folds=splits.folds,
        identity=dataset.identity,
        samples=samples,
        kept=kept,
        points=workflow.points,
        ranges=training_ranges(dataset),
        inherited_files=dataset.preflight.inherited_files,
        probe=probe,
    )


def provenance(mark: str) -> Metrics:
    versions = {"hepnn": __version__, "torch": str(torch.__version__), "numpy": np.__version__}
    return {"fingerprint": mark, "versions": versions, "threads": torch.get_num_threads()}
