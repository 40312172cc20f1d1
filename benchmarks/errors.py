"""Whether the errors are honest: pulls on toys whose answers are known.

Usage: errors.py [metrics] [trained]. A pull is (figure − truth) / error, so its width should be 1.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import torch
from harness import heading, row
from scipy.stats import norm

from hepnn import evaluation
from hepnn.datasets.identification import read_for_training
from hepnn.datasets.splitting import split
from hepnn.inference.predictor import load
from hepnn.inference.probing import predictor_of
from hepnn.inference.scores import score
from hepnn.tasks.setup import TrainingSetup
from hepnn.training.fitting import Fitting
from hepnn.workflow.loading import load_workflow

KINDS = ("plain rows", "several rows per event", "signed weights", "unequal weights")
INPUTS = [f"x{k}" for k in range(4)]
YIELDS = 100, 2000
HEAVY, HEAVY_WEIGHT, HEAVY_SHIFT = 0.2, 6, 0.6  # the second process of "unequal weights"
HEAVY_SHARE = HEAVY * HEAVY_WEIGHT / (1 - HEAVY + HEAVY * HEAVY_WEIGHT)


def draw(random, kind, events, shift, total=1.0, inputs=1):
    """About `events` events whose rows are N(shift, 1) in each input, with the expected sum of
    weights `total`. With unequal weights, the heavy events' first input lies higher."""
    count = random.poisson(events)
    event, weight, mean_weight = np.arange(count), np.ones(count), 1.0
    x = random.normal(size=(inputs, count))
    if kind == "several rows per event":
        event, mean_weight = np.repeat(event, random.integers(1, 10, count)), 5
        weight = weight[event]
        # The first input belongs to the event, and the others mostly.
        own = np.r_[0 if inputs > 1 else 0.3, np.full(inputs - 1, 0.5)][:, None]
        x = np.sqrt(1 - own) * x[:, event] + np.sqrt(own) * random.normal(size=(inputs, len(event)))
    elif kind == "signed weights":
        weight, mean_weight = np.where(random.random(count) < 0.2, -1.0, 1.0), 0.6
    elif kind == "unequal weights":
        heavy = random.random(count) < HEAVY
        weight, mean_weight = np.where(heavy, HEAVY_WEIGHT, 1.0), 1 - HEAVY + HEAVY * HEAVY_WEIGHT
        x[0] += HEAVY_SHIFT * heavy
    return x + shift, weight * total / events / mean_weight, event


def passing(kind, shift, cut):
    """The true efficiency of a cut on one input."""
    share = HEAVY_SHARE * (kind == "unequal weights")
    return (1 - share) * norm.sf(cut - shift) + share * norm.sf(cut - shift - HEAVY_SHIFT)


def pull(estimate, truth):
    return (estimate[0] - truth) / estimate[1]


def metrics_toy(kind, seed, shift=1.0, events=3000):
    """The score is the input itself, so the truth has a closed form."""
    random = np.random.default_rng([1, KINDS.index(kind), seed])
    several = kind == "several rows per event"
    (xs, ws, es), (xb, wb, eb) = (
        draw(random, kind, events, *own) for own in zip((shift, 0), YIELDS, strict=True)
    )
    score, weight = np.r_[xs[0], xb[0]], np.r_[ws, wb]
    signal, event = np.arange(len(score)) < len(ws), np.r_[es, -1 - eb] if several else None
    curve = evaluation.roc_curve(signal, score, weight, events=event)
    best = evaluation.best_cut(signal, score, weight, events=event)
    cuts = np.linspace(8, -8, 4001)
    s, b = passing(kind, shift, cuts), passing(kind, 0, cuts)
    true_yields = YIELDS * np.array([passing(kind, own, best.threshold) for own in (shift, 0)])
    # A network that learned nothing by heart gives its training and test events one distribution.
    (x1, w1, e1), (x2, w2, e2) = (draw(random, kind, size, 0) for size in (events, events / 2))
    ids = (e1, -1 - e2) if several else ()
    return (
        pull(curve.auc, np.trapezoid(s, b)),
        pull(curve.rejection(0.5), 1 / np.interp(0.5, s, b)),
        pull(best.significance, evaluation.asimov(*true_yields)),
        evaluation.kolmogorov_smirnov(x1[0], x2[0], w1, w2, *ids)[1],
    )


