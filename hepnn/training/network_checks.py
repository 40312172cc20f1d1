"""Refuses a user's network whose scores would be wrong, or couldn't be had again."""

import numpy as np
import torch
from torch import Tensor

from hepnn.core.errors import WorkflowError, at
from hepnn.models.catalogue import MODELS
from hepnn.models.scorer import apply, tensors
from hepnn.models.torch_state import own_torch_state
from hepnn.training.learner import Learner

ROWS, ALONE_ROWS = 64, 8
_RESHAPING = ("Squeeze", "Unsqueeze", "View", "Reshape", "UnsafeView", "ToCopy")
_BOUNDED = ("Sigmoid", "Softmax", "Softplus", "Relu", "Tanh", "Exp", "Abs", "Elu", "Gelu", "Silu")


def check_network(learner: Learner) -> None:
    """On some training events. A freshly made layer may hide a fault, so this is done again when
    the training is over."""
    if learner.config.model["type"] in MODELS.entries:
        return
    network, inputs = learner.network, learner.events.table.inputs
    rows = np.random.default_rng(0).choice(learner.events.rows, ROWS)
    modes = [(module, module.training) for module in network.modules()]
    with at("model"), own_torch_state(learner.config.settings.device), torch.enable_grad():
        _check_last_step(network.eval()(tensors(inputs, rows, learner.device)), network.outputs)
        together = apply(network, inputs, rows)
        if not np.isfinite(together).all():
            raise WorkflowError(
                "the network gives NaN or infinity. Padding and missing values are NaN"
            )
        twin = learner.config.build(learner.events.seed + 1).to(learner.device).eval()
        twin.load_state_dict(learner.scorer.state_dict())
        # Each row beside itself, since some layers refuse a batch of one.
        alone = [apply(network, inputs, rows[[k, k]])[:1] for k in range(ALONE_ROWS)]
        for found, problem in (
            (
                apply(network, inputs, rows),
                "is random even in eval mode, as F.dropout is without training=self.training",
            ),
            (
                np.concatenate(alone),
                "scores an event differently with other events in its batch, or with other padding",
            ),
            (
                apply(twin.network, inputs, rows),
                "has values that its state_dict lacks, so it can't be saved. Keep layers in an "
                "nn.ModuleList, and other tensors in buffers",
            ),
        ):
            if not np.allclose(
                found, together[: len(found)], 1e-3, 1e-4 * max(np.abs(together).max(), 1)
            ):
                raise WorkflowError(f"the network {problem}")
    for module, training in modes:
        module.training = training


def _check_last_step(result: object, outputs: int) -> None:
    if not isinstance(result, Tensor) or result.shape != (ROWS, outputs):
        found = tuple(result.shape) if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise WorkflowError(
            f"for {ROWS} rows the network has to give a tensor of shape ({ROWS}, {outputs}), and "
            f"gives {found}. Size its last layer by 'outputs', which is 1 for two classes"
        )
    step = result.grad_fn
    while step and step.name().startswith(_RESHAPING):
        step = step.next_functions[0][0]
    name = step.name().partition("Backward")[0] if step else ""
    if name in _BOUNDED or (name, outputs) == ("LogSoftmax", 1):
        raise WorkflowError(
            f"the network ends in a {name.lower()}. Drop it: the outputs are logits or "
            "standardised targets, which take any value, and hepnn applies the last step itself"
        )
