"""How much worse a network gets when one input is shuffled among the events."""

from collections.abc import Callable, Iterator

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs, take_rows
from hepnn.core.layout import FEATURES, Layout
from hepnn.evaluation.estimate import Estimate, error_of


def _shuffles(inputs: Inputs, layout: Layout, order: Array) -> Iterator[tuple[str, Inputs]]:
    for position, name in enumerate(layout.numbers):
        matrix = np.array(inputs[FEATURES])
        matrix[:, position] = matrix[order, position]
        yield name, inputs | {FEATURES: matrix}
    for name in (name for name in inputs if name != FEATURES):
        yield name, inputs | take_rows({name: inputs[name]}, order)


def permutation_importance(
    merit: Callable[[Inputs], tuple[float, Array]],
    inputs: Inputs,
    layout: Layout,
    rows: Array,
    events: Array | None = None,
) -> dict[str, Estimate]:
    """The loss of `merit`, largest first. `merit` also gives each row's pull on it, so the
    error is that of a paired difference."""
    chosen = take_rows(inputs, rows)
    baseline, pulls = merit(chosen)
    losses = {}
    for name, shuffled in _shuffles(
        chosen, layout, np.random.default_rng(0).permutation(len(rows))
    ):
        value, other_pulls = merit(shuffled)
        losses[name] = Estimate(baseline - value, error_of(pulls - other_pulls, events))
    return dict(sorted(losses.items(), key=lambda item: -item[1].value))
