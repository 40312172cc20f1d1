"""Checks of the training and of what the networks learned."""

from collections.abc import Iterator

import numpy as np

from hepnn.core.checks import SIGNIFICANT, Check, verdict
from hepnn.evaluation.metrics import Metrics, estimate, metric_label
from hepnn.training.fitting import Trained


def training_checks(trained: Trained, seconds: float | None) -> Iterator[Check]:
    if seconds:
        steps = trained.config.recipe.steps
        taken = f"{steps:,} steps, where the recipe asks for {trained.wanted_steps:,}"
        problem = (
            f"The training is unfinished: {seconds:g} s allowed {taken}. Raise train.max_time."
        )
        yield from verdict(
            "Training time", [problem] * trained.unfinished, f"Each network took {taken}."
        )
    diverged = any(history.recoveries for history in trained.histories)
    problem = "Training diverged, and went on from its best weights at a lower learning rate."
    yield from verdict("Divergence", [problem] * diverged, "The loss stayed finite.")


def fold_checks(metrics: Metrics, key: str) -> list[Check]:
    """`key` names the task's main metric."""
    if not metrics["test"]["events"]:
        problem = "No events were held out, so nothing here measures how the network generalises."
        return [Check("Test events", "failed", problem)]
    return _agreement(metrics["folds"], key)


def _agreement(folds: list[Metrics], key: str) -> list[Check]:
    name = "Agreement of the folds"
    measured = [each for fold in folds if (each := estimate(fold, key)).error > 0]
    if len(measured) < 2:
        return [Check(name, "skipped", "Fewer than two networks have a metric with an error.")]
    from scipy.special import chdtrc  # slow to import

    values, errors = np.array(measured).T
    # With their common error, since a fold that fluctuates toward 1 also gets a small one.
    chi_square = np.square(values - values.mean()).sum() / np.square(errors).mean()
    large = np.ptp(values) > 0.01 if key == "auc" else values.max() > 2 * values.min()
    text = f"{metric_label(key)} ranges from {min(measured)} to {max(measured)}"
    problem = (
        f"The folds disagree: their {text}. The errors cover the test events and not this "
        "spread between trainings, so the training is unstable or too short."
    )
    differ = large and chdtrc(len(values) - 1, chi_square) < SIGNIFICANT
    return verdict(name, [problem] * bool(differ), f"The folds' {text}.")
