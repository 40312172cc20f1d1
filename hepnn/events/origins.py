"""Finds inputs whose spread is too small beside their value for float32, such as a time stamp or
the cosine of a tiny angle. An origin is subtracted from those before the cast."""

from collections.abc import Iterable, Iterator, Mapping
from statistics import median_low

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers
from hepnn.expressions.operators import numbers
from hepnn.features.combinatorics import particles_in
from hepnn.features.particles import Particles

SOME_VALUES = 1000
REGAINED = 0.1  # the share of their distinct values that an origin has to save
NOISE = 1e-12  # values that are relatively closer differ by float64's own rounding


def propose_origins(columns: Mapping[str, Column], label: Array) -> list[tuple[str, float]]:
    """For one chunk's inputs. Each class is looked at alone, since a rare one may be the narrow."""
    proposals = []
    classes = [np.flatnonzero(label == k) for k in np.flatnonzero(np.bincount(label + 1)) - 1]
    for rows in classes:
        for name, values in _plain_values(columns, rows[:: len(rows) // SOME_VALUES + 1]):
            if origin := _origin(values[:: len(values) // SOME_VALUES + 1]):
                proposals.append((name, origin))
    return proposals


def choose_origins(proposals: Iterable[tuple[str, float]]) -> tuple[tuple[str, float], ...]:
    """One for each input, whatever the order of the chunks."""
    by_name: dict[str, list[float]] = {}
    for name, origin in sorted(proposals):
        by_name.setdefault(name, []).append(origin)
    return tuple((name, median_low(origins)) for name, origins in by_name.items())


def _plain_values(columns: Mapping[str, Column], rows: Array) -> Iterator[tuple[str, Array]]:
    """The numbers and the particles' attributes. A four-vector's components have to stay whole."""
    for name, column in columns.items():
        content = column.content if isinstance(column, Lists) else column
        if isinstance(column, Numbers):
            if not column.constant and column.data.dtype != np.float32:
                yield name, column.take(rows).floats()
        elif isinstance(content, Particles) and content.view.attributes:
            particles = particles_in(column.take(rows))
            for attribute in content.view.attributes:
                yield f"{name}.{attribute}", numbers(particles.field(attribute)).floats().ravel()


def _origin(values: Array) -> float:
    """Where float32 merges the values, if they are better told apart from there; otherwise 0."""
    values = np.sort(values[np.isfinite(values)])
    values = values[np.diff(values, prepend=-np.inf) > NOISE * np.abs(values)]
    single = values.astype(np.float32)
    if not len(merged := single[1:][np.diff(single) == 0]):
        return 0
    origin = float(merged[len(merged) // 2])
    # Values near 0 may merge in their turn, as those of a probability that peaks at both ends.
    still_merged = np.count_nonzero(np.diff((values - origin).astype(np.float32)) == 0)
    return origin if len(merged) - still_merged >= REGAINED * len(values) else 0
