"""The dense network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Layout
from hepnn.models.base import ACTIVATIONS, Batch, Calibrated, Network, Recipe, rows_holding
from hepnn.models.context import Context
from hepnn.models.embedding import ALL, QuantileEmbedding
from hepnn.models.exported_dnn import ExportedNetworks
from hepnn.models.flattening import Flatten
from hepnn.models.layers import Head, MemberLinear, full_precision
from hepnn.models.shortcuts import is_scoring, linear, scoring_fast

FEW_ROWS = 1000


class DNN(Network):
    """With `hidden`, that multilayer perceptron. Without, several small ones with gated inputs."""

    def __init__(
        self,
        layout: Layout,
        outputs: int,
        *,
        hidden: Sequence[int] | None = None,
        nodes: int | None = None,
        depth: int | None = None,
        members: int | None = None,
        bins: int | None = None,
        curves: int | None = None,
        activation: str = "relu",
        dropout: float = 0,
        features: str = "auto",
    ) -> None:
        super().__init__(layout, outputs)
        self.body: nn.Module
        self.activation, self.dropout = activation, dropout
        if hidden is None:
            widths = [nodes or 64] * (depth or 2)
            flatten = Flatten(layout, features)
            embedding = QuantileEmbedding(flatten.width, bins or 24, curves or 3)
            self.body = GatedNetworks(
                flatten, embedding, widths, outputs, members or 8, activation, dropout
            )
        elif nodes or depth or members or bins or curves:
            raise WorkflowError(
                "'hidden' gives all the layers; drop 'nodes', 'depth', 'members', 'bins' and "
                "'curves'"
            )
        else:
            inputs = Context(layout, features=features, robust=False)
            self.body = nn.Sequential(
                inputs, Head([inputs.width, *hidden], outputs, activation, dropout)
            )

    @classmethod
    def default_options(
        cls, layout: Layout, rows: int, regression: bool, given: Any
    ) -> dict[str, Any]:
        start = {"init": "glorot"} if regression else {}
        if "hidden" in given:
            return start
        columns = Flatten(layout, given.get("features", "auto")).width
        # Precision needs smooth functions.
        if regression and not given.keys() & {"members", "bins", "curves"}:
            hidden = [given.get("nodes", 128)] * given.get("depth", 3)
            return {"hidden": hidden, "nodes": None, "depth": None, "activation": "silu"} | start
        # The more columns there are, the less each may cost.
        bins = 64 if columns <= 16 else 32 if columns <= 128 else 16
        embedding = {"bins": bins, "curves": 3 if columns <= 128 else 1}
        if rows < 10_000:
            return {"nodes": 64, "depth": 2, "members": 8} | embedding
        nodes = 64 if rows < 150_000 else 128 if rows < 1_000_000 else 256
        # With enough events, a smooth activation follows the density ratio more closely.
        return {
            "nodes": nodes,
            "depth": 3,
            "members": 512 // nodes,
            "activation": "silu",
        } | embedding

    def recipe(self, rows: int, regression: bool) -> Recipe:
        recipe = super().recipe(rows, regression)
        if regression and (mlp := mlp_of(self)):
            widest = max(layer.out_features for layer in mlp.layers)
            rate = 1.5e-2 * min(1, (128 / widest) ** 0.5)
            # Its loss falls mostly as the rate does, so it mustn't stop before that.
            return replace(
                recipe,
                optimizer="soap",
                learning_rate=rate,
                weight_decay=0,
                patience=1,
                recycling=True,
            )
        if regression or not isinstance(self.body, GatedNetworks):
            return recipe
        steps = max(int(3.3 * rows**0.5), 6 * rows // recipe.batch_size)
        rate = 2e-2 * min((rows / (3 * FEW_ROWS)) ** 0.5, 1, (50_000 / rows) ** 0.3)
        return replace(recipe, steps=steps, learning_rate=rate)

    def study(self, batch: Batch, labels: Tensor) -> None:
        if isinstance(self.body, GatedNetworks):
            self.body.scaling.study(self.body.flatten(batch), labels)

    def scoring_rows(self, particles: int) -> int:
        if isinstance(self.body, GatedNetworks):
            return rows_holding(120_000 * (1 + bool(self.layout.groups)), self.body.flatten.width)
        return min(super().scoring_rows(particles), 2048)

    def member_outputs(self, batch: Batch) -> Tensor:
        result: Tensor = self.body(batch)
        return result if isinstance(self.body, GatedNetworks) else result[None]

    def forward(self, batch: Batch) -> Tensor:
        result: Tensor = self.body(batch)
        return result.mean(0) if isinstance(self.body, GatedNetworks) else result

    def prepare_export(self) -> None:
        if isinstance(self.body, GatedNetworks):
            self.body = ExportedNetworks(self.body)

    def penalty(self, rows: float) -> Tensor | float:
        if not isinstance(self.body, GatedNetworks):
            return 0.0
        # A lasso on the gates switches off the inputs that only carry noise.
        lasso = torch.mul(self.body.gates.abs().sum(1).mean(), 0.08 / rows**0.5)
        if rows >= FEW_ROWS:
            return lasso
        # With so few events, the curves would bend around single ones.
        curves = self.body.scaling.curves
        ridge = curves.square().sum() * (0.2 * curves.shape[1] * (1 / rows - 1 / FEW_ROWS))
        return torch.add(lasso, ridge)

    def tuning(self, name: str) -> tuple[float, float]:
        if name in ("body.scaling.curves", "body.scaling.codes.vectors"):
            return 2.0, 5.0
        return (3.0, 0.0) if name == "body.gates" else (1.0, 1.0)


@dataclass(frozen=True)
class MLP:
    inputs: Context
    layers: list[nn.Linear]
    activation: str
    dropout: float


def mlp_of(network: nn.Module) -> MLP | None:
    """The parts of a `dnn` that is one."""
    if type(network) is not DNN or not isinstance(network.body, nn.Sequential):
        return None
    inputs, head = network.body
    assert isinstance(inputs, Context)
    layers = [layer for layer in head.modules() if isinstance(layer, nn.Linear)]
    return MLP(inputs, layers, network.activation, network.dropout)


class GatedNetworks(Calibrated):
    """Small networks on one embedding. Each scales every input by a gate of its own."""

    def __init__(
        self,
        flatten: Flatten,
        embedding: QuantileEmbedding,
        widths: Sequence[int],
        outputs: int,
        members: int,
        activation: str,
        dropout: float,
    ) -> None:
        super().__init__()
        self.flatten, features = flatten, flatten.width
        self.scaling = embedding
        self.gates = nn.Parameter(torch.ones(members, features, 1))
        self.first = MemberLinear(members, features * self.scaling.channels, widths[0])
        self.hidden = nn.ModuleList(MemberLinear(members, w, w) for w in widths[1:])
        self.output = MemberLinear(members, widths[-1], outputs)
        self.activation = nn.Sequential(ACTIVATIONS[activation](), nn.Dropout(dropout))

    def calibrate(self, batch: Batch) -> None:
        self.scaling.calibrate(self.flatten(batch), self.flatten.derived)

    def gated_weight(self) -> Tensor:
        """The first layer's, as [members, columns, channels, nodes]."""
        weight = torch.unflatten(self.first.weight, 1, (self.flatten.width, -1))
        return weight * self.gates[..., None]

    def _occupied(self, x: Tensor) -> Tensor | slice:
        """The columns to work on. In scoring, a batch leaves most of a list's places empty."""
        if self.flatten.layout.groups and is_scoring(x):
            return x.isnan().all(0).logical_not().nonzero()[:, 0]
        return ALL

    def forward(self, batch: Batch) -> Tensor:
        x, gated = self.flatten(batch), self.gated_weight()
        first_bias: Tensor = self.first.bias
        columns = self._occupied(x)
        with full_precision(x):
            embedded = self.scaling(x, columns).flatten(0, 1).T
        if not isinstance(columns, slice):  # the empty ones add the same to every row
            empty = self.scaling.when_missing.index_fill(0, columns, 0)
            first_bias = first_bias + empty.view(1, -1) @ gated.flatten(1, 2)
        gated = gated[:, columns].flatten(1, 2)
        layers = [(gated, first_bias), *((layer.weight, layer.bias) for layer in self.layers)]
        if scoring_fast(embedded, gated[0]):  # one member at a time also stays in the CPU's cache
            states = []
            for member in range(len(gated)):
                h = embedded
                for weight, bias in layers:
                    h = self.activation(linear(h, weight[member], bias[member, 0]))
                states.append(torch.addmm(self.output.bias[member], h, self.output.weight[member]))
            return torch.stack(states)
        h = (embedded @ gated.transpose(0, 1).flatten(1)).unflatten(1, (len(gated), -1))
        h = self.activation(h.transpose(0, 1) + first_bias.to(h.dtype))
        for weight, bias in layers[1:]:
            h = self.activation(torch.baddbmm(bias, h, weight))
        with full_precision(x):
            result: Tensor = self.output(h.float())
        return result

    @property
    def layers(self) -> list[MemberLinear]:
        return [layer for layer in self.hidden if isinstance(layer, MemberLinear)]
