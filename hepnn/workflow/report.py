"""The schema of `report`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, StrictBool

from hepnn.workflow.section import Formula, Section, choice, parsed, refusal
from hepnn.workflow.systematics import Binning

Figure = Literal["asimov", "ams", "punzi"]
Style = Literal["plain", "ATLAS", "CMS", "LHCb", "ALICE", "DUNE"]


def _with_binning(given: Any) -> Any:
    if isinstance(given, dict):
        return {text: {} if binning is None else binning for text, binning in given.items()}
    return {str(text): {} for text in (given if isinstance(given, list) else [given])}


def _switch_or_cut(given: Any) -> Any:
    """As a cut, `yes` would be an unknown branch and 0 would hide nothing of its own."""
    if isinstance(given, list | dict):
        raise refusal("give true, false or one cut, joining several with 'and' or 'or'")
    words = dict.fromkeys(["true", "yes", "on", "1"], True)
    words |= dict.fromkeys(["false", "no", "off", "0"], False)
    return words[word] if (word := str(given).lower()) in words else parsed(str(given))


class Report(Section):
    """How results are shown."""

    style: Annotated[Style, choice(Style)] = "plain"
    """The experiment whose mplhep style and label the plots get."""
    label: str = ""
    """Text beside the experiment's name, such as `Preliminary`."""
    energy: PositiveFloat | None = None
    """√s in TeV, for the label."""
    luminosity: PositiveFloat | None = None
    """In 1/fb, for the label alone. Default: the sum of the samples' different luminosities."""
    labels: dict[str, Annotated[str, Field(max_length=200)]] = {}
    """`{name or expression: what the plots show for it}`. Only these are read as mathtext."""
    plots: Annotated[dict[Formula, Binning], BeforeValidator(_with_binning)] = {}
    """Further expressions for which data is set against simulation: a list, or
    `{expression: edges}`, or `{expression: {bins, range}}`. An input may be given its bins here."""
    blind: Annotated[StrictBool | str, BeforeValidator(_switch_or_cut)] = True
    """Hide collision data at the scores that hold the best 90% of the signal. A cut, such as a mass
    window, is hidden as well as those."""
    background_uncertainty: NonNegativeFloat = 0
    """A relative uncertainty on the background, for the significance."""
    yields: tuple[PositiveFloat, PositiveFloat] | None = None
    """`[signal, background]`: the selected events that the significance assumes. Default: the
    samples' yields."""
    significance: Annotated[Figure, choice(Figure)] = "asimov"
    """What the best cut maximises. `ams` is the HiggsML challenge's, which adds 10 background
    events. `punzi` needs no signal yield."""
    punzi_sigma: PositiveFloat = 3
    """The significance that Punzi's figure of merit aims for."""

    @property
    def blinded_cut(self) -> str | None:
        return self.blind if isinstance(self.blind, str) else None
