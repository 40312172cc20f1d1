"""The workflow's top level."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PositiveFloat,
    PrivateAttr,
    model_validator,
)

from hepnn.core.earlier_model import EarlierModel
from hepnn.core.errors import HepnnError, KeyPath, suggestion
from hepnn.core.names import spelled_name
from hepnn.workflow.assignment import Assign
from hepnn.workflow.corrections import Correction
from hepnn.workflow.fileset import Fileset
from hepnn.workflow.learning import Model, Split, Train
from hepnn.workflow.nuisances import Nuisances, nuisances
from hepnn.workflow.particles import Particle
from hepnn.workflow.report import Report
from hepnn.workflow.samples import Sample
from hepnn.workflow.scan import Changes, Scan
from hepnn.workflow.section import (
    Formula,
    Formulas,
    Name,
    Section,
    Text,
    Texts,
    one_or_more,
    refusal,
)
from hepnn.workflow.systematics import Templates, Variation
from hepnn.workflow.validation import as_refusal


class Selection(Section):
    """The keys that turn a file's branches into rows."""

    from_runs: dict[Name, Text] = {}
    """`{name: a finished run's folder}`, relative to the workflow file. That run's outputs become
    the branches `<name>_<output>`, each from the network that never trained on the event."""
    corrections: dict[Name, Correction] = {}
    """`{name: {file, name}}` from correctionlib. Each becomes a function in expressions."""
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
    """Branches, defined names or expressions to copy into the ntuples. A glob such as `"B_*"`
    copies the branches that match, and `"*"` all of them."""

    _format1: bool = PrivateAttr(False)
    _earlier_models: Mapping[str, EarlierModel] = PrivateAttr(default_factory=dict)

    @property
    def earlier_models(self) -> Mapping[str, EarlierModel]:
        """Those of `from_runs`, once they are attached."""
        return self._earlier_models

    def attach(self, models: Mapping[str, EarlierModel]) -> None:
        self._earlier_models = models

    def with_needed_corrections(self) -> Self:
        """Without those that only weights and variations use."""
        words = set(re.findall(r"\w+", str(self.model_dump(exclude={"corrections"}))))
        needed = {name: each for name, each in self.corrections.items() if name in words}
        return self.model_copy(update={"corrections": needed})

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
    fileset: Fileset | None = None
    """A coffea fileset. An entry of `samples` without files then adds keys to the datasets that its
    name, or glob, matches."""
    luminosity: PositiveFloat | None = None
    """In 1/fb."""
    task: str | None = None
    """`classify`, `regress`, `reconstruct`, `assign`, `reweight` or a registered task. Default:
    `regress` if there are `targets`, `reconstruct` for an autoencoder, `assign` with that key,
    else `classify`."""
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
        if isinstance(given, dict) and isinstance(targets := given.get("targets"), dict):
            # A charge is part of many a particle's name, and of no branch's.
            named = {
                spelled_name(name) if re.fullmatch(r"\w+[-+*']+\w*", str(name)) else name: text
                for name, text in targets.items()
            }
            return {**given, "targets": named if len(named) == len(targets) else targets}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_sample_names()
        self._check_variations()
        if self.fileset:
            raise refusal("hand such a workflow to hepnn as a dict or a file", "fileset")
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
            if sample.cross_section and self.luminosity_of(name) is None:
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
        named = [*simulated, *map(self.process_of, simulated)]
        unlabelled = [name for name, s in self.samples.items() if s.use in ("predict", "data")]
        pretrained = self.train.pretrain.samples if self.train.pretrain else []
        wanted = [
            (("train", "pretrain", "samples"), pretrained, unlabelled, "an unlabelled"),
            (
                ("templates", "signal"),
                self.templates.signal if self.templates else [],
                named,
                "a simulated",
            ),
            *(
                (("variations", name), names, known, "a simulated")
                for name, each in self.variations.items()
                for names, known in ((each.samples, named), (list(each.files), simulated))
            ),
        ]
        for key, names, known, kind in wanted:
            for name in set(names) - set(known):
                raise refusal(f"'{name}' isn't {kind} sample. {suggestion(name, known)}", *key)

    def _check_variations(self) -> None:
        for name, variation in self.variations.items():
            if variation.combination and {f"{name}Up", f"{name}Down"} & self.variations.keys():
                raise refusal(f"its sides are {name}Up and {name}Down", "variations", name)
            if not isinstance(replaced := variation.scale_factors, dict):
                continue
            key, known = ("variations", name, "scale_factors"), list[str]()
            for sample in self.varied_samples(name):
                if isinstance(own := self.samples[sample].scale_factors or {}, list):
                    message = f"the scale factors of '{sample}' have no names. Give them as a map"
                    raise refusal(f"{message}, or list the 'samples' that vary", *key)
                known += own
            for factor in replaced.keys() - known:
                message = f"no sample has the scale factor '{factor}'. {suggestion(factor, known)}"
                raise refusal(message, *key)

    def process_of(self, sample: str) -> str:
        return self.samples[sample].process or sample

    def luminosity_of(self, sample: str) -> float | None:
        return self.samples[sample].luminosity or self.luminosity

    def named_samples(self, names: Collection[str]) -> list[str]:
        """Those with one of these names or processes, except data."""
        return [
            name
            for name, sample in self.samples.items()
            if sample.use != "data" and (name in names or sample.process in names)
        ]

    @property
    def fitted_signals(self) -> list[str]:
        """The samples under `templates.signal`."""
        return self.named_samples(self.templates.signal if self.templates else ())

    @property
    def rates(self) -> dict[str, float]:
        """The factor of each variation that is a `normalisation`."""
        return {n: each.normalisation for n, each in self.variations.items() if each.normalisation}

    def varied_samples(self, variation: str) -> list[str]:
        listed = self.variations[variation].samples or self.variations[variation].files
        simulated = (name for name, sample in self.samples.items() if sample.simulated)
        return self.named_samples(listed) if listed else list(simulated)

    @property
    def event_variations(self) -> dict[str, Variation]:
        """Those that give each event a weight and a score, and so have branches in the ntuples."""
        return {name: each for name, each in self.variations.items() if not each.combination}

    @property
    def nuisances(self) -> Nuisances:
        """The variations, paired into parameters."""
        given = dict(self.templates.nuisances if self.templates else {})
        combined = [name for name, each in self.variations.items() if each.combination]
        sides = {name: [f"{name}Up", f"{name}Down"] for name in combined}
        return nuisances([*self.event_variations, *chain(*sides.values())], given | sides)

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
