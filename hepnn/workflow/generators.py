"""The schema of generated samples."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from hepnn.workflow.particles import Clustering
from hepnn.workflow.section import Name, Section, Texts, one_or_more, refusal

LHE_FILE = "beams:lhef"
_SKIP = "beams:nskiplhefatinit"
_NAMES_FILE = re.compile(rf"{LHE_FILE}|slha:file|heavyion[ab]:externalnucleusfile")
_MAY_NAME_FILE = re.compile(r"pdf:\w*setb?")  # a number, a grid of Pythia's own, or the user's
_UNTRACKED = re.compile(r"alpgen:file|beams:(lhefheader|newlhefsameinit)|.*initfile")
Chance = Annotated[float, Field(ge=0, le=1)]


class Generated(Section):
    events: PositiveInt
    """How many events to make."""
    seed: NonNegativeInt | None = None
    """Default: derived from the sample's name, so that samples differ."""


class Decays(Generated):
    """A toy: one parent per event, decaying by phase space. Gives `Daughter`, a list with
    `charge`, the true `Parent`, and `event`."""

    type: Literal["decays"]
    mass: PositiveFloat | tuple[PositiveFloat, PositiveFloat] = 91.1876
    """A resonance's mass in GeV, or `[low, high]` for a non-resonant spectrum."""
    width: NonNegativeFloat = 0
    """The resonance's Breit-Wigner width."""
    slope: float = 0
    """A non-resonant spectrum falls as exp(−slope · mass); 0 is flat."""
    daughters: list[NonNegativeFloat | str] = Field(["mu-", "mu+"], min_length=2, max_length=6)
    """Particle names, or masses in GeV."""
    pt: NonNegativeFloat = 30
    """The parent's mean transverse momentum, from an exponential."""
    rapidity: NonNegativeFloat = 1
    """The width of the parent's Gaussian rapidity."""
    smear: float = Field(0, ge=0, le=1)
    """The relative resolution of the daughters' pT."""
    mixed: bool = False
    """Take each daughter from another event. Each keeps its spectrum, and they share no parent."""

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if isinstance(self.mass, tuple) and self.mass[0] >= self.mass[1]:
            raise refusal("a range is [low, high]", "mass")
        return self


class Vectors(Generated):
    """Independent, uniformly distributed numbers, and `event`."""

    type: Literal["vectors"]
    ranges: dict[Name, tuple[float, float]] = dict.fromkeys(("px", "py", "pz"), (-100, 100))
    """`{branch: [low, high]}`. Names such as `a_pt`, `a_eta`, `a_phi` make a collection `a`."""

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        for name, (low, high) in self.ranges.items():
            if low > high:
                raise refusal("a range is [low, high]", "ranges", name)
        return self


class Neutrinos(Generated):
    """A toy detector's two views, `view_xz` and `view_yz`, each 24 × 24 numbers; and `event`."""

    type: Literal["neutrinos"]
    interaction: Literal["numu", "nue", "neutral"]
    """A long track, a shower, or only hadrons."""


class Muons(Generated):
    """A toy muon's hits: `hit_time` in ns, `hit_x` and the height `hit_y` in m; and `event`."""

    type: Literal["muons"]
    direction: Literal["up", "down"]
    """Which way it flies."""
    time_resolution: NonNegativeFloat = 20
    """In ns."""


class GeneratedJets(Clustering):
    """Jets of the visible final particles. Gives `Jet`, and `Constituent` with the index `jet`."""

    max_pt: PositiveFloat | None = None
    """In GeV."""
    max_eta: PositiveFloat | None = None
    """The largest absolute η."""
    match: Annotated[list[PositiveInt], one_or_more(int)] = []
    """PDG ids, of either sign. Keeps the jets with such a hard-process particle within `radius`,
    and stores its id as `Jet_parton`."""
    contained: bool = False
    """The matched particle's visible decay products have to be within `radius` too."""
    btag: tuple[Chance, Chance, Chance] | None = None
    """The chances that a b jet, a c jet and any other get `Jet_btag` = 1, such as
    `[0.75, 0.1, 0.01]`. The flavour is that of a quark above 5 GeV within `radius`."""


