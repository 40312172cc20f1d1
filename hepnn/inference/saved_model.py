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

EARLIER = "from_runs"


@dataclass
class SavedModel:
    description: Description
    scorers: FoldNetworks
    folder: Path | None = None
    digest: str = ""
    """Of the files that it was loaded from."""
    seen: SeenEvents = field(default_factory=dict)
    """Of a model that was just trained. Only a run that builds on it reads them back."""
    earlier: dict[str, "SavedModel"] = field(default_factory=dict)
    """Those of its `from_runs`. It is saved with a copy of each."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Those that it was loaded from, by their path in its folder."""

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        text = self.description.model_dump_json(indent=1, exclude_none=False)
        (folder / "model.json").write_text(text, encoding="utf-8")
        save_events(self.seen, folder)
        for name, content in _files_of(self.earlier).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        for fold, ensemble in enumerate(self.scorers):
            # Copies, since safetensors refuses layers that share their weights.
            state = {
                n: x.cpu().contiguous().clone() for n, x in ensemble.stored.state_dict().items()
            }
            (folder / f"fold{fold}.safetensors").write_bytes(save(state))


def _files_of(earlier: dict[str, SavedModel]) -> dict[str, bytes]:
    return {
        f"{EARLIER}/{run}/{name}": content
        for run, model in earlier.items()
        for name, content in model.files.items()
    }


def outputs_of(described: Description) -> Outputs:
    bagged = described.model.get("ensemble", 1) > 1
    task = TASKS[described.task]
    outputs = task.outputs(described.labels, described.targets, described.points, bagged)
    layout, sigmas = described.layout, described.sigma_model is not None
    return replace(outputs, angles=layout.angles, assignment=layout.assignment, sigmas=sigmas)


def load_model(path: Path) -> SavedModel:
    """`path` is a run, or its `model` folder."""
    folder = path if (path / "model.json").exists() else path / "model"
    if not (folder / "model.json").exists():
        raise InputError(f"{path} isn't a finished run: it has no model/model.json")
    try:
        description = _description(json.loads(text := (folder / "model.json").read_bytes()))
        folds = range(description.folds.count)
        stored = {(name := f"fold{k}.safetensors"): (folder / name).read_bytes() for k in folds}
        networks = FoldNetworks(_load_fold(description, weights) for weights in stored.values())
        earlier = {
            run: load_model(folder / EARLIER / run) for run in description.selection.from_runs
        }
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
    files = {"model.json": text} | stored | _files_of(earlier)
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
    return SavedModel(description, networks, folder, digest, earlier=earlier, files=files)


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
    for model in filter(None, (description.model, description.sigma_model)):
        validated(Model, model)
    return description


def _load_fold(described: Description, weights: bytes) -> Ensemble:
    outputs, members = outputs_of(described), described.model.get("ensemble", 1)
    width = len(outputs.evaluated) + len(outputs.angles)
    with own_torch_state():
        networks = [build_network(described.model, described.layout, width) for _ in range(members)]
        log_sigma = None
        if model := described.sigma_model:
            plain = replace(described.layout, vectors=(), angles=())
            log_sigma = Scorer(build_network(model, plain, len(outputs.evaluated)), True)
        ensemble = Ensemble([Scorer(each, outputs.regression) for each in networks], log_sigma)
        untrained = ensemble.stored.state_dict()
        ensemble.stored.load_state_dict(migrated_state(load(weights), untrained, described.format))
    return ensemble
