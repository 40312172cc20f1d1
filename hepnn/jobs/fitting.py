"""From a dataset and its splits to trained networks and their predictor."""

import re
from dataclasses import replace

import numpy as np

from hepnn import __version__
from hepnn.core.columns import Array, Lists, Numbers, innermost
from hepnn.core.layout import Layout
from hepnn.core.progress import Progress
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.packing import gaps
from hepnn.datasets.splitting import Splits
from hepnn.inference.predictor import Predictor
from hepnn.store.model import Description, SampleRecord, SavedModel, output_count
from hepnn.training.examples import Examples, equalised, spectrum_cells, training_weights
from hepnn.training.folds import Trained, train_folds
from hepnn.workflow.learning import Model
from hepnn.workflow.schema import Selection, Workflow


def fit(dataset: Dataset, splits: Splits, progress: Progress) -> tuple[Trained, Predictor]:
    workflow, packed, targets = dataset.workflow, dataset.packed, list(dataset.target_names)
    layout = replace(
        packed.layout,
        gaps=tuple(gaps(packed, np.flatnonzero(dataset.used_for("train")))),
        vectors=tuple(
            i
            for i, name in enumerate(targets)
            if name not in workflow.targets and name.endswith("_px")
        ),
    )
    truth = dataset.matrix("targets") if targets else dataset.label
    folds = [
        Examples(packed.inputs, truth, _weights(dataset, training), training, validation)
        for training, validation in splits.parts
    ]
    outputs = output_count(workflow.labels, targets)
    trained = train_folds(folds, layout, outputs, chosen_model(workflow), workflow.train, progress)
    description = _description(dataset, splits, layout, trained)
    return trained, Predictor(SavedModel(description, trained.scorers))


def chosen_model(workflow: Workflow) -> Model:
    """The default for particles is blind to azimuth, so it can't regress one."""
    texts = [workflow.define.get(text, text) for text in workflow.targets.values()]
    if workflow.model.type is None and any(
        re.search(r"(?i)(?<!delta)[._](px|py|phi)\b", text) for text in texts
    ):
        return workflow.model.model_copy(update={"type": "dnn"})
    return workflow.model


def _weights(dataset: Dataset, training: Array) -> Array:
    settings, weight = dataset.workflow.train, dataset.weight
    if settings.reweight:
        cells = spectrum_cells(dataset.matrix("balanced"), settings.reweight.values(), training)
        weight = equalised(weight, dataset.label, cells, training)
    return training_weights(weight, dataset.label, training, settings.negative_weights)


def _description(dataset: Dataset, splits: Splits, layout: Layout, trained: Trained) -> Description:
    workflow, kept = dataset.workflow, {}
    for name, column in dataset.filled[0].kept.items():
        values = innermost(column)
        assert isinstance(values, Numbers)
        kept[name] = (
            values.data.dtype.str if values.absent is None else "<f8",
            isinstance(column, Lists),
        )
    samples = [
        SampleRecord(
            trained_on=sample.use == "train",
            files=[str(source) for source in found.sources if source.is_file],
            **sample.model_dump(include={"tree", "columns", "rename", "defaults"}),
        )
        for sample, found in zip(workflow.samples.values(), dataset.survey.samples, strict=True)
    ]
    return Description(
        hepnn=__version__,
        selection=Selection.model_construct(
            **{key: getattr(workflow, key) for key in Selection.model_fields}
        ),
        layout=layout,
        model=trained.model,
        labels=workflow.labels,
        targets=list(dataset.target_names),
        folds=splits.folds,
        identity=dataset.identity,
        samples=samples,
        kept=kept,
    )
