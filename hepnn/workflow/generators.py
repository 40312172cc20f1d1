"""The schema of generated samples."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from hepnn.workflow.section import Name, Section, refusal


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


Generator = Annotated[Decays | Vectors, Field(discriminator="type")]
