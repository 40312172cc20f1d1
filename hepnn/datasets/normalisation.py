"""An event's weight is 1000 · σ · L · w · SF / Σw. This finds σ and Σw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array
from hepnn.core.errors import InputError, WorkflowError
from hepnn.datasets.bookkeeping import Job, read_jobs, refuse_repeated_jobs
from hepnn.datasets.generator_weights import (
    StoredWeight,
    are_ones,
    choose_weight,
    ignored_weights,
    magnitude,
    refuse_summing_totals,
    same_scale,
    stored_weight,
)
from hepnn.datasets.labelling import Labelling
from hepnn.evaluation.estimate import Estimate
from hepnn.readers.base import Reader, Source
from hepnn.readers.formats import open_reader
from hepnn.readers.weights import agree
from hepnn.workflow.samples import Sample
from hepnn.workflow.schema import Workflow

FB_PER_PB = 1000
ALL_ENTRIES = "the sum over all entries"
_STATED = "the workflow"

ROUNDING = 1.05
_NEGATIVE_WEIGHTS_CUT = 1.5  # a skim that cut all negative weights, if a quarter were negative


@dataclass
class Normalisation:
    origin: str = ""
    """Where Σw comes from; empty for a sample that isn't scaled to a cross section."""
    cross_section: float | None = None
    sum_of_weights: float | None = None
    generator_weight: bool = False
    """Whether w · SF is on the generator's own scale, so that only a cross section makes yields."""
    generator_output: bool = False
    """Whether the events come straight from a generator, uncut and with its cross section."""
    typical_weight: Estimate = field(default=Estimate(1))
    """The mean |w| of the generator's weight, in the first events."""
    headroom: float = ROUNDING
    """How many times Σw the entries' weights can add up to."""
    ignored: tuple[str, ...] = ()
    """Branches that look like a weight, and that the workflow says nothing of."""
    varied: bool = False
    """Whether this is the normalisation of a variation's own files."""

    def factor(self, luminosity: float | None, generator_sum: float) -> float:
        """What multiplies w · SF. `generator_sum` is Σw over the entries that were read.

        Without a luminosity the weights add up to the cross section in pb.
        """
        if not self.origin:
            return 1.0
        if self.sum_of_weights is None:
            self.sum_of_weights = generator_sum
        if not 0 < self.sum_of_weights < math.inf:
            raise InputError(f"Σw from {self.origin} is {self.sum_of_weights:g}, not positive")
        self.refuse_excess(generator_sum)
        assert self.cross_section is not None
        events_per_pb = FB_PER_PB * luminosity if luminosity else 1
        return events_per_pb * self.cross_section / self.sum_of_weights

    def refuse_excess(self, generator_sum: float) -> None:
        if 0 < self.headroom * (self.sum_of_weights or 0) < generator_sum:
            raise InputError(
                f"the entries' weights add up to at least {generator_sum:.6g}, but Σw before any "
                f"cut is {self.sum_of_weights:.6g}, from {self.origin}. 'sum_of_weights' has to be "
                "the sum of 'weight', over all of the sample's files"
            )