def trained_toy(kind, shift, keys, seed, events=800):
    """A whole training. The truth is what its networks give on 40 times as many fresh events."""
    torch.set_num_threads(1)
    random = np.random.default_rng([2, KINDS.index(kind), round(100 * shift), seed])

    def tables(size):
        for own, total in zip((shift, 0), YIELDS, strict=True):
            x, weight, event = draw(random, kind, size, own, total, len(INPUTS))
            first = random.integers(10**12)
            yield dict(zip(INPUTS, x, strict=True)) | {"w": weight, "event": first + event}

    samples = {
        name: {"arrays": table, "weight": "w"}
        for name, table in zip(("signal", "background"), tables(events), strict=True)
    }
    workflow = load_workflow(
        {"samples": samples, "inputs": INPUTS, **keys}, ["train.precision=float32"]
    )
    setup = TrainingSetup(workflow, load)
    with read_for_training(setup.preflight()) as dataset:
        splits = split(dataset)
        trained = setup.fit(Fitting(dataset, splits))
        predictor = predictor_of(setup, dataset, splits, trained)
        with score(dataset, predictor) as scores:
            test = setup.task.test_metrics(scores.results(setup.task, splits))
    signal, background = tables(40 * events)
    s, b = (predictor.predict(table)["score"] for table in (signal, background))
    is_signal = np.arange(len(s) + len(b)) < len(s)
    true = evaluation.roc_curve(is_signal, np.r_[s, b], np.r_[signal["w"], background["w"]])
    half, best = test["working_points"][1], test["best_cut"]
    true_yields = signal["w"][s >= best["cut"]].sum(), background["w"][b >= best["cut"]].sum()
    return (
        pull((test["auc"], test["auc_error"]), true.auc.value),
        pull((half["rejection"], half["rejection_error"]), true.rejection(0.5).value),
        pull((best["significance"], best["significance_error"]), evaluation.asimov(*true_yields)),
    )


def run(toy, count):
    with ProcessPoolExecutor(2) as pool:
        return np.array(list(pool.map(toy, range(count), chunksize=5))).T


def summary(pulls):
    return [f"{own.std():.2f} ({own.mean():+.2f})".replace("-", "−") for own in pulls]


def metrics(toys=3000):
    heading(
        f"The width (and mean) of the pulls for a fixed score, in {toys:,} toys",
        *("Events", "AUC", "Rejection", "Significance", "Null toys with KS p < 0.05"),
    )
    for kind in KINDS:
        *pulls, p_values = run(partial(metrics_toy, kind), toys)
        row(kind, *summary(pulls), f"{np.mean(p_values < 0.05):.1%}")


def trained(toys=300):
    heading(
        f"The same for whole trainings, in {toys} toys each",
        *("Events", "Signal", "Network", "AUC", "Rejection", "Significance"),
    )
    small = {"model": {"hidden": [16]}, "train": {"steps": 60}}
    cases = [(kind, shift, "16 nodes", small) for kind in KINDS for shift in (0, 0.5)]
    cases += [(KINDS[0], shift, "default", {}) for shift in (0, 0.15, 0.5)]
    cases += [
        (KINDS[0], 0, "16 nodes, 2 folds", small | {"split": {"folds": 2}}),
        (KINDS[0], 0, "16 nodes, 5 folds", small | {"split": {"folds": 5}}),
        (KINDS[0], 0.5, "16 nodes, 10 steps", small | {"train": {"steps": 10}}),
        (KINDS[0], 0.5, "16 nodes, hold-out", small | {"split": {"test": 0.4}}),
    ]
    for kind, shift, name, keys in cases:
        pulls = run(partial(trained_toy, kind, shift, keys), toys)
        row(kind, f"{shift:g}σ" if shift else "none", name, *summary(pulls))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("metrics", "trained"):
        {"metrics": metrics, "trained": trained}[part]()
