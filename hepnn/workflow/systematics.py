"""The schema of `variations` and `templates`."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from hepnn.workflow.samples import Sample
from hepnn.workflow.section import Formula, Formulas, Name, ScaleFactors, Section, Texts, refusal

COMBINATIONS = ("envelope", "rms", "hessian")
_KINDS = ("replace", "scale_factors", "multiply", "normalisation", *COMBINATIONS, "tree", "files")
Bins = Annotated[int, Field(ge=1, le=1000)] | Annotated[list[float], Field(min_length=2)]


class Variation(Section):
    """A systematic variation of the simulation. It is never trained on. Names that differ only
    in their side, such as `JESUp` and `JESDown`, form one nuisance parameter."""

    replace: dict[str, Formula] = {}
    """`{branch: another branch, or an expression of branches}`."""
    scale_factors: ScaleFactors | None = None
    """In place of each sample's own. A map replaces only the factors that it names."""
    multiply: Formula | None = None
    """A further factor on the weight."""
    normalisation: PositiveFloat | None = None
    """A factor on the yield, such as 1.016, which a fit takes as log-normal."""
    envelope: Formulas = []
    """Factors on the weight, as a list of expressions or one expression for a list. Each gives a
    histogram, and the two sides are the highest and the lowest in each bin."""
    rms: Formulas = []
    """The same, where the shift is their standard deviation: for the replicas of a PDF."""
    hessian: Formulas = []
    """The same, where their shifts add in quadrature: for a PDF's symmetric eigenvectors."""
    shape_only: bool = False
    """Scales the varied events so that each sample keeps its selected yield."""
    tree: str | None = None
    """Another tree of the same files."""
    files: dict[str, Texts] = {}
    """`{sample: files}`: other files with the same events."""
    friends: dict[str, Texts] = {}
    """`{sample: friends}` of that `tree` or those `files`, for each sample that has friends."""
    samples: Texts = []
    """The samples or processes that vary. Default: those under `files`, or else all simulation."""

    @property
    def aligned(self) -> bool:
        """Whether its entries are the nominal ones."""
        return not (self.tree or self.files)

    @property
    def only_weights(self) -> bool:
        """Whether the rows and their scores are the nominal ones."""
        return self.aligned and not self.replace

    @property
    def combination(self) -> str | None:
        """Which of COMBINATIONS it is. Such a variation has histograms, and no event weight."""
        return next((key for key in COMBINATIONS if getattr(self, key)), None)

    def factors(self, sample: Sample) -> tuple[str, ...]:
        """The sample's scale factors in this variation."""
        given, own = self.scale_factors, sample.scale_factors
        if isinstance(given, dict):
            given = (
                [given.get(name, x) for name, x in own.items()] if isinstance(own, dict) else own
            )
        more = [self.multiply, self.normalisation and repr(self.normalisation)]
        return (*(sample.factors if given is None else given), *map(str, filter(None, more)))

    @model_validator(mode="after")
    def _varies(self) -> Self:
        kinds = [key for key in _KINDS if getattr(self, key)]
        if not kinds:
            raise refusal(f"a variation needs one of {', '.join(map(repr, _KINDS))}")
        if (alone := set(kinds) & {"normalisation", *COMBINATIONS}) and len(kinds) > 1:
            raise refusal(f"'{min(alone)}' is a variation of its own; give the rest another name")
        if self.friends and self.aligned:
            raise refusal("it is for a variation with 'tree' or 'files'", "friends")
        if self.normalisation and self.shape_only:
            raise refusal("a 'normalisation' has no shape", "shape_only")
        if self.normalisation and self.normalisation < 0.3:
            factor = 1 + self.normalisation
            raise refusal(f"it is a factor: for that share write {factor:g}", "normalisation")
        return self


class Binning(Section):
    """A histogram's bins. The outer ones hold the overflow."""

    bins: Bins | Literal["auto"] | None = None
    """A number of equal bins over `range`, their edges, or `auto`. Default: 10 for `hepnn
    templates`, and else `auto`."""
    range: tuple[float, float] | None = None
    """For a number of bins. Default for templates: 0 to 1."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        given = given if isinstance(given, dict | Binning) else {"bins": given}
        if isinstance(given, dict) and str(given.get("bins")).lower() == "auto":
            return given | {"bins": "auto"}
        return given

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        edges = self.bins if isinstance(self.bins, list) else self.range or ()
        if any(low >= high for low, high in pairwise(edges)):
            raise refusal("edges have to ascend", "bins" if edges is self.bins else "range")
        return self


class Region(Binning):
    """One histogram for each process and variation. Its expressions can use the run's outputs, and
    its outer bins hold the overflow."""

    select: Formulas = []
    """Cuts beyond the workflow's."""
    variable: Formula | None = None
    """What is binned. Default: the signal's score, or else the first output."""


class Templates(Section):
    """Histograms for a fit. `variable`, `bins` and `range` may stand here, for all regions."""

    regions: dict[Name, Region] = {}
    """`{name: cut}`, or `{name: {select, variable, bins, range}}`. They must not overlap.
    Default: one region, `all`."""
    signal: Texts = []
    """The samples or processes that the signal strength `mu` scales. Default: those of the signal
    classes."""
    floating: Texts = []
    """The background processes whose normalisation is free in the fit, as `norm_<process>`."""
    nuisances: dict[Name, Annotated[Texts, Field(min_length=1, max_length=2)]] = {}
    """`{parameter: [up, down]}` for variations whose names don't say how they pair. A single
    variation is mirrored."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        regions = given.get("regions") or {"all": {}}
        if not isinstance(regions, dict):
            return given
        common = {key: given[key] for key in ("variable", "bins", "range") if key in given}
        return {key: value for key, value in given.items() if key not in common} | {
            "regions": {
                name: common | (own if isinstance(own, dict) else {"select": own})
                for name, own in regions.items()
            }
        }
