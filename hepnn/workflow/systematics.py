"""The schema of `variations` and `templates`."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from hepnn.workflow.section import Formula, Formulas, Name, Section, Texts, refusal


class Variation(Section):
    """A systematic variation of the simulation. It is never trained on. Names that differ only
    in their side, such as `JESUp` and `JESDown`, form one nuisance parameter."""

    replace: dict[str, Formula] = {}
    """`{branch: another branch, or an expression of branches}`."""
    scale_factors: Formula | None = None
    """In place of each sample's own."""
    tree: str | None = None
    """Another tree of the same files."""
    files: dict[str, Texts] = {}
    """`{sample: files}`: other files with the same events."""
    samples: Texts = []
    """The samples that vary. Default: those under `files`, or else all simulation."""

    @property
    def aligned(self) -> bool:
        """Whether its entries are the nominal ones."""
        return not (self.tree or self.files)

    def applies_to(self, sample: str) -> bool:
        return sample in (self.samples or self.files or [sample])

    @model_validator(mode="after")
    def _varies(self) -> Self:
        if self.aligned and not self.replace and self.scale_factors is None:
            raise refusal("a variation needs 'replace', 'scale_factors', 'tree' or 'files'")
        return self


class Region(Section):
    """One histogram for each process and variation. Its expressions can use the run's outputs."""

    select: Formulas = []
    """Cuts beyond the workflow's."""
    variable: Formula | None = None
    """What is binned. Default: the signal's score, or else the first output."""
    bins: Annotated[int, Field(ge=1, le=1000)] | Annotated[list[float], Field(min_length=2)] = 10
    """A number of equal bins over `range`, or their edges. The outer bins hold the overflow."""
    range: tuple[float, float] = (0, 1)
    """For a number of bins."""

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        edges = self.bins if isinstance(self.bins, list) else self.range
        if any(low >= high for low, high in pairwise(edges)):
            raise refusal("edges have to ascend", "bins" if edges is self.bins else "range")
        return self


class Templates(Section):
    """Histograms for a fit. `variable`, `bins` and `range` may stand here, for all regions."""

    regions: dict[Name, Region] = {}
    """`{name: cut}`, or `{name: {select, variable, bins, range}}`. They must not overlap.
    Default: one region, `all`."""
    signal: Texts = []
    """The samples that the signal strength `mu` scales. Default: those of the signal classes."""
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
