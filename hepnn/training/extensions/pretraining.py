"""Trains a multilayer perceptron's hidden layers one after another, without labels."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hepnn.core.errors import WorkflowError
from hepnn.datasets.preflight import Preflight
from hepnn.models.base import ACTIVATIONS, Network, Recipe
from hepnn.models.dnn import mlp_of
from hepnn.models.scorer import tensors
from hepnn.training.extensions.base import Extension
from hepnn.training.learner import Learner
from hepnn.training.optim.recipes import Optimizers, ParameterGroup
from hepnn.training.schedule import rate_factor

BATCH = 256
NOISE = 0.3  # of the inputs' spread; it keeps a wide layer from copying them


class Pretraining(Extension):
    uses_weights = False

    def prepare(self, preflight: Preflight, targets: Sequence[str]) -> None:
        preflight.seen += self.settings.samples

    def recipe(self, network: Network, usual: Recipe, rows: int) -> Recipe:
        if mlp_of(network) is None:
            message = (
                "only a multilayer perceptron has layers to pre-train; give a dnn its 'hidden'"
            )
            raise WorkflowError(message, key=("train", "pretrain"))
        return usual

    def initialise(self, learner: Learner) -> None:
        mlp, events, steps = mlp_of(learner.network), learner.events, self.settings.steps
        assert mlp is not None
        rows = np.r_[events.rows, events.unlabelled]
        activation = ACTIVATIONS[mlp.activation]().to(learner.device)

        def batches(depth: int) -> Iterator[Tensor]:
            for _ in range(steps):
                some = learner.random.choice(rows, BATCH)
                x = mlp.inputs(tensors(events.table.inputs, some, learner.device))
                for layer in mlp.layers[:depth]:
                    x = activation(layer(x))
                yield x

        for depth, layer in enumerate(mlp.layers[:-1]):
            if self.settings.method == "autoencoder":
                denoise(layer, activation, batches(depth), steps)
            else:
                binary = mlp.activation == "sigmoid"
                BoltzmannMachine(layer, binary and depth > 0, binary).fit(batches(depth), steps)


def _descend(
    weights: list[Tensor],
    loss: Callable[[Tensor], Tensor],
    batches: Iterator[Tensor],
    steps: int,
    rate: float,
) -> None:
    optimiser = Optimizers(
        [ParameterGroup(x, None) for x in weights], Recipe(steps, BATCH, rate, 0, "adam")
    )
    with torch.no_grad():
        for step, x in enumerate(batches):
            with torch.enable_grad():
                for weight, gradient in zip(
                    weights, torch.autograd.grad(loss(x), weights), strict=True
                ):
                    weight.grad = gradient.contiguous()
            optimiser.step(rate_factor("linear", step, steps))


def denoise(layer: nn.Linear, activation: nn.Module, batches: Iterator[Tensor], steps: int) -> None:
    """Fit the layer as the encoder of an autoencoder that restores noisy inputs."""
    decoder = nn.Linear(layer.out_features, layer.in_features, device=layer.weight.device)

    def loss(x: Tensor) -> Tensor:
        noisy = x + NOISE * x.std(0) * torch.randn_like(x)
        return nn.functional.mse_loss(decoder(activation(layer(noisy))), x)

    _descend([*layer.parameters(), *decoder.parameters()], loss, batches, steps, 3e-3)


class BoltzmannMachine:
    """A restricted one, whose weights and hidden biases are the layer's. Units that aren't binary
    are Gaussian if visible, and noisy rectified linear ones if hidden."""

    def __init__(self, layer: nn.Linear, binary_visible: bool, binary_hidden: bool) -> None:
        self.layer, self.binary_visible, self.binary_hidden = layer, binary_visible, binary_hidden
        self.visible_bias = layer.weight.new_zeros(layer.in_features).requires_grad_()

    def free_energy(self, visible: Tensor) -> Tensor:
        drive = self.layer(visible)
        hidden = nn.functional.softplus(drive) if self.binary_hidden else drive.relu().square() / 2
        own = 0 if self.binary_visible else visible.square().sum(1) / 2
        return own - visible @ self.visible_bias - hidden.sum(1)

    @torch.no_grad()
    def _gibbs_step(self, visible: Tensor) -> Tensor:
        drive = self.layer(visible)
        if self.binary_hidden:
            hidden = drive.sigmoid().bernoulli()
        else:
            hidden = (drive + drive.sigmoid().sqrt() * torch.randn_like(drive)).relu()
        mean: Tensor = hidden @ self.layer.weight + self.visible_bias
        return mean.sigmoid().bernoulli() if self.binary_visible else mean

    def fit(self, batches: Iterator[Tensor], steps: int) -> None:
        """Contrastive divergence, with one step."""

        def loss(x: Tensor) -> Tensor:
            return (self.free_energy(x) - self.free_energy(self._gibbs_step(x))).mean()

        rate = 1e-2 if self.binary_visible else 2e-3
        _descend([*self.layer.parameters(), self.visible_bias], loss, batches, steps, rate)