class Pythia(Generated):
    """Pythia 8. Gives `particles`, `weight`, `event` and the cross section."""

    type: Literal["pythia"]
    settings: Texts
    """Pythia's own lines, such as `Top:gg2ttbar = on`, or a map of them. Files, such as that of
    `Beams:LHEF`, are relative to the workflow file."""
    slha: str | None = None
    """A spectrum and decay table in the SLHA format, as text."""
    jets: GeneratedJets | None = None
    """Cluster jets while generating, so that only they need storing."""
    record: Literal["full", "final", "hard"] | None = None
    """What `particles` holds: everything, the hard process and the final state, or the hard
    process alone. Default: `hard` with `jets`, else `full`."""
    smear: float = Field(0, ge=0, le=1)
    """The relative pT resolution of the visible final particles."""
    smear_angle: float = Field(0, ge=0, le=1)
    """Their resolution in η and in φ."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        lines = given.get("settings") if isinstance(given, dict) else None
        if isinstance(lines, dict):
            return {**given, "settings": [f"{key} = {value}" for key, value in lines.items()]}
        if isinstance(lines, str):
            return {**given, "settings": [line for line in lines.splitlines() if line.strip()]}
        return given

    @model_validator(mode="after")
    def _plain_settings(self) -> Self:
        for position, line in enumerate(self.settings):
            if not re.fullmatch(r"\s*\w+(:+[\w+()\[\]-]+)+ *[= ][^\n\r]+", line):
                raise refusal(
                    f"'{line}' isn't of the form Group:name = value", "settings", position
                )
            # These would load a library that the workflow names, or undo the seeding.
            if re.search(r"plugin|lhapdf|^\s*random:", line, re.IGNORECASE):
                message = "plugins, LHAPDF and Random settings are refused; use 'seed' for the last"
                raise refusal(message, "settings", position)
            if _UNTRACKED.fullmatch(_split(line)[0]):
                message = (
                    "Pythia runs in blocks, which can't share this file. Give hard events as one "
                    "whole LHE file, in Beams:LHEF"
                )
                raise refusal(message, "settings", position)
        if (self.value(LHE_FILE) is not None) != (self.value("beams:frametype") == "4"):
            raise refusal("Beams:LHEF and 'Beams:frameType = 4' need each other", "settings")
        if not (self.value(_SKIP) or "0").isdigit():
            raise refusal("Beams:nSkipLHEFatInit is a number of events", "settings")
        return self

    def value(self, name: str) -> str | None:
        """What the last line with this lower-case name sets."""
        return dict(map(_split, self.settings)).get(name)

    @property
    def skipped_events(self) -> int:
        return int(self.value(_SKIP) or 0) if self.value(LHE_FILE) else 0

    def with_files(self, change: Callable[[str, str], str], folder: Path = Path()) -> Self:
        """A copy in which each file that a setting names is `change(name, folder / file)`."""
        lines = []
        for line in self.settings:
            name, value = _split(line)
            grid = re.sub(r"(?i)^lhagrid1:", "", value)
            path = folder / Path(grid).expanduser()
            is_grid = _MAY_NAME_FILE.fullmatch(name) and not grid.isdigit() and path.is_file()
            if is_grid or (_NAMES_FILE.fullmatch(name) and value != "void"):
                key = re.split(r"[ =]", line.strip())[0]
                lines.append(f"{key} = {value.removesuffix(grid)}{change(name, str(path))}")
            else:
                lines.append(line)
        return self.model_copy(update={"settings": lines})


def _split(line: str) -> tuple[str, str]:
    """A setting's name, as Pythia matches it, and its value without a comment."""
    name, value = re.split(r" *[= ] *", line.strip() + " ", maxsplit=1)
    return re.sub(":+", ":", name.lower()), re.sub(r"\s[!#].*", "", value).strip()


Generator = Annotated[Decays | Vectors | Pythia | Neutrinos | Muons, Field(discriminator="type")]
