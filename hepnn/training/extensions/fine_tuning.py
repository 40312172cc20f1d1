"""Fine-tuning: each network starts from a finished run's network of the same fold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.errors import WorkflowError, at
from hepnn.core.inputs import take_rows
from hepnn.core.layout import Layout
from hepnn.core.tables import ReportTable
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.labelling import Labelling
from hepnn.datasets.preflight import Preflight
from hepnn.datasets.ranges import RangeCheck
from hepnn.evaluation.metrics import Metrics, as_json, estimate
from hepnn.models.base import Network, Recipe
from hepnn.models.catalogue import MODELS
from hepnn.training.extensions.base import HeldOut
from hepnn.training.extensions.earlier_run import BuildsOnRun, EarlierRun
from hepnn.training.learner import Learner

RATE = 0.3  # of the usual learning rate and weight decay, so that what was learned survives


class FineTuning(BuildsOnRun):
    """The architecture and the inputs' scaling are the earlier run's. The output layer is too, if
    the outputs mean the same."""

    name, role = "fine_tuning", "the starting run"

    def __init__(
        self, key: str, task: Labelling, settings: str, load: Callable[[str], EarlierRun]
    ) -> None:
        super().__init__(key, task, settings, load)
        if task.workflow.train.pretrain:
            raise WorkflowError("'pretrain' would replace the weights that it starts from")
        self.open(load(settings))

    def prepare(self, preflight: Preflight, targets: Sequence[str]) -> None:
        super().prepare(preflight, targets)
        theirs = preflight.layout = self.earlier.description.layout
        for rows in (rows for sample in preflight.samples for rows in sample.first if rows.events):
            if _shape(rows.layout) != _shape(theirs):
                raise WorkflowError(
                    "the inputs have to be the starting run's, in its order: "
                    f"{', '.join(_shape(theirs))}. These are {', '.join(_shape(rows.layout))}",
                    key=("inputs",),
                )

    def model(self, given: dict[str, Any]) -> dict[str, Any]:
        theirs = self.earlier.description.model
        for key, value in as_json(given).items():
            if (value.lower() if key == "type" and value not in MODELS else value) != theirs.get(
                key
            ):
                has = f"{key}: {theirs[key]}" if key in theirs else f"no '{key}'"
                message = f"the network is the starting run's, which has {has}. Drop this key"
                raise WorkflowError(message, key=("model", key))
        return dict(theirs)

    def recipe(self, network: Network, usual: Recipe, rows: int) -> Recipe:
        rate, decay = RATE * usual.learning_rate, RATE * usual.weight_decay
        return replace(usual, learning_rate=rate, weight_decay=decay, recycling=False)

    def _same_outputs(self, regression: bool, targets: Sequence[str]) -> bool:
        """Classes may have new names, as a new signal has, but none may have changed its place."""
        described, labels = self.earlier.description, self.task.labels
        if regression != self.earlier.networks[0].scorers[0].regression:
            return False
        if regression:
            return not targets or list(targets) == described.targets
        moved = any(
            label in labels and labels[k] != label
            for k, label in enumerate(described.labels[: len(labels)])
        )
        return len(labels) == len(described.labels) and not moved

    def initialise(self, learner: Learner) -> None:
        config, events = learner.config, learner.events
        state = self.earlier.networks[events.fold].scorers[events.member].state_dict()
        same = self._same_outputs(config.objective.regression, events.target_names)
        if not same:  # keep the fresh values of whatever has an entry for each output
            fresh = learner.scorer.state_dict()
            objective = replace(config.objective, outputs=config.objective.outputs + 1)
            wider = replace(config, objective=objective).build(0).state_dict()
            state = {
                name: state[name]
                if name in state and wider[name].shape == x.shape == state[name].shape
                else x
                for name, x in fresh.items()
            }
        learner.scorer.load_state_dict(state)
        if same:
            learner.loss.adopt_scaling(learner.scorer)

    def metrics(self, held_out: HeldOut) -> Metrics:
        test, regression = held_out.splits.test, held_out.networks[0].scorers[0].regression
        metrics: Metrics = {"after": held_out.metric(test, held_out.scores[test])}
        if self._same_outputs(regression, held_out.dataset.target_names):
            metrics["before"] = held_out.metric(test, held_out.scores_of(self.earlier.networks))
        return metrics

    def check_events(self, dataset: Dataset) -> list[Check]:
        """The scaling stays as it was, so inputs in another unit are refused."""
        trained = take_rows(dataset.table.inputs, np.flatnonzero(dataset.used_for("train")))
        with at("train", "start_from"):
            problems = RangeCheck(self.earlier.description.ranges)(dataset.layout, trained)
        texts = [f"Against the starting run: {text}" for text in list(problems.values())[:3]]
        checks = verdict("Starting run", texts, "The inputs lie within those of the starting run.")
        files, known = (
            set(map(str, dataset.preflight.sources)),
            self.earlier.description.trained_files,
        )
        if not dataset.identity.names_events and not files <= known:
            text = (
                "The events have no id, and aren't from the starting run's files. If they are its "
                "events with other values or in another order, its networks have seen test events."
            )
            checks.append(Check("Starting run", "skipped", text))
        return checks

    @classmethod
    def tables(cls, own: Metrics, metric: str) -> list[ReportTable]:
        names = {"before": "The starting run's", "after": "Fine-tuned"}
        rows = [
            [name, str(estimate(own[key], metric))] for key, name in names.items() if key in own
        ]
        note = "On this run's test events."
        note += "" if "before" in own else " The outputs are new, so their layer started afresh."
        return [ReportTable("Fine-tuning", ["Networks", f"Test {metric.upper()}"], rows, note)]


def _shape(layout: Layout) -> list[str]:
    """The inputs in words, without the lengths of lists."""
    groups = (
        f"{g.name} ({'list, ' * g.is_list}{g.momentum}: {' '.join(g.channels)})"
        for g in layout.groups
    )
    return [
        *layout.numbers,
        *groups,
        *(f"{i.name} ({i.height} × {i.width})" for i in layout.images),
    ]
