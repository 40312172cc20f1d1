"""A network that reproduces its inputs through a code."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Layout
from hepnn.models.base import Batch, Network, Recipe
from hepnn.models.context import Context
from hepnn.models.layers import Head


class Autoencoder(Network):
    """Gives the mean squared error of the standardised inputs, and perhaps the code."""

    def __init__(
        self,
        layout: Layout,
        outputs: int = 1,
        *,
        hidden: Sequence[int] = (128, 64),
        latent: int = 2,
        sparsity: float | None = None,
        write_latent: bool = False,
        activation: str = "silu",
        dropout: float = 0,
        features: str = "auto",
    ) -> None:
        super().__init__(layout, 1 + latent * write_latent)
        self.inputs = Context(layout, features=features, robust=False)
        self.sparsity, width = sparsity, self.inputs.width
        if latent >= width and not sparsity:
            raise WorkflowError(
                f"a code of {latent} can copy the {width} inputs. Lower 'latent' or set 'sparsity'"
            )
        self.encoder = Head([width, *hidden], latent, activation, dropout)
        self.decoder = Head([latent, *reversed(hidden)], width, activation, dropout)
        self._code: Tensor | None = None

    @classmethod
    def default_options(
        cls, layout: Layout, rows: int, regression: bool, given: Any
    ) -> dict[str, Any]:
        width = Context(layout, features=given.get("features", "auto")).width
        if given.get("sparsity"):  # deep layers would hide a dense code in faint activations
            return {"latent": min(2 * width, 4096), "hidden": []}
        return {"latent": min(max(width // 3, 1), 32)}

    def recipe(self, rows: int, regression: bool) -> Recipe:
        recipe = super().recipe(rows, True)
        return replace(recipe, steps=recipe.steps // 2, weight_decay=0.05)

    def forward(self, batch: Batch) -> Tensor:
        x = self.inputs(batch)
        code = self.encoder(x)
        if self.sparsity:
            code = code.sigmoid()
            self._code = code if self.training else None
        error = (self.decoder(code) - x).square().mean(1, keepdim=True)
        return torch.cat([error, code], 1) if self.outputs > 1 else torch.as_tensor(error)

    def penalty(self, rows: float) -> Tensor | float:
        """The divergence of each node's mean activation from the wanted one."""
        code, self._code = self._code, None
        if code is None or not self.sparsity:
            return 0.0
        mean = code.mean(0).clamp(1e-6, 1 - 1e-6)
        return nn.functional.binary_cross_entropy(mean, torch.full_like(mean, self.sparsity))
