"""Weighted values in groups, which merge chunk by chunk in bounded memory."""

from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array

_DROPPED_BITS = 14  # of float32's 23, which leaves steps of 0.2% or less
_PENDING = 400_000
_NO_EVENTS = np.zeros(0, np.uint64)


@dataclass(frozen=True)
class Entries:
    """Each stands for one event or, once merged, for several with Σw and Σw²."""

    group: Array
    value: Array
    weight: Array
    variance: Array
    event: Array
    """Equal for the rows of one event. Merged entries have none."""


def _rounded(values: Array) -> Array:
    bits = values.astype(np.float32).view(np.uint32) + np.uint32(1 << _DROPPED_BITS - 1)
    return np.asarray((bits >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32))


def _rounded_odds(values: Array) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        logits = _rounded(np.log(values / (1 - values.astype(np.float64))))
        return np.asarray(1 / (1 + np.exp(-logits)))


class Tally:
    """If `exact`, it keeps every event. Otherwise it merges values that agree to 0.1% or, for
    `probabilities`, whose logits do."""

    def __init__(self, exact: bool, probabilities: bool) -> None:
        self.exact, self.probabilities = exact, probabilities
        self.parts = [Entries(*(np.zeros(0, kind) for kind in ("i8", "f4", "f8", "f8", "u8")))]

    def add(
        self, group: Array, value: Array, weight: Array, variance: Array, event: Array | None = None
    ) -> None:
        if not self.exact:
            value = _rounded_odds(value) if self.probabilities else _rounded(value)
        self.parts.append(
            Entries(
                group,
                value,
                weight,
                variance,
                _NO_EVENTS if event is None or not self.exact else event,
            )
        )
        if not self.exact and sum(len(part.value) for part in self.parts[1:]) > _PENDING:
            self.parts = [self.entries()]

    def entries(self) -> Entries:
        group, value, weight, variance, event = map(
            np.concatenate, zip(*(vars(part).values() for part in self.parts), strict=True)
        )
        if self.exact:
            return Entries(group, value, weight, variance, event)
        keys, which = np.unique(group << 32 | value.view(np.uint32), return_inverse=True)
        value = (keys & 0xFFFFFFFF).astype(np.uint32).view(np.float32)
        return Entries(
            keys >> 32, value, np.bincount(which, weight), np.bincount(which, variance), event
        )


SCORE_EDGES = np.linspace(0, 1, 26)
