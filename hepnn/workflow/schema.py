"""The workflow's top level."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    NonNegativeFloat,
    PositiveFloat,
    PrivateAttr,
    model_validator,
)

from hepnn.core.earlier_model import EarlierModel
from hepnn.core.errors import HepnnError, KeyPath, suggestion
from hepnn.workflow.assignment import Assign
from hepnn.workflow.learning import Model, Split, Train
from hepnn.workflow.particles import Particle
from hepnn.workflow.samples import Sample
from hepnn.workflow.scan import Changes, Scan
from hepnn.workflow.section import (
    Formula,
    Formulas,
    Name,
    Section,
    Text,
    Texts,
    choice,
    one_or_more,
    refusal,
)
from hepnn.workflow.systematics import Templates, Variation
from hepnn.workflow.validation import as_refusal

Figure = Literal["asimov", "ams"]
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
    yields: tuple[PositiveFloat, PositiveFloat] | None = None
    """`[signal, background]`: the selected events that the significance assumes. Default: the
    samples' yields."""
    significance: Annotated[Figure, choice(Figure)] = "asimov"
    """What the best cut maximises. `ams` is the HiggsML challenge's, which adds 10 background
    events."""


class Selection(Section):
    """The keys that turn a file's branches into rows."""

    from_runs: dict[Name, Text] = {}
    """`{name: a finished run's folder}`, relative to the workflow file. That run's outputs become
    the branches `<name>_<output>`, each from the network that never trained on the event."""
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

    _format1: bool = PrivateAttr(False)
    _earlier_models: Mapping[str, EarlierModel] = PrivateAttr(default_factory=dict)

    @property
    def earlier_models(self) -> Mapping[str, EarlierModel]:
        """Those of `from_runs`, once they are attached."""
        return self._earlier_models

    def attach(self, models: Mapping[str, EarlierModel]) -> None:
        self._earlier_models = models

    @property
    def format1(self) -> bool:
        """Whether this belongs to a model of format 1, which reads files as it did in training."""
        return self._format1

    def in_format1(self) -> Self:
        copy = self.model_copy()
        copy._format1 = True
        return copy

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
    task: str | None = None
    """`classify`, `regress`, `reconstruct`, `assign` or a registered task. Default: `regress` if
    there are `targets`, `reconstruct` for an autoencoder, `assign` with that key, else
    `classify`."""
    targets: dict[Name, Formula] = {}
    """`{name: expression}`. A particle gives `name_px`, `name_py`, `name_pz` and `name_e`."""
    assign: Assign | None = None
    """The parents whose daughters are to be found."""
    classes: dict[str, Formula] = {}
    """`{label: cut}` for files that mix classes. It replaces the samples' labels."""
    signal: Texts = []
    """The class, or classes, that a search is for. Default: those named `signal` or `sig`, or
    the only one that isn't named `background` or `bkg`."""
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
    variations: dict[Name, Variation] = {}
    """Systematic variations, by name."""
    templates: Templates | None = None
    """What `hepnn templates` fills."""
    scan: Scan | None = None
    """What `hepnn scan` trains. `hepnn train` ignores it."""
    presets: dict[str, Changes] = {}
    """`{name: {dotted key: value}}`: sets of changes that `preset` or `--preset` switches on."""
    preset: str | None = None
    """The one of `presets` to apply. `--set` comes after it."""
    memory: PositiveFloat = 0.25
    """Gigabytes of selected events to hold at once. Beyond that, they stream from the cache."""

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
        self._check_sample_names()
        if self.assign and (self.task or "assign").lower() != "assign":
            raise refusal("'assign' is a task of its own; drop this key", "task")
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

    @model_validator(mode="wrap")
    @classmethod
    def _one_message(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        with as_refusal(given):
            return validate(given)

    def _check_sample_names(self) -> None:
        simulated = [name for name, sample in self.samples.items() if sample.use != "data"]
        unlabelled = [name for name, s in self.samples.items() if s.use in ("predict", "data")]
        pretrained = self.train.pretrain.samples if self.train.pretrain else []
        wanted = [
            (("train", "pretrain", "samples"), pretrained, unlabelled, "an unlabelled"),
            (
                ("templates", "signal"),
                self.templates.signal if self.templates else [],
                simulated,
                "a simulated",
            ),
            *(
                (("variations", name), [*each.samples, *each.files], simulated, "a simulated")
                for name, each in self.variations.items()
            ),
        ]
        for key, names, known, kind in wanted:
            for name in set(names) - set(known):
                raise refusal(f"'{name}' isn't {kind} sample. {suggestion(name, known)}", *key)

    @property
    def selection(self) -> Selection:
        keys = Selection.model_construct(
            **{key: getattr(self, key) for key in Selection.model_fields}
        )
        keys.attach(self.earlier_models)
        return keys.in_format1() if self.format1 else keys

    @property
    def all_spectators(self) -> list[str]:
        """The spectators, and what the score is decorrelated from."""
        return list(dict.fromkeys([*self.spectators, *self.train.decorrelate]))

    @property
    def points(self) -> list[dict[str, float]]:
        """The distinct values of the samples' `parameters`."""
        given = [sorted(s.parameters.items()) for s in self.samples.values() if s.parameters]
        return [dict(point) for point in dict.fromkeys(map(tuple, given))]

    @property
    def trained_points(self) -> list[dict[str, float]]:
        trained = [sample.parameters for sample in self.samples.values() if sample.use == "train"]
        return [point for point in self.points if point in trained]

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
    if (key := next((key for key in known if key in lines), None)) and lines[key] >= 0:
        error.line = f"{file}, line {lines[key]}" if lines[key] else "--set"
