"""The schema of `model`, `train` and `split`. None stands for a default that suits the data."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_serializer,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from hepnn.core.names import COMMON_MODEL_KEYS
from hepnn.workflow.section import (
    Formula,
    Formulas,
    Section,
    Text,
    Texts,
    choice,
    one_or_more,
    refusal,
)

Activation = Literal["relu", "silu", "gelu", "tanh", "sigmoid", "prelu"]
Init = Literal["glorot", "he", "lecun", "orthogonal"]
Method = Literal["autoencoder", "rbm"]
Features = Literal["auto", "cartesian", "polar"]
Block = Literal["plain", "maxout", "network_in_network", "inception", "residual"]
Optimizer = Literal["muon", "soap", "adam", "sgd", "momentum", "nesterov", "rprop", "rmsprop"]
Schedule = Literal["linear", "cosine", "constant"]
Loss = Literal["cross_entropy", "mse", "mae", "huber"]
Precision = Literal["auto", "float32", "bfloat16"]
NegativeWeights = Literal["signed", "absolute", "drop"]
BUILT_IN = ("dnn", "siamese", "interaction", "lstm", "cnn", "autoencoder", "bdt", "assigner")
Widths = Annotated[
    list[Annotated[int, Field(gt=0, le=16384)]], one_or_more(int), Field(max_length=64)
]

DEVICES = r"^(auto|cpu|cuda(:\d+)?)$"


def _share(value: float) -> float:
    if value >= 1 and value % 1:
        raise refusal("give a fraction below 1, or a whole number of events")
    return int(value) if value >= 1 else value


def _with_bins(given: Any) -> Any:
    if isinstance(given, dict):
        return given
    return dict.fromkeys(map(str, given if isinstance(given, list) else [given]), 20)


def _with_strength(given: Any) -> Any:
    if isinstance(given, dict):
        return given
    return dict.fromkeys(map(str, given if isinstance(given, list) else [given]), 40)


Side = Literal["signal", "background"]
Strengths = NonNegativeFloat | Annotated[dict[Side, NonNegativeFloat], Field(min_length=1)]
Bins = Annotated[int, Field(ge=2, le=1000)] | Annotated[list[float], Field(min_length=2)]
Share = Annotated[NonNegativeFloat, AfterValidator(_share)]
RANDOM_START = "none"


class Model(Section):
    """The network."""

    type: str | None = None
    """`dnn`, `siamese`, `interaction`, `lstm`, `cnn`, `autoencoder`, `bdt`, `assigner` or a
    plugin's name. Default: `assigner` for `assign`, `cnn` for images, `lstm` for lists without
    momenta, `interaction` for two or more particles, else `dnn`. It is `dnn` too if `features` is
    set or a target is an azimuth, px or py."""
    hidden: Widths | None = None
    """Widths of the last, dense layers. With these, a `dnn` is that multilayer perceptron (MLP)."""
    nodes: int | None = Field(None, gt=0, le=4096)
    """`dnn`, `interaction`, `assigner`, `lstm`: the size of a layer or state."""
    depth: int | None = Field(None, gt=0, le=32)
    """`dnn`, `interaction`, `assigner`, `lstm`: the number of layers or blocks. `bdt`: of a tree,
    up to 10."""
    message: int | None = Field(None, gt=0, le=4096)
    """`interaction`, `assigner`: how many of a state's numbers the related states hear."""
    packed: bool | None = None
    """`interaction`: whether a short list leaves its empty places to the other lists' particles."""
    anchors: int | None = Field(None, gt=0, le=1024)
    """`interaction` with over 24 particles: with how many of the hardest each one pairs."""
    members: int | None = Field(None, gt=0, le=64)
    """`dnn`: how many networks train side by side and are averaged."""
    bins: int | None = Field(None, ge=2, le=256)
    """`dnn`: into how many quantiles each input is cut."""
    curves: int | None = Field(None, gt=0, le=16)
    """`dnn`: how many piecewise-linear functions of each input are learned."""
    activation: Annotated[Activation, choice(Activation)] | None = None
    """Between the layers."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """The share of nodes dropped in training. Default: 0."""
    features: Annotated[Features, choice(Features)] | None = None
    """What a particle becomes: `auto` (the default) derives logarithms and pair invariants;
    `cartesian` and `polar` give the bare components. Not for `interaction` and `cnn`."""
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
    latent: int | None = Field(None, gt=0, le=4096)
    """`autoencoder`: the size of the code. Default: a third of the inputs; if sparse, twice."""
    sparsity: float | None = Field(None, gt=0, lt=0.5)
    """`autoencoder`: makes the code sparse, with this mean activation of each node."""
    write_latent: bool | None = None
    """`autoencoder`: also write the code, as `latent_0`, `latent_1`, ..."""
    trees: int | None = Field(None, gt=0, le=20_000)
    """`bdt`: the most trees. Validation events choose how many are kept."""
    init: Annotated[Init, choice(Init)] | None = None
    """Variance-preserving initial weights, with zero biases. Default: `glorot` for a `dnn`
    that regresses, else torch's own."""
    ensemble: int | None = Field(None, ge=1, le=100)
    """Bagging: this many networks, each on a bootstrap of the events. The output is their mean,
    and `<output>_spread` their standard deviation."""
    options: SkipJsonSchema[dict[str, JsonValue] | None] = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        given = {"type": given} if isinstance(given, str) else given
        if not isinstance(given, dict) or str(given.get("type") or "dnn").lower() in BUILT_IN:
            return given
        # A plugin's `width` or `depth` is its own, whatever the built-in networks mean by it.
        own = {
            key: value
            for key, value in given.items()
            if key not in (*COMMON_MODEL_KEYS, "options") and value is not None
        }
        known = {key: given.get(key) for key in (*COMMON_MODEL_KEYS, "options")}
        return known | {"options": (known.get("options") or {}) | own}

    @model_serializer(mode="wrap")
    def _as_written(self, plain: Any) -> dict[str, Any]:
        """A plugin's own keys stand beside the others."""
        data = plain(self)
        own = data.pop("options", None) or {}
        return {**data, **own}


