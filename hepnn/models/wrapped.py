"""A user's own torch module as a network."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from hepnn.core.errors import HepnnError, WorkflowError
from hepnn.core.layout import Layout
from hepnn.models.base import Batch, Network, keyword_parameters
from hepnn.models.context import Context


class WrappedModule(Network):
    """The module sees all inputs as one standardised matrix, with no missing value."""

    make: ClassVar[Callable[..., nn.Module]]
    """From the numbers of inputs and outputs, and the workflow's keys, to the module."""

    def __init__(self, layout: Layout, outputs: int, **options: Any) -> None:
        super().__init__(layout, outputs)
        self.inputs = Context(layout)
        module = type(self).make(self.inputs.width, outputs, **options)
        if not isinstance(module, nn.Module):
            raise WorkflowError(f"a model has to be a torch.nn.Module, not {module!r:.60}")
        # If the same module came every time, each fold would go on from the last one's events.
        self.module = copy.deepcopy(module).float()
        self.module.eval()(torch.zeros(3, self.inputs.width))  # lazy layers learn their sizes

    @classmethod
    def option_parameters(cls) -> dict[str, inspect.Parameter]:
        return keyword_parameters(cls.make)

    def forward(self, batch: Batch) -> Tensor:
        result: Tensor = self.module(x := self.inputs(batch))
        squeezed = isinstance(result, Tensor) and result.ndim < 2
        fits = squeezed and result.numel() == x.shape[0] * self.outputs
        return result.reshape(-1, self.outputs) if fits else result


def as_network(make: Any) -> type[Network]:
    """The class of the networks that a user's function or class makes."""
    if isinstance(make, type) and issubclass(make, Network):
        return make
    try:
        if isinstance(make, nn.Module):
            raise TypeError
        inspect.signature(make).bind_partial(1, 1)
    except TypeError:
        message = "a model is a function or a class that takes the numbers of inputs and outputs"
        raise HepnnError(f"{message}; {make!r:.60} isn't one") from None
    return type("WrappedModule", (WrappedModule,), {"make": staticmethod(make)})
