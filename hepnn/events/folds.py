"""The hash that gives each event its fold. docs/physics.md specifies it; it must never change."""

import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers
from hepnn.core.errors import ExpressionError

HASH_VERSION = 1
DEFAULT_FOLDS = 3
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_EVENT_NUMBERS = ("eventnumber", "event", "eventid", "evtnum", "eventnum", "evt")
_RARER_NUMBERS = re.compile(r"(i|the)?(event|evn?t|ev(?=.))(id|no|nr|nb|num|number|index|idx)?|iev")


def mix(values: Array) -> Array:
    """One step of SplitMix64."""
    z = values + _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ (z >> np.uint64(31)))


def _bits(column: Numbers, whole_as_integer: bool) -> Array:
    if column.kind == "U":
        return np.array([zlib.crc32(text.encode()) for text in column.data], np.uint64)
    if whole_as_integer and column.kind != "f":
        return column.data.astype(np.uint64)
    values = column.floats()
    single = np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float32)
    bits = single.view(np.uint32).astype(np.uint64)
    if not whole_as_integer:
        return bits
    whole = (values == np.rint(values)) & (np.abs(values) < 2.0**63)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64).astype(np.uint64), bits)


def id_keys(ids: Sequence[Numbers], events: int) -> Array:
    """The key of events that have ids."""
    keys = np.zeros(events, np.uint64)
    for column in ids:
        if column.missing().any():
            raise ExpressionError("an event id is missing or NaN")
        keys = mix(keys ^ _bits(column, whole_as_integer=True))
    return keys


def content_keys(branches: Sequence[Column], events: int) -> Array:
    """The key of events that have none: a sum over branches, so their names don't matter."""
    return mix(sum(map(_content, branches), np.zeros(events, np.uint64)))


def _content(column: Column) -> Array:
    if isinstance(column, Lists):
        elements = mix(_content(column.content) + column.positions.astype(np.uint64))
        if isinstance(column.content, Numbers) and column.content.kind != "U":
            elements *= column.content.true()  # so that padding with 0 or NaN changes nothing
        return column.reduce(np.add, elements, 0)
    assert isinstance(column, Numbers)
    if column.constant:
        column = Numbers(column.data[None])
    return mix(_bits(column, whole_as_integer=False))


def usual_ids(branches: Collection[str]) -> list[str]:
    """The id branches of NanoAOD, ATLAS ntuples and the like, if the event number is there."""
    plain = {name.rpartition(".")[2].lower().replace("_", ""): name for name in branches}
    known = [*_EVENT_NUMBERS, *sorted(filter(_RARER_NUMBERS.fullmatch, plain))]
    number = next((plain[name] for name in known if name in plain), None)
    if number is None:
        return []
    return [*(name for name in ("run", "luminosityBlock") if name in branches), number]


def uniform(keys: Array) -> Array:
    """A number in [0, 1) for each key."""
    return np.asarray((keys >> np.uint64(11)) * 2.0**-53)


def validation_draw(keys: Array) -> Array:
    """Another one, independent of the fold. The events with the lowest validate."""
    return uniform(mix(keys))


@dataclass(frozen=True)
class Identity:
    """What is hashed: the `ids` expressions, else the first set of `branches` that a file has."""

    ids: tuple[str, ...] = ()
    branches: tuple[tuple[str, ...], ...] = ()

    @property
    def names_events(self) -> bool:
        """Whether entries with one key are meant to be one event."""
        return bool(self.ids) and self != BY_ENTRY

    @classmethod
    def of_branches(cls, sets: Iterable[tuple[str, ...]]) -> "Identity":
        return cls(branches=tuple(sorted(set(sets), key=lambda names: (-len(names), names))))


BY_ENTRY = Identity(ids=("Entry$",))
"""For files in which nothing else tells events apart."""


@dataclass(frozen=True)
class Folds:
    """`count` folds; or, if that is 1, a hold-out of the events whose key is below `test`."""

    count: int
    test: float = 0.0

    def of(self, keys: Array, trained_on: bool | Array = True) -> Array:
        if self.count > 1:
            return (keys % np.uint64(self.count)).astype(np.int32)
        return -((uniform(keys) >= self.test) & trained_on).astype(np.int32)
