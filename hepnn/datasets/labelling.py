"""Which class each sample belongs to. Reading and splitting need only this much of a task."""

import re
from functools import cached_property

from hepnn.workflow.schema import Workflow

_SIGNAL = re.compile(r"(?<![a-z])(signals?|sig)(?![a-z])", re.IGNORECASE)


_BACKGROUND = re.compile(r"backgrounds?|(?<![a-z])(bkgd?|bg|bck?g)(?![a-z])", re.IGNORECASE)


_NEGATED = re.compile(r"(?<![a-z])(non?|not|anti|fake)(?![a-z])", re.IGNORECASE)


def named_background(name: str) -> bool:
    return bool(_BACKGROUND.search(name))


def named_signal(name: str) -> bool:
    return bool(_SIGNAL.search(name)) and not (_NEGATED.search(name) or named_background(name))


class Labelling:
    """By default there are no classes, and the truth is the workflow's `targets`."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow

    @cached_property
    def labels(self) -> list[str]:
        """The classes, the signal first."""
        return []

    @cached_property
    def signals(self) -> list[str]:
        """The classes that a search is for; none if the workflow doesn't say."""
        return self.labels[:1]

    @property
    def untrained_labels(self) -> list[str]:
        """Classes that only the test samples have, such as the anomalies of an autoencoder."""
        return []

    def label(self, sample: str) -> str:
        return self.workflow.samples[sample].label or self.workflow.process_of(sample)

    @property
    def has_test_samples(self) -> bool:
        """Whether samples with `use: test` stand in for the training samples in all metrics.
        Those that only add a class don't: the other classes still need held-out events."""
        tested = any(sample.use == "test" for sample in self.workflow.samples.values())
        return tested and not self.untrained_labels
