"""What a saved model says of the workflow that made it."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from hepnn import __version__
from hepnn.core.columns import Lists, Numbers, innermost
from hepnn.core.layout import Layout
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.ranges import training_ranges
from hepnn.datasets.shards import ShardFile
from hepnn.datasets.splitting import Splits, seen_in_training
from hepnn.expressions.parsing import parse
from hepnn.inference.saved_model import Description, SampleRecord
from hepnn.training.config import ResolvedConfig
from hepnn.workflow.learning import Model
from hepnn.workflow.schema import Workflow

_RELATIVE = ("delta_phi", "deltaphi", "delta_r", "deltar", "mt")


def chosen_model(workflow: Workflow) -> Model:
    """The default for particles is blind to azimuth, so it can't regress one."""
    if workflow.model.type is not None:
        return workflow.model
    if workflow.goal == "reconstruct":
        return workflow.model.model_copy(update={"type": "autoencoder"})
    seen: set[str] = set()
    words = (
        w for text in workflow.targets.values() for w in _words(parse(text).tree, workflow, seen)
    )
    if any(word.lower().rpartition("_")[2] in ("px", "py", "phi") for word in words):
        return workflow.model.model_copy(update={"type": "dnn"})
    return workflow.model


def _words(node: ast.AST, workflow: Workflow, seen: set[str]) -> Iterator[str]:
    """The branches and fields that an expression rests on, outside differences of angles."""
    match node:
        case (
            ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) | ast.Attribute(attr=name)
        ) if name.lower() in _RELATIVE:
            return
        case ast.Name(id=name) if name in workflow.define and name not in seen:
            seen.add(name)
            yield from _words(parse(workflow.define[name]).tree, workflow, seen)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            yield name
    for child in ast.iter_child_nodes(node):
        yield from _words(child, workflow, seen)


def trained_layout(dataset: Dataset) -> Layout:
    given, gaps = dataset.workflow.targets, dataset.counted("gaps", "train")
    names = enumerate(dataset.target_names)
    vectors = tuple(i for i, name in names if name not in given and name.endswith("_px"))
    return replace(dataset.layout, gaps=tuple(sorted(gaps)), vectors=vectors)


def reconstruction_names(outputs: int) -> list[str]:
    return ["reconstruction_error", *(f"latent_{k}" for k in range(outputs - 1))]


def describe(dataset: Dataset, splits: Splits, config: ResolvedConfig) -> Description:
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
            workflow.samples.values(),
            dataset.preflight.samples,
            seen_in_training(workflow),
            strict=True,
        )
    ]
    reconstructs = workflow.goal == "reconstruct"
    return Description(
        hepnn=__version__,
        selection=workflow.selection,
        layout=config.layout,
        model=config.model,
        labels=[] if reconstructs else workflow.labels,
        targets=reconstruction_names(config.outputs)
        if reconstructs
        else list(dataset.target_names),
        folds=splits.folds,
        identity=dataset.identity,
        samples=samples,
        kept=kept,
        points=workflow.points,
        ranges=training_ranges(dataset),
    )
