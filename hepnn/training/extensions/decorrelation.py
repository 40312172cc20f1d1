"""What `decorrelate` achieved and what it cost, against networks trained without it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import take_rows
from hepnn.core.progress import Progress
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.splitting import Splits
from hepnn.evaluation import Estimate, kolmogorov_smirnov, roc_curve
from hepnn.evaluation.classification import auc_with_influence
from hepnn.evaluation.estimate import error_of
from hepnn.inference.predictor import Predictor
from hepnn.inference.saved_model import SavedModel
from hepnn.models.scorer import Bag, Scorer, bagged
from hepnn.tasks.results import Outcome
from hepnn.tasks.search.curves import Metrics
from hepnn.training.checkpoints import Checkpoint
from hepnn.training.fitting import Job, Trained
from hepnn.training.ranks import Ranks


def train_references(
    dataset: Dataset,
    splits: Splits,
    trained: Trained,
    progress: Progress,
    checkpoints: Path,
    ranks: Ranks,
) -> list[Scorer | Bag]:
    """Each fold's network, or its whole bag, again without the penalty."""
    config = trained.config
    if not config.settings.decorrelate or not len(splits.test):
        return []
    config = replace(config, settings=config.settings.model_copy(update={"decorrelate": {}}))
    folds, members = range(splits.folds.count), range(config.bag_size)
    steps = config.recipe.steps * len(folds) * len(members)
    progress.start("Training without decorrelation, to compare", steps)

    def member(fold: int, number: int) -> Scorer:
        checkpoint = Checkpoint(checkpoints / f"reference-{fold}-{number}.safetensors")
        job = Job(dataset, config, fold, number, checkpoint)
        return job.scorer(job.run(splits, progress, ranks)[0])

    return [bagged([member(fold, number) for number in members]) for fold in folds]


def comparison(outcome: Outcome, references: list[Scorer | Bag]) -> Metrics:
    """On the test events of all folds."""
    rows, table = outcome.splits.test, outcome.table
    label, weight = table.label[rows], outcome.splits.figure_weight[rows]
    events, fold = outcome.dataset.events_of(rows), outcome.splits.fold[rows]
    free = Predictor(SavedModel(outcome.predictor.description, references))
    inputs = {name: take_rows(values, rows) for name, values in table.inputs.items()}
    sides = {"with": outcome.scores[rows, :1], "without": free.scores(inputs, fold)[:, :1]}
    (area, pulls), (free_area, free_pulls) = (
        auc_with_influence(label, s, weight) for s in sides.values()
    )
    metrics: Metrics = Estimate(free_area - area, error_of(free_pulls - pulls, events)).named(
        "cost"
    )
    names, background = outcome.dataset.workflow.train.decorrelate, rows[label > 0]
    for side, own in sides.items():
        curve = roc_curve(label == 0, own[:, 0], weight, events=events)
        passed = own[label > 0, 0] >= curve.cut(0.5)
        columns = table.values["decorrelated"].T
        shapes = {
            name: _sculpted(outcome, x, background[passed], background[~passed])
            for name, x in zip(names, columns, strict=True)
        }
        metrics[side] = curve.auc.named("auc") | {"shapes": shapes}
    return metrics


def _sculpted(outcome: Outcome, values: Array, passing: Array, failing: Array) -> Metrics:
    """How the rows that pass the cut differ from those that fail it."""
    first, second = (rows[~np.isnan(values[rows])] for rows in (passing, failing))
    weights = [outcome.splits.figure_weight[rows] for rows in (first, second)]
    gap = p_value = np.nan
    if min(own.sum() for own in weights) > 0:
        events = map(outcome.dataset.events_of, (first, second))
        gap, p_value = kolmogorov_smirnov(values[first], values[second], *weights, *events)
    return {"distance": gap, "p_value": p_value}
