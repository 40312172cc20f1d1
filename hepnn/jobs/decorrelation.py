"""What `decorrelate` achieved and what it cost, against a network trained without it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.progress import Progress
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.splitting import Splits
from hepnn.evaluation import Estimate, kolmogorov_smirnov, roc_curve
from hepnn.evaluation.classification import auc_with_influence
from hepnn.jobs.learning.fitting import Job, Trained
from hepnn.jobs.results.figures import Metrics
from hepnn.jobs.results.outcome import Outcome
from hepnn.models.batches import apply
from hepnn.models.scorer import Bag, Scorer, bagged
from hepnn.store.checkpoints import Checkpoint
from hepnn.training.ranks import Ranks


def train_reference(
    dataset: Dataset,
    splits: Splits,
    trained: Trained,
    progress: Progress,
    checkpoints: Path,
    ranks: Ranks,
) -> Scorer | Bag | None:
    """The first fold's network, or its whole bag, again without the penalty."""
    blueprint = trained.blueprint
    if not blueprint.settings.decorrelate or not len(splits.test):
        return None
    blueprint = replace(
        blueprint, settings=blueprint.settings.model_copy(update={"decorrelate": {}})
    )
    jobs = [
        Job(dataset, blueprint, 0, n, Checkpoint(checkpoints / f"reference-{n}.safetensors"))
        for n in range(blueprint.bag_size)
    ]
    progress.start("Training without decorrelation, to compare", blueprint.recipe.steps * len(jobs))
    return bagged([job.scorer(job.run(splits, progress, ranks)[0]) for job in jobs])


def comparison(outcome: Outcome, reference: Scorer | Bag) -> Metrics:
    rows, scores = outcome.first_network["test"]
    if not outcome.measurable(rows):
        return {}
    table = outcome.table
    label, weight = table.label[rows], table.weight[rows]
    free = apply(reference, table.inputs, rows, len(outcome.predictor.column_names))
    sides = {"with": scores, "without": free[:, :1]}
    (area, pulls), (free_area, free_pulls) = (
        auc_with_influence(label, s, weight) for s in sides.values()
    )
    metrics: Metrics = Estimate(free_area - area, float(np.linalg.norm(free_pulls - pulls))).named(
        "cost"
    )
    names = outcome.dataset.workflow.train.decorrelate
    for side, own in sides.items():
        curve = roc_curve(label == 0, own[:, 0], weight)
        passed = own[label > 0, 0] >= curve.cut(0.5)
        columns = table.values["decorrelated"][rows][label > 0].T
        shapes = {
            n: _sculpted(x, weight[label > 0], passed) for n, x in zip(names, columns, strict=True)
        }
        metrics[side] = curve.auc.named("auc") | {"shapes": shapes}
    return metrics


def _sculpted(values: Array, weights: Array, passed: Array) -> Metrics:
    """How the background that passes the cut differs from that which fails it."""
    first, second = passed & ~np.isnan(values), ~passed & ~np.isnan(values)
    gap = p_value = np.nan
    if min(weights[first].sum(), weights[second].sum()) > 0:
        gap, p_value = kolmogorov_smirnov(
            values[first], values[second], weights[first], weights[second]
        )
    return {"distance": gap, "p_value": p_value}
