"""The schema of `model`, `train` and `split`. None stands for a default that suits the data."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from hepnn.workflow.section import Formula, Formulas, Section, Texts, choice, one_or_more, refusal

Activation = Literal["relu", "silu", "gelu", "tanh", "sigmoid"]
Features = Literal["auto", "cartesian", "polar"]
Block = Literal["plain", "maxout", "network_in_network", "inception", "residual"]
Optimizer = Literal["muon", "adam"]
Schedule = Literal["linear", "cosine", "constant"]
Loss = Literal["cross_entropy", "mse", "mae", "huber"]
Precision = Literal["auto", "float32", "bfloat16"]
NegativeWeights = Literal["signed", "absolute", "drop"]
Widths = Annotated[
    list[Annotated[int, Field(gt=0, le=16384)]], one_or_more(int), Field(max_length=64)
]


def _share(value: float) -> float:
    if value >= 1 and value % 1:
        raise refusal("give a fraction below 1, or a whole number of events")
    return int(value) if value >= 1 else value


def _with_bins(given: Any) -> Any:
    if isinstance(given, dict):
        return given
    return dict.fromkeys(map(str, given if isinstance(given, list) else [given]), 20)


Bins = Annotated[int, Field(ge=2, le=1000)] | Annotated[list[float], Field(min_length=2)]
Share = Annotated[NonNegativeFloat, AfterValidator(_share)]


class Model(Section):
    """The network."""

    type: str | None = None
    """`dnn`, `siamese`, `interaction`, `lstm`, `cnn` or a plugin's name. Default: `cnn` for
    images, `lstm` for lists without momenta, `interaction` for two or more particles, else `dnn`.
    It is `dnn` too if `features` is set or a target is an azimuth, px or py."""
    hidden: Widths | None = None
    """Widths of the last, dense layers. With this given, a `dnn` is exactly that plain stack."""
    nodes: int | None = Field(None, gt=0, le=4096)
    """`dnn`, `interaction`, `lstm`: the size of a layer or state."""
    depth: int | None = Field(None, gt=0, le=32)
    """`dnn`, `interaction`, `lstm`: the number of layers or blocks."""
    members: int | None = Field(None, gt=0, le=64)
    """`dnn`: how many networks train side by side and are averaged."""
    activation: Annotated[Activation, choice(Activation)] | None = None
    """Between the layers."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """The share of nodes dropped in training. Default: 0."""
    features: Annotated[Features, choice(Features)] | None = None
    """What a particle becomes: `auto` (the default) derives logarithms and pair invariants;
    `cartesian` and `polar` give the bare components. For `dnn`, `siamese` and `lstm`."""
    particle_hidden: Widths | None = None
    """`siamese`: widths of each particle's tower."""
    shared: bool | None = None
    """`siamese` (default true), `cnn` (default false): one tower for all particles or views."""
    symmetric: bool | None = None
    """`siamese`: exactly symmetric under exchange of the single particles."""
    bidirectional: bool | None = None
    """`lstm`: also read each list backwards."""
    pixels: int | None = Field(None, ge=4, le=512)
    """`cnn`: pixels along each side of a jet image. Default: 32."""
    width: PositiveFloat | None = None
    """`cnn`: a jet image's side in η and φ. Default: what holds 99% of the particles."""
    channels: Texts | None = Field(None, min_length=1)
    """`cnn`: what a jet image holds: `pt`, `count`, or attributes, which are weighted by pT."""
    filters: Widths | None = None
    """`cnn`: filters in each stage. A stage halves the image."""
    block: Annotated[Block, choice(Block)] | None = None
    """`cnn`: what each stage applies. Default: `residual`."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given


class Train(Section):
    """The training recipe. What is left unset is chosen for the network and the data's size."""

    epochs: PositiveInt | None = None
    """Passes over the training events. The best epoch on the validation events is kept."""
    steps: PositiveInt | None = None
    """Optimiser steps per fold, in place of `epochs`."""
    max_time: PositiveFloat | None = None
    """Seconds for all training. The schedule is fitted to it, and the run's `workflow.yaml`
    records the `steps` that this gave."""
    batch_size: PositiveInt | None = None
    """Events per step."""
    optimizer: Annotated[Optimizer, choice(Optimizer)] | None = None
    """`muon` orthogonalises the updates of hidden layers and uses Adam for the rest."""
    learning_rate: PositiveFloat | None = None
    """The peak rate."""
    schedule: Annotated[Schedule, choice(Schedule)] = "linear"
    """How the rate decays. `constant` also has no warm-up."""
    weight_decay: NonNegativeFloat | None = None
    """Decoupled from the gradient, as in AdamW."""
    patience: PositiveInt | None = None
    """Stop after this many epochs without a better validation loss."""
    loss: Annotated[Loss, choice(Loss)] | None = None
    """Default: `cross_entropy` to classify, `mse` to regress."""
    negative_weights: Annotated[NegativeWeights, choice(NegativeWeights)] = "signed"
    """How training treats them. Yields, plots and metrics always keep the sign."""
    reweight: Annotated[dict[Formula, Bins], BeforeValidator(_with_bins)] = {}
    """Expressions whose joint spectrum is made the same in all classes, for training only: a list,
    or `{expression: bins}` with a number of equally filled bins (default 20) or their edges."""
    precision: Annotated[Precision, choice(Precision)] = "auto"
    """Of the products in training. `auto` is bfloat16 for classifiers where the hardware has it.
    Scoring is always float32."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """`auto` is `cuda` if there is one, else `cpu`."""
    seed: int = Field(0, ge=0, lt=2**32)
    """For initial weights and batches. Folds don't depend on it."""

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs and self.steps:
            raise refusal("give 'epochs' or 'steps', not both", "steps")
        return self


class Split(Section):
    """Which events train, validate and test."""

    folds: int | None = Field(None, ge=2, le=100)
    """Each fold is scored by a network trained on the others. Default: 3."""
    test: Share | None = None
    """A single hold-out in place of folds, as a fraction or a count. Default 0 where a sample has
    `use: test`."""
    validation: Share = 0.1
    """The part of each network's training events that chooses its best epoch."""
    event_id: Formulas | None = None
    """What is hashed to give the fold. Default: the usual id branches, else the raw inputs."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.folds is not None and self.test is not None:
            raise refusal("give 'folds' or 'test', not both", "test")
        return self
