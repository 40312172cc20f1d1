"""The processes of a fit or a stack: their names, and which are signal, background or left out."""

from collections.abc import Iterable
from typing import NamedTuple

from hepnn.core.errors import WorkflowError, suggestion
from hepnn.core.names import branch_name, branch_names, point_name
from hepnn.inference.predictor import Predictor
from hepnn.tasks.base import Task
from hepnn.workflow.systematics import Templates
from hepnn.writers.templates import DATA


class Part(NamedTuple):
    """A sample or, with `classes`, one class of it."""

    sample: str
    kind: str
    """Its class."""
    process: str


class Processes:
    """The parts become known as their events are read."""

    def __init__(self, task: Task) -> None:
        self.task, self.workflow = task, (workflow := task.workflow)
        self.settings = workflow.templates or Templates.model_validate({})
        self.signal_samples = workflow.fitted_signals
        named = [task.label(sample) for sample in self.signal_samples]
        # In a run of format 1 the signal was the first class.
        classes = task.signals or task.labels[: workflow.format1]
        self.signal_classes = classes or [name for name in task.labels if name in named]
        self.varied_samples = {n: set(workflow.varied_samples(n)) for n in workflow.variations}
        self._parts: dict[str, dict[int, Part]] = {name: {} for name in workflow.samples}
        kinds = ["", *(task.labels if workflow.classes else ())]
        self._names = branch_names(self._spelled(s, k) for s in workflow.samples for k in kinds)

    def name(self, spelled: str) -> str:
        """As histograms have it. W+ and W- stay apart."""
        return self._names.get(spelled, branch_name(spelled))

    def require_signal(self) -> None:
        workflow = self.workflow
        if not self.signal_classes and not self.signal_samples:
            raise _unknown_signal(self.task)
        if workflow.points and not self.signal_samples:
            hypotheses = [name for name, sample in workflow.samples.items() if sample.parameters]
            raise WorkflowError(
                f"a fit tests one hypothesis of a parameterised run. Name its samples, among "
                f"{', '.join(hypotheses)}, as with --set templates.signal={hypotheses[0]}",
                key=("templates", "signal"),
            )

    def score(self, predictor: Predictor) -> str:
        """The signal's. There is one for each of many classes, and for each hypothesis."""
        labels, samples = predictor.description.labels, self.workflow.samples
        many = len(labels) > 2 and self.signal_classes
        usual = predictor.names[labels.index(self.signal_classes[0]) if many else 0]
        scores = (f"score_{point_name(samples[n].parameters)}" for n in self.signal_samples)
        usual = predictor.named.main if predictor.named.assignment else usual
        return next((name for name in scores if name in predictor.names), usual)

    def part(self, sample: str, label: int) -> Part:
        workflow = self.workflow
        split = bool(workflow.classes) and label >= 0
        kind = self.task.labels[label] if split else self.task.label(sample)
        process = self.name(self._spelled(sample, kind if split else ""))
        process = DATA if workflow.samples[sample].use == "data" else process
        return self._parts[sample].setdefault(label, Part(sample, kind, process))

    def _spelled(self, sample: str, kind: str) -> str:
        return f"{self.workflow.process_of(sample)} {kind}".strip()

    def title(self, parts: list[Part]) -> str:
        """A process's name as the workflow has it."""
        sample, kind, process = parts[0]
        whole = process == self.name(self._spelled(sample, ""))
        return self._spelled(sample, "" if whole else kind)

    def parts_of(self, sample: str) -> list[Part]:
        return list(self._parts[sample].values())

    def parts(self, data: bool) -> list[Part]:
        """Of collisions with `use: data`, or of everything else."""
        samples = (n for n, each in self.workflow.samples.items() if (each.use == "data") == data)
        return [part for name in samples for part in self.parts_of(name)]

    def replaced(self) -> set[str]:
        """The training samples for whose class there are test samples."""
        samples, parts = self.workflow.samples, self.parts(data=False)
        tested = {part.kind for part in parts if samples[part.sample].use == "test"}
        return {p.sample for p in parts if samples[p.sample].use == "train" and p.kind in tested}

    def left_out(self) -> dict[str, str]:
        """The samples that the fit's model lacks, and why."""
        reasons = dict.fromkeys(sorted(self.replaced()), "the test samples stand for its class")
        backgrounds = set(self.task.labels) - set(self.signal_classes)
        for sample, kind, _ in self.parts(data=False):
            own = self.workflow.samples[sample]
            unfitted = own.parameters or (own.use == "predict" and kind not in backgrounds)
            if unfitted and sample not in self.signal_samples:
                reasons.setdefault(sample, "it is neither a background nor under templates.signal")
        return reasons

    def grouped(self, parts: Iterable[Part]) -> dict[str, list[Part]]:
        groups: dict[str, list[Part]] = {}
        for part in parts:
            groups.setdefault(part.process, []).append(part)
        return groups

    def modelled(self) -> dict[str, list[Part]]:
        """The processes of the fit's model."""
        left_out = self.left_out()
        groups = self.grouped(p for p in self.parts(data=False) if p.sample not in left_out)
        for name, parts in groups.items():
            if name == DATA or len({self.title([part]) for part in parts}) > 1:
                raise name_clash(name)
            roles = {
                (part.kind in self.signal_classes, part.sample in self.signal_samples)
                for part in parts
            }
            if len(roles) > 1:
                raise WorkflowError(f"only some samples of the process '{name}' are signal")
        return groups

    def signals(self) -> set[str]:
        """What the signal strength scales."""
        modelled = self.modelled()
        signals = {p for p, parts in modelled.items() if parts[0].kind in self.signal_classes}
        if self.signal_samples:
            of_class, signals = signals, set()
            for sample in self.signal_samples:
                own = {p for p, parts in modelled.items() if set(parts) & {*self.parts_of(sample)}}
                if len(own) > 1 and not own & of_class:  # its classes can't all be signal
                    message = f"'{sample}' holds several classes; name the signal among them"
                    raise WorkflowError(message, key=("signal",))
                signals |= own & of_class or own
        if not signals:
            raise WorkflowError(
                "the signal has no selected events, or its samples are left out. Say which samples "
                "the signal strength scales",
                key=("templates", "signal"),
            )
        return signals

    def floating(self) -> list[str]:
        """The backgrounds whose normalisation is free."""
        backgrounds = sorted(self.modelled().keys() - self.signals())
        for name in self.settings.floating:
            if self.name(name) not in backgrounds:
                message = f"'{name}' is no background process with selected events. "
                message += suggestion(name, backgrounds)
                raise WorkflowError(message, key=("templates", "floating"))
        return list(dict.fromkeys(map(self.name, self.settings.floating)))


def name_clash(name: str) -> WorkflowError:
    return WorkflowError(f"two histograms would both be called '{name}'; rename a sample")


def _unknown_signal(task: Task) -> WorkflowError:
    samples = "--set templates.signal=SAMPLE"
    if not task.labels:
        message = f"say which samples the signal strength scales, with {samples}"
        return WorkflowError(message, key=("templates", "signal"))
    return WorkflowError(
        f"the names don't say which of {', '.join(task.labels)} is the signal. Name the class "
        f"with --set signal=CLASS, or the samples with {samples}",
        key=("signal",),
    )