class Pretrain(Section):
    """Trains an MLP's hidden layers one by one, without labels, before the usual training.
    The method's name alone will do."""

    method: Annotated[Method, choice(Method)] = "autoencoder"
    """Each layer as a denoising autoencoder, or as a restricted Boltzmann machine."""
    steps: PositiveInt = 1000
    """For each layer."""
    samples: Texts = []
    """Samples with `use: predict` or `use: data` whose events take part too."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"method": given} if isinstance(given, str) else {} if given is True else given


class Teacher(Section):
    """Distillation: learn a finished run's outputs, fold by fold. Its folder alone will do."""

    run: Text
    """The run's folder, relative to the workflow file. Its folds replace `split.folds`."""
    temperature: PositiveFloat = 2
    """Softens both networks' class probabilities in the loss."""
    truth: float = Field(0.1, ge=0, le=1)
    """The share of the loss that is for the true labels or targets."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"run": given} if isinstance(given, str | os.PathLike) else given


class Train(Section):
    """The training recipe. What is left unset is chosen for the network and the data's size."""

    epochs: PositiveInt | None = None
    """Passes over the training events. The best epoch on the validation events is kept."""
    steps: PositiveInt | None = None
    """Optimiser steps per fold, in place of `epochs`."""
    planned_steps: PositiveInt | None = None
    """For replaying a run whose `max_time` cut its schedule short after a third of these."""
    max_time: PositiveFloat | None = None
    """Seconds for all training. The schedule is fitted to it, and the run's `workflow.yaml`
    records the `steps` that this gave."""
    batch_size: PositiveInt | None = None
    """Events per step."""
    optimizer: Annotated[Optimizer, choice(Optimizer)] | None = None
    """Default: `soap` for an MLP that regresses, else `muon`."""
    learning_rate: PositiveFloat | None = None
    """The peak rate. The default suits the optimiser."""
    schedule: Annotated[Schedule, choice(Schedule)] = "linear"
    """How the rate decays. `constant` also has no warm-up."""
    weight_decay: NonNegativeFloat | None = None
    """Decoupled from the gradient, as in AdamW."""
    averaging: float | None = Field(None, ge=0, lt=1)
    """The decay of the running average of the weights, which is what is kept. 0 is none."""
    revive: bool | None = None
    """Replace an MLP's dead nodes, and in a regression its least useful. Default: true."""
    patience: PositiveInt | None = None
    """Stop after this many epochs without a better validation loss."""
    loss: Annotated[Loss, choice(Loss)] | None = None
    """Default: `cross_entropy` to classify, `mse` to regress."""
    negative_weights: Annotated[NegativeWeights, choice(NegativeWeights)] = "signed"
    """How training treats them. Yields, plots and metrics always keep the sign."""
    reweight: Annotated[dict[Formula, Bins], BeforeValidator(_with_bins)] = {}
    """Expressions whose joint spectrum is made the same in all classes, for training only: a list,
    or `{expression: bins}` with a number of equally filled bins (default 20) or their edges."""
    decorrelate: Annotated[dict[Formula, Strengths], BeforeValidator(_with_strength)] = {}
    """An expression, or `{expression: strength}` (default 40): penalises the background's distance
    correlation between the score and it. `{expression: {signal: 40}}` is for a flat signal
    efficiency, and may name `background` too."""
    pretrain: Pretrain | None = None
    """Unsupervised pre-training."""
    teacher: Teacher | None = None
    """A run to distil."""
    start_from: Text | None = None
    """Fine-tuning: a finished run's folder, relative to the workflow file. Each fold's network
    starts from that run's network of the same fold. `none` is a random start, also for an
    `interaction` network, which otherwise starts from pre-trained weights."""
    uncertainty: bool = False
    """A regression also writes `<target>_sigma`: the half-width that holds the true value in 68% of
    such events. A second network learns it, so the prediction stays as it is."""
    extensions: dict[str, JsonValue] = {}
    """`{name: settings}` for registered extensions."""
    precision: Annotated[Precision, choice(Precision)] = "auto"
    """Of the products in training. `auto` is bfloat16 for classifiers where the hardware has it.
    Scoring is always float32."""
    device: str = Field("auto", pattern=DEVICES)
    """`auto` is `cuda` if there is one, else `cpu`."""
    seed: int = Field(0, ge=0, lt=2**32)
    """For initial weights and batches. Folds don't depend on it."""
    checkpoint: NonNegativeFloat = 30
    """Seconds between checkpoints."""

    def decorrelated(self, side: str) -> dict[str, float]:
        """The strength for each expression that the score of that class shouldn't depend on."""
        given = {
            text: x if isinstance(x, dict) else {"background": x}
            for text, x in self.decorrelate.items()
        }
        return {text: x for text, own in given.items() for key, x in own.items() if key == side}

    @property
    def earlier_run(self) -> str | None:
        return None if self.start_from == RANDOM_START else self.start_from

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.start_from or "").lower() == "none":
            self.start_from = RANDOM_START
        if self.epochs and self.steps:
            raise refusal("give 'epochs' or 'steps', not both", "steps")
        if self.planned_steps and not self.planned_steps // 3 < (self.steps or 0):
            raise refusal("it needs 'steps' of more than a third of it", "planned_steps")
        if self.optimizer == "rprop" and self.weight_decay:
            raise refusal("rprop has no rate for a weight decay to follow", "weight_decay")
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
