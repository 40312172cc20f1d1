"""The one path from a chunk to rows. Training, `predict` and the Python API all run it."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Lists, Numbers, by_event, innermost, repeated
from hepnn.core.errors import ExpressionError, HepnnError, InputError, KeyPath, at
from hepnn.core.layout import Layout
from hepnn.core.parents import Assignment
from hepnn.core.pieces import in_pieces
from hepnn.events.branches import adapted, stored_name
from hepnn.events.daughters import refuse_merged_indices, source_indices, true_daughters, with_limit
from hepnn.events.earlier_outputs import with_earlier_outputs
from hepnn.events.folds import Identity, content_keys, id_keys, mix
from hepnn.events.grouping import event_labels, first_entries
from hepnn.events.keep import is_glob
from hepnn.events.lumi_mask import LumiMask
from hepnn.events.origins import propose_origins
from hepnn.events.packing import (
    check_input,
    first_infinite,
    limit_of,
    pack,
    shifted_quantities,
    unfolded,
    visible,
)
from hepnn.events.particle_lists import SOURCE_INDEX
from hepnn.events.rows import Rows, join_rows
from hepnn.events.scopes import EventScope, RowScope, restricted
from hepnn.events.units import require_file_in_gev
from hepnn.events.variations import varied
from hepnn.expressions.evaluation import Scope
from hepnn.expressions.operators import numbers
from hepnn.features.combinatorics import particles_in
from hepnn.features.kinematics import CARTESIAN
from hepnn.features.particles import Particles
from hepnn.workflow.schema import Selection


@dataclass(frozen=True)
class SampleConfig:
    """What a sample adds to the selection. Scoring needs none of it."""

    sample: str = ""
    select: tuple[str, ...] = ()
    weight: str | None = None
    scale_factors: tuple[str, ...] = ()
    lumi_mask: LumiMask | None = None
    label: int = -1
    classes: Mapping[str, str] = field(default_factory=dict)
    targets: Mapping[str, str] = field(default_factory=dict)
    daughters: Mapping[str, str] = field(default_factory=dict)
    """The truth of each daughter of the plan's `assignment`."""
    columns: Mapping[KeyPath, Sequence[str]] = field(default_factory=dict)
    """Further expressions, by their workflow key. Each key's become a matrix among the rows'
    values, named by the key's last part."""


