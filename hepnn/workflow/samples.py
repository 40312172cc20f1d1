"""The schema of a sample."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator
from pydantic.json_schema import SkipJsonSchema

from hepnn.workflow.generators import Generator
from hepnn.workflow.section import (
    Formula,
    Formulas,
    Name,
    ScaleFactors,
    Section,
    Text,
    Texts,
    choice,
    refusal,
)

Use = Literal["train", "test", "predict", "data"]


def _in_memory(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return False
    return not isinstance(value, str | os.PathLike | int | float | None)


class Sample(Section):
    """Files, or generated events, that belong to one process."""

    files: Texts = []
    """A path, glob or URL, or a list of them, relative to the workflow file. A text file may list
    them too."""
    friends: Texts = []
    """Trees with the same entries as `files`, whose branches can be used: paths or globs, such as
    `btag/*.root` or `file.root:tree`. Each is paired with its file by name."""
    generate: Generator | None = None
    """Settings of a generator, in place of `files`."""
    arrays: SkipJsonSchema[Any] = Field(None, exclude=True)
    tree: str | None = None
    """The TTree, RNTuple or HDF5 group. Needed only if the file has several. A glob such as
    `DF_*/O2tree` joins those that it matches."""
    columns: Texts = []
    """The column names of a CSV file that has no header, or of the last axis of an HDF5 or NumPy
    array."""
    use: Annotated[Use, choice(Use)] = "train"
    """`predict` is simulation that is only scored; `data` is collisions."""
    collisions: bool = False
    """Marks a training sample that is real data, as sidebands are. No variation applies to it
    unless it is listed, and the plots don't say `Simulation`."""
    process: str | None = None
    """What stacks, templates and datacards group by. Default: the sample's name."""
    label: str | None = None
    """The sample's class. Default: its process."""
    weight: Formula | None = None
    """The generator weight, whose sum normalises the sample. Default: a generator file's nominal
    weight, or a usual branch such as `genWeight` or `mcWeight`; else 1. `1` means unweighted.
    Collisions have none, unless it is given, as an sWeight is."""
    scale_factors: ScaleFactors | None = None
    """Corrections to the weight: an expression, a list or `{name: expression}`. They are
    multiplied, and are never part of Σw."""
    luminosity: PositiveFloat | None = None
    """In 1/fb, in place of the workflow's."""
    lumi_mask: Text | None = None
    """For collisions: a golden JSON, which keeps the certified `run` and `luminosityBlock`."""
    cross_section: PositiveFloat | None = None
    """In pb. Needs `luminosity`. Default: the generator file's own."""
    sum_of_weights: Annotated[PositiveFloat | str, Field(union_mode="left_to_right")] | None = None
    """Σw before any cut: a number, `Tree/branch`, `histogram[bin]` (ROOT's bin number, or a bin
    label), or `events` for the sum over the entries. Default: `Runs/genEventSumw`."""
    train_share: PositiveFloat | None = None
    """This sample's share of its class in training. Samples without one divide what is left of 1
    by their yields; if all have one, only the ratios count. Yields are unaffected."""
    parameters: dict[Name, float] = {}
    """`{mass: 500}` for a parameterised network. Other samples draw from the signals' values, and
    each event gets a score for each value."""
    select: Formulas = []
    """Cuts for this sample alone."""
    rename: dict[str, str] = {}
    """`{name in the file: name used}`, for the files that have the name."""
    defaults: dict[str, bool | int | float] = {}
    """`{branch: value}` for a branch that some files lack."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, Sample):
            return given
        if not isinstance(given, dict):
            return {"arrays" if _in_memory(given) else "files": given}
        if _in_memory(given.get("files")):
            return {**given, "files": None, "arrays": given["files"]}
        if "arrays" not in given and any(hasattr(v, "__array__") for v in given.values()):
            return {"arrays": given}
        return given

    @property
    def simulated(self) -> bool:
        return self.use != "data" and not self.collisions

    @property
    def factors(self) -> tuple[str, ...]:
        """The expressions of `scale_factors`."""
        given = self.scale_factors
        return tuple(given.values() if isinstance(given, dict) else given or ())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.files) + (self.generate is not None) + (self.arrays is not None) != 1:
            raise refusal("a sample needs either 'files' or 'generate'")
        if self.friends and not self.files:
            raise refusal("only a sample with 'files' can have friends", "friends")
        for key in ("scale_factors", "cross_section", "sum_of_weights"):
            if self.use == "data" and getattr(self, key) is not None:
                raise refusal(f"collision data isn't scaled, so it takes no {key}", key)
        if self.lumi_mask and self.simulated:
            raise refusal("it is for 'use: data', or 'collisions: true'", "lumi_mask")
        if self.train_share and self.use != "train":
            raise refusal(
                f"a sample with 'use: {self.use}' has no share in training", "train_share"
            )
        return self
