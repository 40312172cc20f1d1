"""A trained model on disk: JSON and safetensors, so that loading it executes nothing."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load, save

from hepnn.core.errors import HepnnError, InputError
from hepnn.core.layout import Layout
from hepnn.datasets.ranges import InputRange
from hepnn.events.folds import HASH_VERSION, Folds, Identity
from hepnn.models.catalogue import build_network
from hepnn.models.scorer import Bag, Scorer, bagged
from hepnn.workflow.learning import Model
from hepnn.workflow.loading import validated
from hepnn.workflow.schema import Selection

FORMAT = 2


class SampleRecord(BaseModel):
    """How a sample of the run was read."""

    trained_on: bool
    files: list[str]
    tree: str | None
    columns: list[str]
    rename: dict[str, str]
    defaults: dict[str, bool | int | float]


class Description(BaseModel):
    """The content of model.json."""

    format: int = FORMAT
    fold_hash: int = HASH_VERSION
    hepnn: str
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


def output_count(labels: list[str], targets: list[str]) -> int:
    return len(targets) or (1 if len(labels) == 2 else len(labels))


@dataclass
class SavedModel:
    description: Description
    scorers: list[Scorer | Bag]
    folder: Path | None = None
    digest: str = ""
    """Of the files that it was loaded from."""

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        text = self.description.model_dump_json(indent=1, exclude_none=False)
        (folder / "model.json").write_text(text, encoding="utf-8")
        for fold, scorer in enumerate(self.scorers):
            state = {name: x.cpu().contiguous() for name, x in scorer.state_dict().items()}
            (folder / f"fold{fold}.safetensors").write_bytes(save(state))


def load_model(path: Path) -> SavedModel:
    """`path` is a run, or its `model` folder."""
    folder = path if (path / "model.json").exists() else path / "model"
    if not (folder / "model.json").exists():
        raise InputError(f"{path} isn't a finished run: it has no model/model.json")
    try:
        data = json.loads(text := (folder / "model.json").read_bytes())
        if data["format"] not in range(1, FORMAT + 1) or data["fold_hash"] != HASH_VERSION:
            raise InputError(
                f"it has format {data['format']} and fold hash {data['fold_hash']}, and this "
                f"version reads up to {FORMAT} and {HASH_VERSION}. Upgrade hepnn"
            )
        description = validated(Description, data)
        if description.format == 1:
            description.selection = description.selection.in_format1()
        validated(Model, description.model)
        folds = range(description.folds.count)
        stored = [(folder / f"fold{k}.safetensors").read_bytes() for k in folds]
        scorers = [_load_fold(description, weights) for weights in stored]
    except (
        HepnnError,
        OSError,
        ValueError,
        TypeError,
        KeyError,
        RuntimeError,
        SafetensorError,
    ) as error:
        raise InputError(f"can't load the model in {folder}: {error}") from error
    digest = hashlib.sha256(b"".join([text, *stored])).hexdigest()[:16]
    return SavedModel(description, scorers, folder, digest)


def _load_fold(description: Description, weights: bytes) -> Scorer | Bag:
    outputs = output_count(description.labels, description.targets)
    with torch.random.fork_rng([]):
        members = [
            Scorer(
                build_network(description.model, description.layout, outputs),
                bool(description.targets),
            )
            for _ in range(description.model.get("ensemble", 1))
        ]
    scorer = bagged(members)
    scorer.load_state_dict(load(weights))
    return scorer.eval()