@dataclass(frozen=True)
class Plan:
    selection: Selection
    config: SampleConfig = SampleConfig()
    rename: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, float] = field(default_factory=dict)
    identity: Identity | None = None
    trained: Layout | None = None
    named_columns: bool = False
    replaced: Mapping[str, str] = field(default_factory=dict)
    """A variation's branches. The fold still comes from the nominal ones."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    """Constant inputs, which follow the other numbers."""
    assignment: Assignment | None = None

    def recipe(self) -> str:
        """Text that is equal for plans that give the same rows."""
        models = [model.digest for model in self.selection.earlier_models.values()]
        rest = replace(self, selection=Selection())
        return f"{self.selection.model_dump_json()} {models} {rest!r}"

    @property
    def cuts(self) -> list[tuple[KeyPath, str]]:
        own = enumerate(self.config.select)
        return [
            *((("samples", self.config.sample, "select", i), text) for i, text in own),
            *((("select", i), text) for i, text in enumerate(self.selection.select)),
        ]

    @property
    def steps(self) -> list[str]:
        """The names of the cut flow's lines."""
        each = [f"each of {name}" for name in self.selection.each.values()]
        matched = ["in one of the classes"] if self.config.classes else []
        masked = ["certified by lumi_mask"] if self.config.lumi_mask else []
        return ["all events", *each, *masked, *(text for _, text in self.cuts), *matched]

    def rows(self, chunk: Chunk, strict: bool = False) -> Rows:
        """Unless `strict`, an empty chunk may lack any branch, as an empty file may."""
        try:
            with at(file=chunk.source), np.errstate(all="ignore"):
                return join_rows(in_pieces(self._rows, adapted(chunk, self.rename, self.defaults)))
        except HepnnError:
            if len(chunk) or strict:
                raise
        per_event = {
            "weight": np.zeros(0),
            "key": np.zeros(0, np.uint64),
            "slots": np.zeros(0, int),
        }
        cutflow = np.zeros((len(self.steps), 4))
        return Rows(events=0, entry=np.zeros(0, int), cutflow=cutflow, per_event=per_event)

    def branches(self, nominal: Chunk) -> Chunk:
        """What the expressions see of a chunk that is already renamed."""
        chunk = varied(nominal, self.replaced, self.selection)
        return with_earlier_outputs(chunk, self.selection, nominal)

    def values(self, branches: Chunk, rows: Rows, texts: Collection[str]) -> dict[str, Array]:
        """Further expressions for the selected rows: each a number, or a list of as many numbers
        in every row. The chunk is what `branches` gave, and may have more."""
        selection = self.selection.model_copy(update={"from_runs": {}})
        plan = replace(self, replaced={}, selection=selection)

        def evaluate(part: Chunk) -> dict[str, Array]:
            run = _Pass(plan, part)
            own = replace(run.rows, entry=run.entry + part.start - branches.start)
            with run.events:
                scope = restricted(run.scope, np.flatnonzero(np.isin(own.numbers, rows.numbers)))
                return {text: _as_array(scope, text) for text in texts} if len(scope) else {}

        with at(file=branches.source):
            parts = list(filter(None, in_pieces(evaluate, branches)))
        return {
            text: np.concatenate([part[text] for part in parts] or [np.zeros(0)]) for text in texts
        }

    def keys(self, chunk: Chunk) -> Array:
        """What each event's fold follows from."""
        assert self.identity
        return _Pass(self, adapted(chunk, self.rename, self.defaults)).keys(self.identity)

    def _rows(self, chunk: Chunk) -> Rows:
        run = _Pass(self, chunk)
        with run.events, run.raw:
            return run.run()

    def input_branches(self, chunk: Chunk) -> tuple[str, ...]:
        """The branches that the inputs are computed from."""
        chunk = adapted(chunk, self.rename, self.defaults)
        recording = Chunk(chunk.source, chunk.start, chunk.stop, chunk.names, chunk.__getitem__)

        def evaluate(part: Chunk) -> None:
            run = _Pass(self, part)
            pack(run.inputs(run.scope), len(run.scope))

        with at(file=chunk.source), np.errstate(all="ignore"):
            in_pieces(evaluate, recording)
        return tuple(sorted(recording.loaded))

    def check_units(self, chunk: Chunk) -> None:
        """Refuse a file in MeV whose particles would be taken for GeV. This reads collections that
        the workflow doesn't use, so the chunk should be short."""

        def check(part: Chunk) -> None:
            run = _Pass(self, part)
            run.run()
            require_file_in_gev(run.events, run.events)

        with at(file=chunk.source), np.errstate(all="ignore"):
            in_pieces(check, adapted(chunk, self.rename, self.defaults))


