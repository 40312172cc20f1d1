"""A classifier that takes the signal's hypothesis, such as its mass, as further inputs (Baldi
and others, arXiv:1601.07913). Each event gets a score for each hypothesis."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.core.inputs import Inputs
from hepnn.core.layout import FEATURES
from hepnn.core.names import point_name
from hepnn.evaluation.metrics import Metrics
from hepnn.tasks.classify import Classify, ClassOutputs, with_mean_auc
from hepnn.tasks.outputs import Outputs
from hepnn.tasks.results import OneVsRest, Results
from hepnn.tasks.search.curves import curve_metrics
from hepnn.workflow.schema import Workflow


@dataclass(frozen=True)
class PointOutputs(ClassOutputs):
    points: Sequence[Mapping[str, float]] = ()

    @property
    def names(self) -> list[str]:
        return [f"{name}_{point_name(point)}" for point in self.points for name in self.columns]

    def compute(self, score: Callable[[Inputs], Array], inputs: Inputs) -> dict[str, Array]:
        columns: list[Array] = []
        for point in self.points:
            if len(matrix := np.array(inputs.get(FEATURES, ()))):
                matrix[:, -len(point) :] = list(point.values())
            columns += list(score(inputs | {FEATURES: matrix}).T)
        return dict(zip(self.names, columns, strict=True))

    def of_own_inputs(self, outputs: Mapping[str, Array], inputs: Inputs) -> Mapping[str, Array]:
        """Each row's score at the point that it has among its inputs."""
        points = np.array([list(point.values()) for point in self.points], np.float32)
        own = np.asarray(inputs[FEATURES])[:, -points.shape[1] :]
        at_point = [(own == point).all(axis=1) for point in points]
        if not np.any(at_point, axis=0).all():
            return {}
        return {"score": np.select(at_point, [outputs[_score_name(p)] for p in self.points])}


class Parameterised(Classify):
    @classmethod
    def implied_by(cls, workflow: Workflow) -> bool:
        return bool(workflow.points)

    def validate(self) -> None:
        super().validate()
        if not (points := self.workflow.points):
            raise WorkflowError("no sample has 'parameters'", key=("task",))
        for name, sample in self.workflow.samples.items():
            wanted = points[0].keys() if self.label(name) == self.labels[0] else set()
            labelled = sample.use in ("train", "test") or sample.parameters
            if labelled and sample.parameters.keys() != wanted:
                message = f"each sample of '{self.labels[0]}' needs {', '.join(points[0])}"
                raise WorkflowError(f"{message}, and no other takes any", key=("samples", name))

    def validate_parameters(self, sample: str) -> None:
        workflow = self.workflow
        if workflow.classes or len(self.labels) != 2 or workflow.train.teacher:
            super().validate_parameters(sample)
        for name in workflow.samples[sample].parameters.keys() & set(workflow.inputs):
            key = ("samples", sample, "parameters")
            raise WorkflowError(f"'{name}' names an input and a parameter", key=key)

    @classmethod
    def outputs(
        cls, labels: list[str], targets: list[str], points: list[dict[str, float]], bagged: bool
    ) -> Outputs:
        return PointOutputs(["score"], bagged, points)

    def tallied(
        self, names: Outputs, outputs: Mapping[str, Array], values: Mapping[str, Array]
    ) -> dict[str, Array]:
        return {name: outputs[name] for name in map(_score_name, self.workflow.points)}

    def predicted_class(self, outputs: Mapping[str, Array]) -> Array | int:
        return 0

    def curves(self, results: Results) -> dict[str, OneVsRest]:
        """Each hypothesis against the background."""
        curves, samples = {}, self.workflow.samples.values()
        for point in self.workflow.points:
            entries = results.tallies.tested(output := _score_name(point))
            own = np.array([sample.parameters == point for sample in samples])[entries.sample]
            name = ", ".join(f"{key} = {value:g}" for key, value in point.items())
            curves[name] = OneVsRest.of(entries, own, entries.label > 0, output)
        return curves

    def tallied_metrics(self, results: Results) -> Metrics:
        return with_mean_auc(curve_metrics(results), results)


def _score_name(point: Mapping[str, float]) -> str:
    return f"score_{point_name(point)}"
