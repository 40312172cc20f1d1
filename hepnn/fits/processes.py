"""The processes of a fit: their names, and which are signal, background or left out."""

from collections import Counter

from hepnn.core.errors import WorkflowError
from hepnn.core.names import branch_name
from hepnn.tasks.base import Task
from hepnn.workflow.systematics import Templates
from hepnn.writers.templates import DATA, NOMINAL, histogram_name


class Processes:
    """A process is a sample or, with `classes`, one class of it."""

    def __init__(self, task: Task, settings: Templates, signal_classes: list[str]) -> None:
        self.workflow = workflow = task.workflow
        self.task, self.settings = task, settings
        if not signal_classes and not settings.signal:
            raise _unknown_signal(task)
        if workflow.points and not settings.signal:
            hypotheses = [name for name, sample in workflow.samples.items() if sample.parameters]
            raise WorkflowError(
                f"a fit tests one hypothesis of a parameterised run. Name its samples, among "
                f"{', '.join(hypotheses)}, as with --set templates.signal={hypotheses[0]}",
                key=("templates", "signal"),
            )
        named = [self.task.label(sample) for sample in settings.signal]
        self.signal_classes = signal_classes or [name for name in self.task.labels if name in named]
        self.origin: dict[str, tuple[str, str]] = {}
        """Each process's sample and class."""

    def name(self, sample: str, label: int) -> str:
        workflow = self.workflow
        if workflow.samples[sample].use == "data":
            return DATA
        split = bool(workflow.classes) and label >= 0
        kind = self.task.labels[label] if split else self.task.label(sample)
        process = branch_name(f"{sample} {kind}" if split else sample)
        if self.origin.setdefault(process, (sample, kind)) != (sample, kind) or process == DATA:
            raise WorkflowError(f"two histograms would both be called '{process}'; rename a sample")
        return process

    def left_out(self) -> dict[str, str]:
        """The samples that the fit's model lacks, and why."""
        workflow, reasons = self.workflow, {}
        backgrounds = set(self.task.labels) - set(self.signal_classes)
        tested = {
            kind for sample, kind in self.origin.values() if workflow.samples[sample].use == "test"
        }
        for sample, kind in self.origin.values():
            own = workflow.samples[sample]
            if own.use == "train" and kind in tested:
                reasons[sample] = "the test samples stand for its class"
            elif sample in self.settings.signal:
                continue
            elif own.parameters or (own.use == "predict" and kind not in backgrounds):
                reasons[sample] = "it is neither a background nor under templates.signal"
        return reasons

    def modelled(self) -> dict[str, list[str]]:
        """The processes of the fit's model, each with its variations."""
        left_out, variations = self.left_out(), self.workflow.variations
        found = {
            process: [name for name, each in variations.items() if each.applies_to(sample)]
            for process, (sample, _) in self.origin.items()
            if sample not in left_out
        }
        names = Counter(histogram_name(p, v) for p, own in found.items() for v in (NOMINAL, *own))
        for name in (name for name, count in names.items() if count > 1):
            raise WorkflowError(f"two histograms would both be called '{name}'; rename a sample")
        return found

    def signals(self) -> set[str]:
        """What the signal strength scales."""
        modelled = self.modelled()
        signals = {p for p in modelled if self.origin[p][1] in self.signal_classes}
        if self.settings.signal:
            of_class, signals = signals, set()
            for sample in self.settings.signal:
                own = {process for process in modelled if self.origin[process][0] == sample}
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