class _Pass:
    """One run of a plan over one chunk."""

    def __init__(self, plan: Plan, chunk: Chunk) -> None:
        self.plan, self.config, self.nominal = plan, plan.config, chunk
        self.chunk = chunk = plan.branches(chunk)
        self.events = EventScope(chunk, plan.selection)
        self.raw = self.events
        if plan.selection.missing:
            self.raw = EventScope(chunk, plan.selection, raw=True)
        self.scope: EventScope | RowScope = self.events
        self.entry = np.arange(len(chunk))
        self.first_entry: Array | None = None
        """Of each entry's event, where ids tell which entries are one event."""
        self.rows = Rows(events=len(chunk), entry=self.entry, cutflow=np.zeros(0))
        for row_name, source in plan.selection.each.items():
            with at("each", row_name):
                self._explode(row_name, source)

    def _explode(self, row_name: str, source: str) -> None:
        lists = self.events.source(source)
        if not isinstance(lists, Lists):
            raise ExpressionError(f"'{source}' is {lists.describe()}, not a list")
        self.entry = lists.rows
        self.scope = RowScope(self.events, lists.rows, **{row_name: lists.content})
        known = source in self.events.source_counts
        self.rows.per_event["slots"] = self.events.source_counts[source] if known else lists.counts
        slot = particles_in(lists).field(SOURCE_INDEX) if known else Numbers(lists.positions)
        self.rows.values["slot"] = numbers(slot).data

    def run(self) -> Rows:
        rows = self.rows
        weight = rows.per_event["weight"] = self._weights()
        if self.plan.identity is not None:
            with at("split", "event_id"):
                rows.per_event["key"] = self.keys(self.plan.identity)
        selected = self._select(weight)
        scope = restricted(self.scope, selected)
        rows.entry = self.entry[selected]
        rows.values = {key: values[selected] for key, values in rows.values.items()}
        with at("samples", self.config.sample):
            self._require_finite(weight[rows.entry], "the weight")
        inputs = self.inputs(scope)
        constants = {name: Numbers(value) for name, value in self.plan.parameters.items()}
        rows.layout, rows.inputs, rows.truncated = pack(
            inputs | constants, len(scope), self.plan.trained
        )
        if infinite := first_infinite(rows.layout, rows.inputs):
            problem = f"the input '{infinite[0]}' is infinite {self._where(infinite[1])}"
            raise InputError(f"{problem}. Cut such events, or clip the value", key=("inputs",))
        if self.config.sample and self.plan.trained is None:
            rows.proposed_origins = propose_origins(inputs, rows.values["label"])
        targets = self._targets(scope)
        if self.plan.assignment:
            self._daughters(self.plan.assignment, inputs[self.plan.assignment.source], scope)
        if self.plan.named_columns:
            rows.columns = unfolded(inputs, nested=self.scope is self.events)
            for name, values in targets.items():
                same = name in rows.columns and self.config.targets.get(name) == name
                if name in rows.columns and not same:
                    raise ExpressionError(f"'{name}' names an input and a target", key=("targets",))
                rows.columns[name] = Numbers(values)
        for key, texts in self.config.columns.items():
            with at(*key):
                matrix = np.stack([scope.numbers(text).floats() for text in texts], axis=1)
                rows.values[str(key[-1])] = matrix
        if self.plan.identity is not None and self.config.sample:
            rows.values["event"] = self._event_labels()
        for position, name in enumerate(self.plan.selection.keep):
            if not is_glob(name, self.plan.selection, self.chunk.names):  # those pass by the rows
                with at("keep", position):
                    rows.kept[name] = self._kept(name)
        return rows

    def _where(self, row: int) -> str:
        return f"in entry {self.chunk.start + self.rows.entry[row]}"

    def _require_finite(self, values: Array, what: str) -> None:
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            state = "missing or NaN" if np.isnan(values[bad[0]]) else "infinite"
            raise InputError(f"{what} is {state} {self._where(bad[0])}, which is selected")

    def _weights(self) -> Array:
        weight = np.ones(len(self.chunk))
        if self.config.weight is not None:
            with at("samples", self.config.sample, "weight"):
                weight = self.raw.numbers(self.config.weight).floats()
        self.rows.generator_sum = float(weight.sum())
        for factor in self.config.scale_factors:
            with at("samples", self.config.sample, "scale_factors"):
                weight = weight * self.raw.numbers(factor).floats()
        return weight

    def _select(self, event_weight: Array) -> Array:
        """Fill the cut flow and the labels; return the rows that pass."""
        weight = np.where(np.isfinite(event_weight), event_weight, 0)
        events = self.first_entry
        if events is not None and (events[1:] > events[:-1]).all():
            events = None

        def tally(passing: Array, undecided: int = 0) -> tuple[float, ...]:
            own = weight.compress(passing)
            totals = by_event(own, None if events is None else events.compress(passing))
            return len(own), undecided, own.sum(), np.square(totals).sum()

        flow = [tally(np.ones(len(weight), bool))]
        passing = np.ones(len(self.scope), bool)
        if self.scope is not self.events:
            weight = weight[self.entry]
            if self.config.sample:  # scoring shows no cut flow
                events = self.entry if events is None else events[self.entry]
            flow.append(tally(passing))
        if self.config.lumi_mask:
            with at("samples", self.config.sample, "lumi_mask"):
                passing &= self.config.lumi_mask.passing(self.raw)[self.entry]
            flow.append(tally(passing))
        for key, text in self.plan.cuts:
            with at(*key):
                cut = self.scope.numbers(text)
                undecided = int(np.count_nonzero(cut.missing() & passing))
                passing &= cut.true()
            flow.append(tally(passing, undecided))
        label = np.full(len(passing), -1 if self.config.classes else self.config.label, np.int16)
        for number, (name, text) in enumerate(self.config.classes.items()):
            with at("classes", name):
                member = self.scope.numbers(text).true() & passing
                if len(both := np.flatnonzero(member & (label >= 0))):
                    other = list(self.config.classes)[label[both[0]]]
                    entry = self.chunk.start + self.entry[both[0]]
                    raise InputError(f"classes overlap: entry {entry} is '{other}' and '{name}'")
            label[member] = number
        if self.config.classes:
            passing &= label >= 0
            flow.append(tally(passing))
        self.rows.values["label"] = label
        self.rows.cutflow = np.array(flow)
        return np.flatnonzero(passing)

    def inputs(self, scope: Scope) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for position, text in enumerate(self.plan.selection.inputs):
            with at("inputs", position):
                column = columns[text] = scope.evaluate(text)
                check_input(text, column)
                if (assignment := self.plan.assignment) and text == assignment.source:
                    columns[text] = with_limit(text, column, assignment.usual_limit)
                if isinstance(column, Particles) and "constituents" in column.fields:
                    columns[f"{text}.constituents"] = column.field("constituents")
        return columns

    def _targets(self, scope: Scope) -> dict[str, Array]:
        targets: dict[str, Array] = {}
        for name, text in self.config.targets.items():
            with at("targets", name):
                value = scope.evaluate(text)
                if isinstance(value, Particles):
                    axes = CARTESIAN if value.momentum == "full" else CARTESIAN[:2]
                    named = {f"{name}_{axis}": value[axis] for axis in axes}
                else:
                    named = {name: scope.numbers(text).floats()}
                for output, values in named.items():
                    if output in targets:
                        raise ExpressionError(f"two targets would both be called '{output}'")
                    self._require_finite(values, f"the target '{output}'")
            targets |= named
        if targets:
            self.rows.values["targets"] = np.stack(list(targets.values()), axis=1)
            self.rows.target_names = tuple(targets)
        return targets

    def _daughters(self, assignment: Assignment, whole: Column, scope: Scope) -> None:
        """The network works with places in the list that it sees, and the files with indices."""
        assert isinstance(whole, Lists)
        rows, name = self.rows, assignment.source
        limit = limit_of(name, whole, self.plan.trained)
        if limit > assignment.highest_limit:
            raise ExpressionError(
                f"{limit} particles are too many to try every assignment. Set the 'max' of "
                f"'{name}' to {assignment.highest_limit} or less",
                key=("assign", "from"),
            )
        seen = visible(whole, limit)
        rows.values[SOURCE_INDEX] = source_indices(seen)
        if not self.config.daughters:
            return
        with at("assign", "parents"):
            truths = {n: scope.evaluate(self.config.daughters[n]) for n in assignment.daughters}
            refuse_merged_indices(truths, name, self.plan.selection.particles)
        known = self.events.source_counts.get(name)
        counts = whole.counts if known is None else known[rows.entry]
        entries = self.chunk.start + rows.entry
        rows.values["targets"] = true_daughters(truths, whole, seen, counts, entries)
        rows.target_names = tuple(truths)

    def keys(self, identity: Identity) -> Array:
        chunk = self.nominal
        if identity.ids:
            with EventScope(chunk, self.plan.selection, raw=True) as scope:
                ids = [_id(scope, text) for text in identity.ids]
            keys = id_keys(ids, len(chunk))
            if self.config.sample and identity.names_events:
                self.first_entry = first_entries(keys, ids)
            return keys
        for branches in identity.branches:
            names = [name for branch in branches if (name := stored_name(chunk, branch))]
            if len(names) == len(branches):
                break
        else:  # a file of a kind that training never saw
            names = list(self.plan.input_branches(chunk))
        return content_keys([chunk[name] for name in names], len(chunk))

    def _event_labels(self) -> Array:
        rows = self.rows
        if self.first_entry is None:
            origin = zlib.crc32(self.chunk.source.encode()) << 32
            return mix((rows.entry + self.chunk.start).astype(np.uint64) + np.uint64(origin))
        columns = shifted_quantities(rows.layout, rows.inputs).values()
        keys = rows.per_event["key"][rows.entry]
        return event_labels(keys, self.first_entry[rows.entry], list(columns))

    def _kept(self, name: str) -> Column:
        value = self.raw.branch(name) if name not in self.plan.selection.define else None
        value = repeated(self.raw.evaluate(name) if value is None else value, len(self.chunk))
        nested = isinstance(value, Lists) and isinstance(value.content, Lists)
        if nested or not isinstance(innermost(value), Numbers):
            raise ExpressionError(f"'{name}' is {value.describe()}; keep numbers or lists of them")
        return value


def _as_array(scope: Scope, text: str) -> Array:
    value = scope.evaluate(text)
    if isinstance(value, Lists) and isinstance(value.content, Numbers) and not np.ptp(value.counts):
        return value.content.floats().reshape(len(value), -1)
    return scope.numbers(text).floats()


def _id(scope: Scope, text: str) -> Numbers:
    try:
        value = scope.evaluate(text)
    except ExpressionError as error:
        error.message = f"the fold is a hash of '{text}': {error.message}"
        raise
    # Delphes and EDM4hep store the event's header as a list of one.
    return numbers(value.at(0) if isinstance(value, Lists) else value)
