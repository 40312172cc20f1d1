"""A run's networks as ONNX, with all that another program needs to use them."""

import json
import os
import re
import warnings
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from hepnn.core.columns import Array, Numbers
from hepnn.core.errors import InputWarning, OutputError
from hepnn.core.layout import FEATURES
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import is_plain_file, protect
from hepnn.events.folds import content_keys, id_keys
from hepnn.export.cpp.code import NoCppForm
from hepnn.export.cpp.header import Header, cpp_header
from hepnn.inference.predictor import Predictor, load
from hepnn.models.probes import probes
from hepnn.writers.onnx_graph import OUTPUT, graph_inputs, input_names, run_graph, write_graph
from hepnn.writers.ownership import export_objection
from hepnn.writers.seals import seal

SHAPES = ((1, 1), (7, 3), (64, 1000))  # rows, and the longest list
TOLERANCE = 5e-5


def export(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> list[Path]:
    """Write `fold<k>.onnx`, `inputs.json` and the C++ header, which has the run's name. Nothing
    appears unless all networks agree with torch."""
    predictor = load(run)
    header = _header(predictor)
    scorers, layout = predictor.model.scorers, predictor.description.layout
    paths = [Path(output, f"fold{k}.onnx") for k in range(len(scorers))]
    # An earlier export's further folds would look like this one's.
    stale = [
        path
        for path in Path(output).glob("fold*.onnx")
        if re.fullmatch(r"fold\d+", path.stem) and path not in paths
        if is_plain_file(path) and not export_objection(path)
    ]
    texts = [Path(output, "inputs.json"), *([Path(output, header.file)] if header else [])]
    targets = protect([*paths, *stale, *texts], [], overwrite, export_objection)
    batches = [probes(scorers[0], layout, *shape, seed) for seed, shape in enumerate(SHAPES)]
    # Lists of 5, since torch would freeze a length of 0 or 1.
    longer = replace(
        layout, groups=tuple(replace(g, size=5 if g.is_list else 1) for g in layout.groups)
    )
    example = probes(scorers[0], longer, 11, 5, len(SHAPES))
    progress.start("Exporting", len(scorers))
    with ExitStack() as stack:
        # These come first, so that they appear last.
        staged = [stack.enter_context(target.staged()) for target in targets[-len(texts) :]]
        for fold, (scorer, target) in enumerate(zip(scorers, targets, strict=False)):
            partial = stack.enter_context(target.staged())
            write_graph(scorer, layout, example, partial, f"{predictor.digest}/{fold}")
            seal(partial, ".onnx")
            for batch, found in zip(batches, run_graph(partial, layout, batches), strict=True):
                _require_agreement(_outputs(scorer, batch), found, target.path)
            progress.advance(1)
        contents = [json.dumps(_manual(predictor, batches[1]), indent=1)]
        contents += [header.text] if header else []
        for partial, content, path in zip(staged, contents, texts, strict=True):
            partial.write_text(content, encoding="utf-8")
            seal(partial, path.suffix)
        for target in targets[len(scorers) : -len(texts)]:
            target.remove()
    return [*paths, *texts]


def _header(predictor: Predictor) -> Header | None:
    """Says what the C++ leaves to its caller."""
    assert predictor.folder
    folder = predictor.folder.resolve()
    try:
        header = cpp_header(predictor, (folder.parent if folder.name == "model" else folder).name)
    except NoCppForm as error:
        warnings.warn(f"There is no C++ header, since {error}", InputWarning, stacklevel=3)
        return None
    if header.arguments:
        listed = "".join(f"\n  {argument}" for argument in header.arguments)
        text = f"These have no C++ form, so {header.file} takes them as arguments:{listed}"
        warnings.warn(text, InputWarning, stacklevel=3)
    return header


@torch.inference_mode()
def _outputs(scorer: nn.Module, batch: dict[str, Array]) -> Array:
    return np.asarray(scorer({name: torch.from_numpy(x) for name, x in batch.items()}).numpy())


def _require_agreement(wanted: Array, found: Array, path: Path) -> None:
    scale = np.abs(wanted).max(0).clip(min=1)  # a probability may stand beside a momentum
    gap = (np.abs(wanted - found) / scale).max() if wanted.shape == found.shape else np.inf
    if not gap <= TOLERANCE:
        raise OutputError(
            f"{path.name} differs from the network by {gap:.2g}, so nothing was written"
        )


def _plain(values: Array) -> Any:
    """JSON has no NaN."""
    return np.where(np.isnan(values), None, values.astype(object)).tolist()  # type: ignore[call-overload]


def _manual(predictor: Predictor, batch: dict[str, Array]) -> dict[str, Any]:
    described = predictor.description
    layout, identity, names = described.layout, described.identity, input_names(described.layout)
    inputs: dict[str, Any] = {}
    if layout.numbers:
        inputs[FEATURES] = {"shape": ["rows", len(layout.numbers)], "expressions": layout.numbers}
    for group in layout.groups:
        shape = ["rows", "particles" if group.is_list else 1, len(group.channels)]
        inputs[names[group.name]] = {
            "shape": shape,
            "expression": group.name,
            "channels": group.channels,
            "most_particles": group.size,
        }
    for image in layout.images:
        inputs[names[image.name]] = {
            "shape": ["rows", image.height, image.width],
            "expression": image.name,
        }
    tensors = graph_inputs(layout, batch)
    for name, tensor in tensors.items():
        inputs[name]["dtype"] = tensor.dtype.name
    hashed = len(identity.ids or identity.branches[0])
    values = np.random.default_rng(0).integers(1, 100_000, (hashed, 5))
    keys = (id_keys if identity.ids else content_keys)([Numbers(v) for v in values], 5)
    return {
        "hepnn": described.hepnn,
        "inputs": inputs,
        OUTPUT: predictor.named.columns,
        "classes": described.labels,
        "parameters": described.points,
        "selection": described.selection.model_dump(
            mode="json",
            exclude_defaults=True,
            exclude={"keep": True, "corrections": {"__all__": {"content"}}},
        ),
        "fold": {
            "hash_version": described.fold_hash,
            **asdict(described.folds),
            **({"event_id": identity.ids} if identity.ids else {"branches": identity.branches}),
            "examples": [
                {"values": own.tolist(), "key": str(key), "fold": int(fold)}
                for own, key, fold in zip(values.T, keys, described.folds.of(keys), strict=True)
            ],
        },
        "test_vectors": {
            "inputs": {name: _plain(tensor) for name, tensor in tensors.items()},
            OUTPUT: [_plain(_outputs(scorer, batch)) for scorer in predictor.model.scorers],
        },
    }
