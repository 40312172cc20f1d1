"""An event's weight is 1000 · σ · L · w · SF / Σw. This finds σ and Σw."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from hepnn.core.chunk import Chunk
from hepnn.core.errors import InputError, WorkflowError
from hepnn.expressions.parsing import quoted
from hepnn.readers.base import Reader
from hepnn.workflow.samples import Sample
from hepnn.workflow.schema import Workflow

FB_PER_PB = 1000


@dataclass
class Normalisation:
    origin: str = ""
    """Where Σw comes from; empty for a sample that isn't scaled to a cross section."""
    cross_section: float | None = None
    sum_of_weights: float | None = None
    generated: list[tuple[float, int]] = field(default_factory=list)
    """The cross section and the number of events of each of a generator's files."""

    def factor(self, luminosity: float | None, generator_sum: float) -> float:
        """What multiplies w · SF. `generator_sum` is Σw over the entries that were read."""
        if not self.origin:
            return 1.0
        if self.cross_section is None:
            events = sum(count for _, count in self.generated)
            self.cross_section = sum(xs * count for xs, count in self.generated) / max(events, 1)
        if self.sum_of_weights is None:
            self.sum_of_weights = generator_sum
        if not 0 < self.sum_of_weights < math.inf:
            raise InputError(f"Σw from {self.origin} is {self.sum_of_weights:g}, not positive")
        return FB_PER_PB * self.cross_section * (luminosity or 0) / self.sum_of_weights


def plan_normalisation(
    total: Normalisation, workflow: Workflow, sample: Sample, reader: Reader, chunk: Chunk
) -> str | None:
    """Add one file's bookkeeping to `total`; return the expression of its generator weight."""
    if sample.use == "data":
        return None
    weight = sample.weight or (reader.weight and quoted(reader.weight))
    wanted = sample.sum_of_weights
    if sample.cross_section is None and not (reader.weight and workflow.luminosity):
        if wanted is not None:
            raise WorkflowError("'sum_of_weights' has no effect without 'cross_section'")
        return weight
    total.cross_section = sample.cross_section
    from_generator = reader.weight is not None or reader.source.generator is not None
    if isinstance(wanted, float):
        total.origin, total.sum_of_weights = "the workflow", wanted
    elif str(wanted).lower() == "events" or (wanted is None and from_generator):
        total.origin = "the sum over all entries"
    elif found := reader.bookkeeping(wanted):
        total.origin, total.sum_of_weights = found[1], found[0] + (total.sum_of_weights or 0)
        if weight is None and "genEventSumw" in total.origin and "genWeight" in chunk.names:
            return "genWeight"
    elif wanted is not None and len(chunk):
        raise InputError(f"the file has no '{wanted}'; write Tree/branch or histogram[bin]")
    elif len(chunk):
        raise InputError(
            "the file has no Runs/genEventSumw, and a skim can't be told from a full sample. Set "
            "'sum_of_weights' to a number, Tree/branch, histogram[bin], or 'events' if nothing "
            "was cut before"
        )
    return weight


def check_classes(workflow: Workflow, samples: Mapping[str, Normalisation]) -> None:
    """Refuse a class whose samples are only partly scaled to cross sections."""
    groups: dict[tuple[str, str], dict[bool, str]] = {}
    for name, normalisation in samples.items():
        use = workflow.samples[name].use
        label = "" if workflow.classes or workflow.targets else workflow.label(name)
        kinds = groups.setdefault((use, label), {})
        kinds[bool(normalisation.origin or normalisation.cross_section)] = name
        if use in ("train", "test") and len(kinds) == 2:
            raise WorkflowError(
                f"'{kinds[True]}' has a cross section and '{kinds[False]}', in the same class, has "
                "none, so their mixture would be arbitrary. Give 'cross_section' for both",
                key=("samples", kinds[False]),
            )
