"""A trained model on disk: JSON and safetensors, so that loading it executes nothing."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save

from hepnn.core.errors import HepnnError, InputError
from hepnn.events.folds import HASH_VERSION
from hepnn.inference.migrations import migrated_description, migrated_state
from hepnn.models.catalogue import build_network
from hepnn.models.scorer import Ensemble, FoldNetworks, Scorer
from hepnn.models.torch_state import own_torch_state
from hepnn.tasks.catalogue import TASKS
from hepnn.tasks.outputs import Outputs
from hepnn.training.description import FORMAT, Description
from hepnn.training.seen_events import SeenEvents, save_events
from hepnn.workflow.learning import Model
from hepnn.workflow.validation import validated


@dataclass
class SavedModel:
    description: Description
    scorers: FoldNetworks
    folder: Path | None = None
    digest: str = ""
    """Of the files that it was loaded from."""
    seen: SeenEvents = field(default_factory=dict)
    """Of a model that was just trained. Only a run that builds on it reads them back."""

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        text = self.description.model_dump_json(indent=1, exclude_none=False)
        (folder / "model.json").write_text(text, encoding="utf-8")
        save_events(self.seen, folder)
        for fold, ensemble in enumerate(self.scorers):
            # Copies, since safetensors refuses layers that share their weights.
            state = {
                n: x.cpu().contiguous().clone() for n, x in ensemble.stored.state_dict().items()
            }
            (folder / f"fold{fold}.safetensors").write_bytes(save(state))


def outputs_of(described: Description) -> Outputs:
    bagged = described.model.get("ensemble", 1) > 1
    task = TASKS[described.task]
    outputs = task.outputs(described.labels, described.targets, described.points, bagged)
    return replace(outputs, angles=described.layout.angles)


def load_model(path: Path) -> SavedModel:
    """`path` is a run, or its `model` folder."""
    folder = path if (path / "model.json").exists() else path / "model"
    if not (folder / "model.json").exists():
        raise InputError(f"{path} isn't a finished run: it has no model/model.json")
    try:
        description = _description(json.loads(text := (folder / "model.json").read_bytes()))
        folds = range(description.folds.count)
        stored = [(folder / f"fold{k}.safetensors").read_bytes() for k in folds]
        networks = FoldNetworks(_load_fold(description, weights) for weights in stored)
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
    return SavedModel(description, networks, folder, digest)


def _description(data: Any) -> Description:
    """From the content of model.json, in any format that has been released."""
    if data["format"] not in range(1, FORMAT + 1) or data["fold_hash"] != HASH_VERSION:
        raise InputError(
            f"it has format {data['format']} and fold hash {data['fold_hash']}, and this "
            f"version reads up to {FORMAT} and {HASH_VERSION}. Upgrade hepnn"
        )
    description = validated(Description, migrated_description(data))
    if description.format == 1:
        description.selection = description.selection.in_format1()
    validated(Model, description.model)
    return description


def _load_fold(described: Description, weights: bytes) -> Ensemble:
    outputs, members = outputs_of(described), described.model.get("ensemble", 1)
    width = len(outputs.evaluated) + len(outputs.angles)
    with own_torch_state():
        networks = [build_network(described.model, described.layout, width) for _ in range(members)]
        ensemble = Ensemble([Scorer(network, outputs.regression) for network in networks])
        untrained = ensemble.stored.state_dict()
        ensemble.stored.load_state_dict(migrated_state(load(weights), untrained, described.format))
    return ensemble
