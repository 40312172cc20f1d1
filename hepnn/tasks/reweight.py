"""`task: reweight`: a factor for each event that makes one sample look like another.

The odds of a classifier between equally weighted classes are the ratio of their densities.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hepnn.core.checks import SIGNIFICANT, Check, verdict
from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.core.inputs import Inputs
from hepnn.core.names import branch_name
from hepnn.core.tables import ReportTable
from hepnn.evaluation import auc, roc_curve
from hepnn.evaluation.agreement import chi_square_text, shape_chi_square, worst_first
from hepnn.evaluation.classification import auc_with_influence
from hepnn.evaluation.estimate import weighted_mean
from hepnn.evaluation.metrics import Metrics, estimate
from hepnn.tasks.base import Figures, Task
from hepnn.tasks.classify import classification
from hepnn.tasks.outputs import Outputs
from hepnn.tasks.results import Results
from hepnn.training.objective import Objective

TARGET, ORIGINAL = range(2)
MOST_DRAWN = 12
HIGHEST_SCORE = 1 - 2.0**-23  # so that the odds are finite in float32


def odds(score: Array) -> Array:
    below_one = np.minimum(score, np.float32(HIGHEST_SCORE))
    return np.asarray(below_one / (1 - below_one))


class Odds(Outputs):
    regression = False

    @property
    def names(self) -> list[str]:
        return [*self.columns, "reweight"]

    def compute(self, score: Callable[[Inputs], Array], inputs: Inputs) -> dict[str, Array]:
        outputs = super().compute(score, inputs)
        return outputs | {"reweight": odds(outputs["score"])}


class Reweight(Task):
    """Learns the factor that gives the class `original` the shape of the class `target`."""

    name, metric_name, tolerance = "reweight", "auc", 0.01

    @cached_property
    def labels(self) -> list[str]:
        return ["target", "original"]

    @property
    def summary(self) -> str:
        return "Reweighting of the original to the target"

    def validate(self) -> None:
        workflow = self.workflow
        trained = [self.label(name) for name, s in workflow.samples.items() if s.use == "train"]
        if set(workflow.classes or trained) != set(self.labels):
            raise WorkflowError(
                "reweighting trains on the classes 'original' and 'target'. Name the samples so, "
                "or give them those labels. Data as the target takes 'collisions: true' in place "
                "of 'use: data'",
                key=("classes" if workflow.classes else "samples",),
            )
        for key in ("targets", "signal", "train.reweight", "train.decorrelate"):
            self.refuse(key, f"reweighting takes no '{key}'")
        super().validate()

    def objective(self, targets: Sequence[str]) -> Objective:
        return replace(classification(2), gentle=True)

    @classmethod
    def outputs(
        cls, labels: list[str], targets: list[str], points: list[dict[str, float]], bagged: bool
    ) -> Outputs:
        return Odds(["score"], bagged)

    def merit(
        self, results: Results, rows: Array, scores: Array, weights: Array
    ) -> tuple[float, Array]:
        return auc_with_influence(results.table.label[rows], scores, weights)

    def metric(self, results: Results, rows: Array, scores: Array) -> Metrics:
        if not results.measurable(rows):
            return {}
        table, events = results.table, results.dataset.events_of(rows)
        is_target = table.label[rows] == TARGET
        return auc(is_target, scores[:, 0], table.weight[rows], events=events).named("auc")

    def tallied_metrics(self, results: Results) -> Metrics:
        tested = results.tallies.tested("score")
        area = roc_curve(tested.label == TARGET, tested.value, *tested.weighting).auc
        own = tested.take(tested.label == ORIGINAL)
        factor = odds(own.value).astype(np.float64)
        mean = weighted_mean(factor, *own.weighting)
        kept = mean.value**2 * own.variance.sum() / (own.variance @ factor**2)
        return area.named("auc") | mean.named("mean_factor") | {"effective_share": kept}

    def _histograms(self, results: Results) -> dict[str, tuple[Array, Array]]:
        """For each variable: its edges, and [target, original or reweighted, Σw or Σw², bin]."""
        from hepnn.plots.look import edges_for, histogram

        if "closure" in results.derived:
            return dict(results.derived["closure"])
        table, test, weight = results.table, results.splits.test, results.splits.test_weight
        target, original = (test[table.label[test] == k] for k in (TARGET, ORIGINAL))
        score = results.scores[:, 0]
        sides = [(target, weight), (original, weight), (original, weight * odds(score))]
        watched = zip(
            self.workflow.spectators, np.transpose(table.values.get("spectators", ())), strict=True
        )
        found = results.derived["closure"] = {}
        for name, x in ({"score": score} | results.channels | dict(watched)).items():
            edges = edges_for(x[test], 25)
            filled = [
                histogram(x[rows], edges, own[rows], events=results.dataset.events_of(rows))
                for rows, own in sides
            ]
            found[name] = edges, np.array([[each.values(), each.variances()] for each in filled])
        return found

    def add_metrics(self, results: Results, metrics: Metrics) -> None:
        closure = {
            name: {
                stage: shape_chi_square(target[0], target[1], values, np.diag(variances))
                for stage, (values, variances) in zip(("before", "after"), others, strict=True)
            }
            for name, (_, (target, *others)) in self._histograms(results).items()
        }
        metrics["closure"] = dict(sorted(closure.items(), key=lambda x: worst_first(x[1]["after"])))

    def checks(self, results: Results, metrics: Metrics) -> Iterator[Check]:
        if not (closure := metrics.get("closure")):
            return
        problems = [
            f"The reweighted {name} differs from the target: {chi_square_text(own['after'])}."
            for name, own in closure.items()
            if own["after"]["p_value"] * len(closure) < 10 * SIGNIFICANT
        ]
        yield from verdict("Closure", problems[:3], f"All {len(closure)} reweighted shapes agree.")
        mean, share = estimate(metrics["test"], "mean_factor"), metrics["test"]["effective_share"]
        text = f"The mean factor is {mean}, and {share:.0%} of the statistical power is left."
        cause = "The original has few events, or none, where some of the target lies."
        poor = abs(mean.value - 1) > 0.05 + 3 * mean.error or share < 0.05
        yield from verdict("Overlap", [f"{text} {cause}"] * bool(poor), text)

    def result_figures(self, results: Results, metrics: Metrics) -> Figures:
        from hepnn.plots import Stack, data_against_stack

        histograms = self._histograms(results)
        differing = sorted(
            metrics["closure"], key=lambda n: worst_first(metrics["closure"][n]["before"])
        )
        drawn = [*list(metrics["closure"])[:3], *differing]
        for number, name in enumerate(list(dict.fromkeys(drawn))[:MOST_DRAWN]):
            edges, (target, *others) = histograms[name]
            scales = [target[0].sum() / (own[0].sum() or 1) for own in others]
            before, after = (scale * own[0] for scale, own in zip(scales, others, strict=True))
            stack = Stack(
                edges,
                {"Reweighted": after},
                scales[1] * np.sqrt(others[1][1]),
                {"Original": before},
            )
            stack.data, stack.variance, stack.points = target[0], target[1], "Target"
            figure = data_against_stack(
                stack, name, chi_square_text(metrics["closure"][name]["after"])
            )
            caption = f"{name} on test events, scaled to the target."
            yield f"closure{number}_{branch_name(name)[:40]}", caption, figure

    @classmethod
    def headline(cls, metrics: Metrics) -> list[tuple[str, str]]:
        test = metrics["test"]
        return [
            ("AUC before reweighting", str(estimate(test, "auc"))),
            ("Mean factor", str(estimate(test, "mean_factor"))),
            ("Statistical power left", f"{test['effective_share']:.0%}"),
        ]

    @classmethod
    def tables(cls, metrics: Metrics) -> list[ReportTable]:
        rows = [
            [name, *map(chi_square_text, own.values())] for name, own in metrics["closure"].items()
        ]
        note = "The shapes of the original and the target, on test events. The worst come first."
        return [ReportTable("Closure", ["Variable", "Before", "After"], rows[:30], note)]
