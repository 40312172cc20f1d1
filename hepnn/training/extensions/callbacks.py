"""A user's functions, called after each validation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hepnn.models.base import Network
from hepnn.training.extensions.base import Extension
from hepnn.training.learner import Learner


@dataclass(frozen=True)
class Validation:
    """What a callback is given. Each network is validated about once an epoch, or up to 60 times.

    Attributes:
        fold: The fold that the network will score.
        member: Its number in the fold's `ensemble`; else 0.
        step: The optimiser's steps so far or, for a bdt, the trees.
        epoch: The passes over the training events so far.
        training_loss: The mean since the last validation.
        validation_loss: NaN if there are no validation events.
        network: The network that was validated. Changes to it don't reach the training.
        stop: A function that ends this network's training. Its best epoch so far is kept.

    Examples:
        >>> def give_up(validation):
        ...     if validation.epoch > 5 and validation.validation_loss > 0.69:
        ...         validation.stop()
    """

    fold: int
    member: int
    step: int
    epoch: float
    training_loss: float
    validation_loss: float
    network: Network
    stop: Callable[[], None]


Callback = Callable[[Validation], object]


class Callbacks(Extension):
    """`settings` is the list of them."""

    uses_weights, needs_descent, only_watches = False, False, True

    def after_validation(self, learner: Learner, step: int, network: Network) -> None:
        events, history = learner.events, learner.history
        losses = history.training[-1], history.validation[-1]
        stop = partial(setattr, learner, "stop", True)
        seen = Validation(
            events.fold, events.member, step, history.epoch[-1], *losses, network, stop
        )
        for callback in self.settings:
            callback(seen)
