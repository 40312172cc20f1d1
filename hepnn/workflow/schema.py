"""The workflow's top level."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PrivateAttr, model_validator

from hepnn.core.errors import HepnnError, KeyPath
from hepnn.workflow.learning import Model, Split, Train
from hepnn.workflow.particles import Particle
from hepnn.workflow.samples import Sample
from hepnn.workflow.section import (
    Formula,
    Formulas,
    Name,
    Section,
    Texts,
    choice,
    one_or_more,
    refusal,
)

Task = Literal["classify", "regress"]
Style = Literal["plain", "ATLAS", "CMS", "LHCb", "ALICE", "DUNE"]


class Report(Section):
    """How results are shown."""

    style: Annotated[Style, choice(Style)] = "plain"
    """The experiment whose mplhep style and label the plots get."""
    label: str = ""
    """Text beside the experiment's name, such as `Preliminary`."""
    energy: PositiveFloat | None = None
    """√s in TeV, for the label."""
    blind: bool = True
    """Hide collision data at the scores that hold the best 90% of the signal. No other plot shows
    data."""
    background_uncertainty: NonNegativeFloat = 0
    """A relative uncertainty on the background, for the significance."""


class Selection(Section):
    """The keys that turn a file's branches into rows."""

    particles: dict[Name, Particle] = {}
    """Named particles and lists of particles."""
    define: dict[Name, Formula] = {}
    """Named expressions, in any order."""
    select: Formulas = []
    """Cuts that every event has to pass."""
    missing: Annotated[list[float], one_or_more(float)] = []
    """Values that mean "absent", such as `[-999]`. Never applied to ids, weights or `keep`."""
    each: dict[Name, Name] = Field({}, max_length=1)
    """`{jet: jets}` makes one row per particle, which expressions call `jet`."""
    inputs: Formulas = []
    """What the network sees. Each is a number per event, a particle, a list of particles or an
    image. A single jet brings its `constituents` along."""
    keep: Texts = []
    """Branches or defined names to copy into the ntuples."""

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        for name in (*self.define, *self.each):
            if (name in self.particles) + (name in self.define) + (name in self.each) > 1:
                section = "define" if name in self.define else "each"
                raise refusal(f"'{name}' is named twice in particles, define and each", section)
        for position, text in enumerate(self.inputs):
            if text in self.inputs[:position]:
                raise refusal(f"'{text}' is listed twice", "inputs", position)
        return self


class Workflow(Selection):
    """The top level of a workflow file."""

    samples: dict[str, Sample] = Field(min_length=1)
    """The samples, by name."""
    luminosity: PositiveFloat | None = None
    """In 1/fb."""
    task: Annotated[Task, choice(Task)] | None = None
    """Default: `regress` if there are `targets`, else `classify`."""
    targets: dict[Name, Formula] = {}
    """`{name: expression}`. A particle gives `name_px`, `name_py`, `name_pz` and `name_e`."""
    classes: dict[str, Formula] = {}
    """`{label: cut}` for files that mix classes. It replaces the samples' labels."""
    spectators: Formulas = []
    """Quantities that the report plots against the score and the network never sees."""
    model: Model = Model()
    """The network."""
    train: Train = Train()
    """The training recipe."""
    split: Split = Split()
    """Folds and validation."""
    report: Report = Report()
    """Plot style and blinding."""

    _file: str = PrivateAttr("")
    _lines: dict[KeyPath, int] = PrivateAttr(default_factory=dict)

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("targets"), list | str):
            names = [given["targets"]] if isinstance(given["targets"], str) else given["targets"]
            return {**given, "targets": {str(name): name for name in names}}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.task is not None and (self.task == "regress") != bool(self.targets):
            raise refusal("'regress' needs targets, and 'classify' takes none", "task")
        if self.targets and self.classes:
            raise refusal("a regression has no classes; cut with 'select'", "classes")
        if self.targets and self.train.reweight:
            raise refusal(
                "'reweight' equalises classes, and a regression has none", "train", "reweight"
            )
        if self.train.loss and (self.train.loss == "cross_entropy") == bool(self.targets):
            raise refusal("classify with cross_entropy; the rest regress", "train", "loss")
        for name, sample in self.samples.items():
            if not name.isprintable() or set(name) & set("/\\") or name.strip(".") == "":
                raise refusal(f"{name!r} can't name a folder of ntuples", "samples", name)
            if sample.cross_section and self.luminosity is None:
                key = ("samples", name, "cross_section")
                raise refusal("a cross section needs 'luminosity', in 1/fb", *key)
        return self

    def label(self, sample: str) -> str:
        return self.samples[sample].label or sample

    @property
    def labels(self) -> list[str]:
        """The classes, in order. Of two, the first is the one that `score` stands for."""
        if self.targets:
            return []
        trained = [self.label(name) for name, s in self.samples.items() if s.use == "train"]
        labels = list(dict.fromkeys(self.classes or trained))
        return sorted(labels, key=lambda label: label.lower() != "signal")

    @property
    def file(self) -> str:
        """The path that this was loaded from, if any."""
        return self._file

    @contextmanager
    def located(self) -> Iterator[None]:
        """Give refusals from inside the line of the key that they concern."""
        try:
            yield
        except HepnnError as error:
            locate(error, self._file, self._lines)
            raise


def locate(error: HepnnError, file: str, lines: dict[KeyPath, int]) -> None:
    known = (error.key[:length] for length in range(len(error.key), 0, -1))
    if key := next((key for key in known if key in lines), None):
        error.line = f"{file}, line {lines[key]}" if lines[key] else "--set"
