"""Checks of the training and of what the networks learned."""

from collections.abc import Iterator

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.evaluation import weighted_mean
from hepnn.runs.evaluation import estimate
from hepnn.tasks.results import Outcome
from hepnn.tasks.search.curves import Metrics

SIGNIFICANT = 1e-3
SCULPTED = 0.1  # the Kolmogorov-Smirnov distance between the background that passes and fails


def training_checks(outcome: Outcome) -> Iterator[Check]:
    trained, seconds = outcome.trained, outcome.dataset.workflow.train.max_time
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


def result_checks(outcome: Outcome, metrics: Metrics) -> Iterator[Check]:
    if not metrics["test"]["events"]:
        problem = "No events were held out, so nothing here measures how the network generalises."
        yield Check("Test events", "failed", problem)
        return
    if outcome.labels:
        area = estimate(metrics["test"], "auc")
        problems = [f"The AUC, {area}, shows no separation."] * bool(
            area.value < 0.5 + 3 * area.error
        )
        yield from verdict("Separation", problems, f"The AUC, {area}, is above 0.5.")
    elif outcome.goal == "regress":
        problems = list(_no_better_than_the_mean(outcome, metrics))
        yield from verdict(
            "Prediction", problems, "Each target is predicted better than by its mean."
        )
    if outcome.goal == "classify":
        yield from _overtraining(metrics)
    yield from _folds(metrics["folds"], "auc" if outcome.goal == "classify" else "mse")
    if "sculpting" in metrics:
        for name, measured in metrics["sculpting"].items():
            yield _sculpting(name, measured)
    elif outcome.labels:
        yield Check("Sculpting", "skipped", "There are no spectators, such as a mass, to test.")


def _no_better_than_the_mean(outcome: Outcome, metrics: Metrics) -> Iterator[str]:
    rows = outcome.splits.test
    for column, (name, figures) in enumerate(metrics["test"]["targets"].items()):
        truth, weights = outcome.targets[rows, column], outcome.splits.figure_weight[rows]
        variance = weighted_mean((truth - weighted_mean(truth, weights).value) ** 2, weights).value
        if figures["mse"] > 0.95 * variance:
            yield f"The prediction of {name} is no better than its mean."


def _overtraining(metrics: Metrics) -> list[Check]:
    seen, unseen = (estimate(metrics["overtraining"][name], "auc") for name in ("train", "test"))
    if np.isnan(seen.value - unseen.value):
        return [Check("Overtraining", "skipped", "The first fold lacks a class.")]
    figures = f"AUC {seen} on its training events and {unseen} on others."
    wide = seen.value - unseen.value > max(0.05, 3 * np.hypot(seen.error, unseen.error))
    problem = f"The network is overtrained: {figures} More events would improve the results."
    return verdict("Overtraining", [problem] * bool(wide), f"The first network has {figures}")


def _folds(folds: list[Metrics], key: str) -> list[Check]:
    name = "Agreement of the folds"
    figures = [each for fold in folds if (each := estimate(fold, key)).error > 0]
    if len(figures) < 2:
        return [Check(name, "skipped", "Fewer than two networks have a figure with an error.")]
    from scipy.special import chdtrc  # slow to import

    values, errors = np.array(figures).T
    # With their common error, since a fold that fluctuates toward 1 also gets a small one.
    chi_square = np.square(values - values.mean()).sum() / np.square(errors).mean()
    large = np.ptp(values) > 0.01 if key == "auc" else values.max() > 2 * values.min()
    text = f"{key.upper()} ranges from {min(figures)} to {max(figures)}"
    problem = (
        f"The folds disagree: their {text}. The errors cover the test events and not this "
        "spread between trainings, so the training is unstable or too short."
    )
    differ = large and chdtrc(len(values) - 1, chi_square) < SIGNIFICANT
    return verdict(name, [problem] * bool(differ), f"The folds' {text}.")


def _sculpting(name: str, measured: Metrics) -> Check:
    title, cuts = f"Sculpting of {name}", measured["cuts"]
    sculpted = [c for c in cuts if c["p_value"] < SIGNIFICANT and c["distance"] > SCULPTED]
    beyond = ""
    if (uncovered := measured.get("signal_uncovered", 0)) > 0.5:
        beyond = (
            f" {uncovered:.0%} of the signal lies where the background has no events in {name}, "
            "so the background efficiency in this report isn't that under the signal."
        )
    if sculpted:
        cut = sculpted[-1]
        low, high = np.nanmin(cut["efficiency"]), np.nanmax(cut["efficiency"])
        return Check(
            title,
            "failed",
            f"A cut on the score sculpts {name}: at {cut['cut']:.3g} the background's efficiency "
            f"ranges from {max(low, 0):.2%} to {high:.2%} along it.{beyond} If {name} is fitted "
            "or has sidebands, drop the inputs that reveal it, or set train.decorrelate.",
        )
    if not cuts:
        text = f"Too little background is left to measure it.{beyond}"
        return Check(title, "failed" if beyond else "skipped", text)
    text = f"No cut changes the background's shape in {name} by a significant {SCULPTED:.0%}."
    return Check(title, "passed", text + beyond.replace("isn't", "may not be"))