class NormalisationPlanner:
    """Works out one sample's `Normalisation` from its files' bookkeeping and first events."""

    def __init__(self, workflow: Workflow, sample: Sample) -> None:
        self.workflow, self.sample, self.result = workflow, sample, Normalisation()
        self.luminosity = sample.luminosity or workflow.luminosity
        self.counted: set[str] = set()
        self.jobs: list[Job] = []
        self.entries = 0
        self.stored: StoredWeight | None = None
        # w, w · SF and the file's own generator weight, in the first events of the fullest file
        self.weights, self.corrected = np.zeros(0), np.zeros(0)
        self.own: StoredWeight | None = None

    def add_file(self, reader: Reader, chunk: Chunk) -> str | None:
        """Add one file's bookkeeping; return the expression of its generator weight."""
        if self.sample.use == "data":
            return self.sample.weight
        self.entries += reader.entries or 0
        self.result.generator_output = reader.weight is not None
        self.stored = stored_weight(reader, chunk)
        ignored = ignored_weights(self.sample, self.workflow.inputs, chunk, self.stored)
        self.result.ignored = tuple(dict.fromkeys([*self.result.ignored, *ignored]))
        if self.sample.cross_section or (reader.weight and self.luminosity):
            self._add_sum_of_weights(reader, chunk)
        elif self.sample.sum_of_weights is not None:
            raise WorkflowError("'sum_of_weights' has no effect without 'cross_section'")
        return choose_weight(self.sample, self.workflow.inputs, reader, chunk, self.stored)

    def add_weights(self, weights: Array, corrected: Array) -> None:
        """Add w and w · SF of the first events of the file that was added last."""
        if len(weights) > len(self.weights):
            self.weights, self.corrected, self.own = weights, corrected, self.stored

    def _add_sum_of_weights(self, reader: Reader, chunk: Chunk) -> None:
        total, wanted = self.result, self.sample.sum_of_weights
        total.cross_section = self.sample.cross_section
        from_generator = reader.weight is not None or reader.source.generator is not None
        if isinstance(wanted, float):
            total.origin, total.sum_of_weights = _STATED, wanted
        elif str(wanted).lower() == "events" or (wanted is None and from_generator):
            total.origin = ALL_ENTRIES
        elif reader.source.path in self.counted:  # another tree of the same file
            return
        elif found := reader.bookkeeping(wanted):
            if branch := _event_branch(reader, found[1]):
                refuse_summing_totals(self.sample, chunk, self.stored, branch)
            total.origin, total.sum_of_weights = found[1], found[0] + (total.sum_of_weights or 0)
            self.counted.add(reader.source.path)
            if _sums(total.origin, "genEventSumw"):
                self.jobs += read_jobs(reader.source)
        elif wanted is not None and len(chunk):
            raise InputError(f"the file has no '{wanted}'; write Tree/branch or histogram[bin]")
        elif len(chunk):
            raise InputError(
                "the file has no Runs/genEventSumw, and a skim can't be told from a full sample. "
                "Set 'sum_of_weights' to a number, Tree/branch, histogram[bin], or 'events' if "
                "nothing was cut before"
            )

    def finish(self) -> Normalisation:
        total, own, weights = self.result, self.own, self.weights
        if self.sample.use == "data" or not len(weights):
            return total
        if own and (self.sample.weight is None or own.is_in(self.sample.weight)):
            total.generator_weight = same_scale(own.values, self.corrected)
            sizes = np.abs(np.nan_to_num(own.values))
            total.typical_weight = Estimate(sizes.mean(), sizes.std() / math.sqrt(len(sizes)))
            if not (total.generator_weight or total.origin or total.generator_output):
                self._refuse_normalisation_by_hand(own)
        elif total.generator_output and own is None:  # none of its weights is the nominal one
            total.generator_weight = "weights" in (self.sample.weight or "")
        if total.sum_of_weights is not None:
            self._refuse_other_sum(total.sum_of_weights)
            refuse_repeated_jobs(self.jobs, self.entries, own.values if own else weights)
            if (own or not are_ones(weights)) and self.sample.weight != "1":
                positive_share = weights[weights > 0].sum() / max(weights.sum(), magnitude(weights))
                total.headroom = max(_NEGATIVE_WEIGHTS_CUT, float(positive_share))
        return total

    def _refuse_normalisation_by_hand(self, own: StoredWeight) -> None:
        if self.sample.weight is None and not are_ones(own.values):
            raise WorkflowError(
                f"'scale_factors' normalises the sample, either for {own.branch} or for unit "
                f"weights. Set 'weight: {own.expression}' or 'weight: 1' to say which"
            )

    def _refuse_other_sum(self, stated: float) -> None:
        """Refuse a Σw that is the sum of another weight than the sample's."""
        own, ones = self.own, are_ones(self.weights)
        weighted = own is not None and not are_ones(own.values)
        if _sums(self.result.origin, "genEventCount"):
            fits = ones or not weighted or not self.result.generator_weight
        elif _sums(self.result.origin, "genEventSumw") and own:
            fits = not (ones and weighted) and same_scale(own.values, self.weights)
        elif ones and self.jobs and all(job.events for job in self.jobs):
            fits = agree(Estimate(stated), Estimate(sum(job.events or 0 for job in self.jobs)))
        else:  # unit weights add up to a whole number
            unweighted = ones and (weighted or (own is None and self.sample.weight is None))
            fits = not unweighted or stated.is_integer()
        if not fits:
            weight = self.sample.weight or (own.expression if own else "1")
            raise WorkflowError(
                f"Σw is {stated:.8g}, from {self.result.origin}, which isn't a sum of the weight "
                f"{weight}. Set 'weight' to what was summed, or 'sum_of_weights' to the sum of the "
                "weight: for 'weight: 1', the number of events, such as Runs/genEventCount"
            )


