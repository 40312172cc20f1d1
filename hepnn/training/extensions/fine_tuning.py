"""Fine-tuning: each network starts from a finished run's network of the same fold."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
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
from hepnn.datasets.splitting import Splits
from hepnn.evaluation.metrics import Metrics, as_json, estimate, metric_label
from hepnn.models.base import Network, Recipe
from hepnn.models.catalogue import MODELS
from hepnn.models.scorer import Ensemble, Scorer, apply
from hepnn.training.extensions.base import HeldOut
from hepnn.training.extensions.earlier_run import BuildsOnRun, EarlierRun
from hepnn.training.learner import Learner

RATE = 0.3  # of the usual learning rate and weight decay, so that what was learned survives
TRIED_ROWS = 1000
WORSE = 1.3  # an output layer with this many times the loss of an untrained one is dropped


class FineTuning(BuildsOnRun):
    """The architecture and the inputs' scaling are the earlier run's. The output layer is too, if
    it suits the new truth."""

    name, role = "fine_tuning", "the starting run"

    def __init__(
        self, key: str, task: Labelling, settings: str, load: Callable[[str], EarlierRun]
    ) -> None:
        super().__init__(key, task, settings, load)
        if task.workflow.train.pretrain:
            raise WorkflowError("'pretrain' would replace the weights that it starts from")
        self.open(load(settings))
        share, theirs = task.workflow.split.test, self.earlier.description.folds.test
        if share is not None and share < 1 and abs(share - theirs) > 0.01:
            message = f"this run takes the starting run's hold-out, {theirs:.3g}; drop its own"
            raise WorkflowError(message, key=("split", "test"))

    def prepare(self, preflight: Preflight, targets: Sequence[str]) -> None:
        super().prepare(preflight, targets)
        theirs = preflight.layout = self.earlier.description.layout
        if any(sample.plan.assignment != theirs.assignment for sample in preflight.samples):
            raise WorkflowError("this run and the starting run need the same parents to assign")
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

    def _same_outputs(self, scorer: Scorer) -> bool:
        """In their number and their kind."""
        first = self.earlier.networks[0].scorers[0]
        kind = attrgetter("regression", "outputs", "angles")
        return kind(first) == kind(scorer)

    def initialise(self, learner: Learner) -> None:
        config, events, scorer = learner.config, learner.events, learner.scorer
        start = self.earlier.networks[events.fold].scorers[events.member]
        state = start.state_dict()
        # What has an entry for each output shows by its shape in a network with one more.
        objective = replace(config.objective, outputs=config.objective.outputs + 1)
        own, wider = (
            c.build(0).state_dict() for c in (config, replace(config, objective=objective))
        )
        shared = [name for name, x in own.items() if x.shape == wider[name].shape]
        scorer.load_state_dict({name: state[name] for name in shared}, strict=False)
        if not self._same_outputs(scorer) or config.layout.assignment:
            return
        # The same number of outputs may mean other things: swapped classes, or another unit.
        table = events.table.take(learner.random.choice(events.rows, TRIED_ROWS))
        rows, targets = np.arange(TRIED_ROWS), learner.targets(table)

        def loss(network: Scorer) -> float:
            outputs = learner.loss.as_outputs(
                apply(Ensemble([copy.deepcopy(network)]), table.inputs, rows)
            )
            return (
                learner.loss(outputs.to(learner.device)[None], targets["truth"], targets["weight"])
                .mean()
                .item()
            )

        if loss(start) < WORSE * loss(scorer):
            scorer.load_state_dict(state)
            learner.loss.adopt_scaling(scorer)

    def metrics(self, held_out: HeldOut) -> Metrics:
        first, metrics = held_out.networks[0].scorers[0], {}
        if self._same_outputs(first):
            metrics["before"] = held_out.test_metric(self.earlier.networks)
        return metrics | {"after": held_out.test_metric(held_out.networks)}

    def check_events(self, dataset: Dataset, splits: Splits) -> list[Check]:
        """The scaling stays as it was, so inputs in another unit are refused."""
        trained = take_rows(dataset.table.inputs, np.flatnonzero(dataset.used_for("train")))
        with at("train", "start_from"):
            problems = RangeCheck(self.earlier.description.ranges)(dataset.layout, trained)
        texts = [f"Against the starting run: {text}" for text in list(problems.values())[:3]]
        checks = verdict("Starting run", texts, "The inputs lie within those of the starting run.")
        return checks + super().check_events(dataset, splits)

    @classmethod
    def tables(cls, own: Metrics, metric: str) -> list[ReportTable]:
        names = {"before": "The starting run's", "after": "Fine-tuned"}
        rows = [
            [name, str(estimate(own[key], metric))] for key, name in names.items() if key in own
        ]
        note = "On this run's test events."
        note += "" if "before" in own else " The starting run has other outputs."
        return [
            ReportTable("Fine-tuning", ["Networks", f"Test {metric_label(metric)}"], rows, note)
        ]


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
