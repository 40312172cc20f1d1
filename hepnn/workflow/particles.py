"""The schema of an entry under `particles`."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from hepnn.core.errors import ExpressionError
from hepnn.expressions.parsing import parse, quoted
from hepnn.workflow.section import Formula, Formulas, Section, Texts, choice, refusal

Algorithm = Literal["antikt", "kt", "cambridge"]
Units = Literal["GeV", "MeV"]
COMPONENTS = ("pt", "eta", "phi", "px", "py", "pz", "mass", "e")
_MOMENTA = ({"pt", "eta", "phi"}, {"px", "py", "pz"}, {"pt", "phi"}, {"px", "py"})


def _in_backticks(text: Any) -> Any:
    """A pattern that is no expression, such as PX_*. Only the file tells whether a*b is one."""
    if isinstance(text, str) and re.fullmatch(r"[\w.\[-]*\*[\w.\]-]*", text):
        try:
            parse(text)
        except ExpressionError:
            return quoted(text)
    return text


Member = Annotated[
    Formula, BeforeValidator(_in_backticks, json_schema_input_type=str | float | bool)
]
"""An expression, or a pattern of numbered columns."""


def _named(attributes: Any) -> Any:
    if isinstance(attributes, dict):
        return attributes
    names = attributes if isinstance(attributes, list | tuple) else [attributes]
    return {str(name).strip("`"): quoted(str(name).strip("`")) for name in names}


class Clustering(Section):
    """A jet definition."""

    algorithm: Annotated[Algorithm, choice(Algorithm)] = "antikt"
    """FastJet's algorithm."""
    radius: float = Field(0.4, gt=0, le=10)
    """The radius parameter."""
    min_pt: float = Field(20, ge=0)
    """In GeV."""


class Entry(Section):
    """One particle, or a list of them, per event."""

    source: Texts = Field([], alias="from")
    """A collection, another entry or an expression. Several are merged into one list. `jet*` makes
    one list of numbered columns, such as `jet1_pt` or `jet_pt_0`."""
    pt: Member | None = None
    """In place of `from`: `pt, eta, phi` or `px, py, pz`. Without `eta` or `pz` the particle is
    transverse-only. With no component at all, the entry is a list of its `attributes`. Beside
    `from`, a component replaces the stored one, as in `pt: 1.02 * pt`. Numbered columns are
    written as in `px: PX_*`."""
    eta: Member | None = None
    """Pseudorapidity."""
    phi: Member | None = None
    """Azimuth."""
    px: Member | None = None
    """Momentum along x."""
    py: Member | None = None
    """Momentum along y."""
    pz: Member | None = None
    """Momentum along the beam."""
    mass: Member | None = None
    """Default 0."""
    e: Member | None = None
    """The energy, in place of `mass`."""
    attributes: Annotated[
        dict[str, Member],
        BeforeValidator(_named, json_schema_input_type=list[str] | dict[str, Formula]),
    ] = {}
    """What the network sees beside the momentum: a list of names, or `{name: expression}`."""
    units: Annotated[Units, choice(Units)] | None = None
    """`MeV` converts the four-vector to GeV. Attributes and raw branches are never converted."""
    where: Formulas = []
    """Keeps the particles that pass."""
    clean: dict[str, PositiveFloat] = {}
    """`{other entry: ΔR}` drops particles that are closer than that to one of the others."""
    sort: Formula | None = None
    """Sorts by this, highest first. Default: the file's order."""
    max: PositiveInt | None = None
    """The network sees the first N (the hardest N of an unsorted list). Default: 100.
    Cuts and `count` see all."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"from": given} if isinstance(given, str | list) else given

    @property
    def components(self) -> dict[str, str]:
        return {name: text for name in COMPONENTS if (text := getattr(self, name)) is not None}

    @property
    def spelled_out(self) -> bool:
        """Whether the particles are made of their components and attributes alone."""
        return not self.source

    @model_validator(mode="after")
    def _complete(self) -> Self:
        given = set(self.components)
        momentum = given - {"mass", "e"}
        if momentum & {"pt", "eta", "phi"} and momentum & {"px", "py", "pz"} and self.source:
            raise refusal("replace some of pt, eta and phi, or some of px, py and pz")
        if self.source and self.units == "MeV" and given - {"mass"}:
            raise refusal(
                "it is unclear whether these components are in MeV. Give 'from' and 'units' in one "
                "entry, and change the components, in GeV, in a second that takes from it"
            )
        if {"mass", "e"} <= given:
            raise refusal("give 'mass' or 'e', not both")
        if self.spelled_out and (given or not self.attributes) and momentum not in _MOMENTA:
            raise refusal("a particle needs 'from', or pt, eta, phi, or px, py, pz, or pt, phi")
        if not self.source and len(momentum) == 2 and given != momentum:
            raise refusal("a particle with a mass or an energy needs eta or pz too")
        return self


class Constituents(Entry):
    """The particles inside each jet, as `jet.constituents`. Also takes a particle's keys. For
    Delphes' jets, which refer to their constituents, `constituents: true` is enough."""

    index: Formula | None = None
    """For each constituent, its jet's index in the jets' collection; or for each jet, the list
    of its constituents' indices. Default: Delphes' references, such as `Jet.Constituents`."""
    within: PositiveFloat | None = None
    """In place of `index`: all particles within this ΔR of the jet's axis."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {} if given is True else super().expand(given)

    @property
    def spelled_out(self) -> bool:
        return not self.source and (bool(self.components) or self.within is not None)

    @model_validator(mode="after")
    def _linked(self) -> Self:
        both = self.index is not None and self.within is not None
        neither = self.index is None and self.within is None
        if both or (neither and self.components and not self.source):
            raise refusal("constituents need either 'index' or 'within'")
        return self


class Particle(Entry):
    """One particle, or a list of them, per event."""

    constituents: Constituents | None = None
    """For jets: where their constituents are."""
    cluster: Clustering | None = None
    """Makes jets, with `constituents`, of the particles that `from` names. The other keys then
    apply to the jets."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.cluster and (self.constituents or not self.source or self.components or self.units):
            raise refusal(
                "'cluster' needs 'from', and takes no 'constituents', 'units' or components"
            )
        return self