def _sums(origin: str, branch: str) -> bool:
    return origin.rstrip("_") == f"Runs/{branch}"


def _event_branch(reader: Reader, origin: str) -> str | None:
    """The branch that Σw comes from, if it is in the events' own tree."""
    tree, _, branch = origin.rpartition("/")
    return branch if tree == reader.tree else None


def varied_normalisation(
    sample: Sample, nominal: Normalisation, sources: Sequence[Source]
) -> Normalisation:
    """That of a variation's files: their own, if they keep Σw where the nominal files do."""
    if nominal.origin in ("", _STATED):
        return nominal
    own = replace(nominal, cross_section=sample.cross_section, sum_of_weights=None, varied=True)
    readers = map(open_reader, sources)
    if nominal.origin == ALL_ENTRIES:
        return own if nominal.generator_output and all(r.weight for r in readers) else nominal
    assert not isinstance(sample.sum_of_weights, float)
    sums, jobs, entries, weights = {}, [], 0, np.zeros(0)
    for reader in readers:
        try:
            found = reader.bookkeeping(sample.sum_of_weights)
        except InputError:  # it has no such histogram
            found = None
        if found is None or _event_branch(reader, found[1]):
            return nominal
        if reader.source.path not in sums and _sums(found[1], "genEventSumw"):
            jobs += read_jobs(reader.source)
        sums[reader.source.path], entries = found[0], entries + (reader.entries or 0)
        if not len(weights) and (stored := stored_weight(reader, next(reader.chunks(1000)))):
            weights = stored.values
    refuse_repeated_jobs(jobs, entries, weights)
    return replace(own, cross_section=nominal.cross_section, sum_of_weights=sum(sums.values()))


def enters_yields(task: Labelling, name: str) -> bool:
    """A sample that is only scored does so as a background, or as the signal of the templates."""
    workflow = task.workflow
    use, label = workflow.samples[name].use, task.label(name)
    if use != "predict":
        return use != "data"
    fitted = name in workflow.fitted_signals
    return label in task.labels and (fitted or label not in task.signals)


def mix_classes(task: Labelling, samples: Mapping[str, Normalisation]) -> None:
    """Have the generators' samples in a class mix by cross section; refuse arbitrary mixtures."""
    workflow = task.workflow
    classes: dict[tuple[str, str], dict[str, Normalisation]] = {}
    for name, normalisation in samples.items():
        if enters_yields(task, name):
            use, label = workflow.samples[name].use, _class(task, name)
            if use == "predict":  # it adds to the samples that stand for its class
                tested = (n for n in samples if workflow.samples[n].use == "test")
                use = "test" if any(_class(task, n) == label for n in tested) else "train"
            classes.setdefault((use, label), {})[name] = normalisation
    for members in (members for members in classes.values() if len(members) > 1):
        raw = [name for name, member in members.items() if member.generator_weight]
        shares = all(workflow.samples[name].train_share for name in members)
        outputs = [member for member in members.values() if member.generator_output]
        if any(member.generator_weight for member in outputs) and (
            len(outputs) == len(members) or not shares
        ):
            for member in outputs:
                member.origin = member.origin or ALL_ENTRIES
        kinds = {bool(m.origin or m.cross_section): name for name, m in members.items()}
        if len(kinds) == 2:
            raise WorkflowError(
                f"'{kinds[True]}' has a cross section and '{kinds[False]}', in the same class, has "
                "none, so their mixture would be arbitrary. Give 'cross_section' for both",
                key=("samples", kinds[False]),
            )
        if raw and False in kinds and not shares:
            _refuse_unequal_scales(raw[0], members)


def _class(task: Labelling, sample: str) -> str:
    workflow = task.workflow
    return "" if workflow.classes or workflow.targets or workflow.assign else task.label(sample)


def _refuse_unequal_scales(first: str, members: Mapping[str, Normalisation]) -> None:
    size = members[first].typical_weight
    for name, member in members.items():
        if not agree(size, member.typical_weight):
            raise WorkflowError(
                f"'{first}' and '{name}' are in one class, and their generator weights, of about "
                f"{size.value:.3g} and {member.typical_weight.value:.3g}, would set the mixture. "
                "Give each a 'cross_section' (with 'luminosity'), a 'train_share' or 'weight: 1'",
                key=("samples", name),
            )
