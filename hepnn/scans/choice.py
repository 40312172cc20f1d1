"""Which size suffices. Only validation losses count."""

import numpy as np

from hepnn.evaluation.metrics import Metrics
from hepnn.scans.points import Point, family_name
from hepnn.tasks.catalogue import TASKS

PRECISIONS = (0.01, 0.001)


def summarise(
    points: list[Point], results: list[list[Metrics]], tolerance: float | None
) -> Metrics:
    """`points`, and a choice for each set of them whose losses can be compared."""
    families: dict[str, list[Point]] = {}
    for point in points:
        families.setdefault(point.family, []).append(point)
    questions: dict[str, list[Metrics]] = {}
    summaries = []
    for point, trials in zip(points, results, strict=True):
        losses = [trial["loss"] for trial in trials]
        summary = {
            "name": point.name,
            "axes": point.axes,
            "family": family_name(families[point.family]),
            "task": point.setup.task.name,
            "mse": trials[0]["loss_name"] == "mse",
            "parameters": int(np.median([trial["parameters"] for trial in trials])),
            "loss": float(np.median(losses)),
            "lowest_loss": min(losses),
            "highest_loss": max(losses),
            "trials": trials,
        }
        summaries.append(summary)
        questions.setdefault(point.question, []).append(summary)
    return {"points": summaries, "choices": [_choose(own, tolerance) for own in questions.values()]}


def _smallest(points: list[Metrics], limit: float) -> Metrics | None:
    enough = [point for point in points if point["loss"] <= limit]
    return min(enough, key=lambda point: (point["parameters"], point["loss"]), default=None)


def _choose(points: list[Metrics], tolerance: float | None) -> Metrics:
    best = min(points, key=lambda point: point["loss"])
    if tolerance is None:
        tolerance = TASKS[best["task"]].tolerance
    limit = best["loss"] + tolerance * abs(best["loss"])
    choice = {
        "among": [point["name"] for point in points],
        "best": best["name"],
        "tolerance": tolerance,
        "limit": limit,
        "chosen": (_smallest(points, limit) or best)["name"],
    }
    if best["mse"]:  # the standardised MSE is the squared precision
        choice["precision"] = {
            family: {
                str(precision): found and found["name"]
                for precision in PRECISIONS
                for found in [_smallest([p for p in points if p["family"] == family], precision**2)]
            }
            for family in dict.fromkeys(point["family"] for point in points)
        }
    return choice
