"""One chunk's rows on disk. They are stored shuffled, so any slice is a random part of them."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hepnn.core.columns import Array, Column, Lists, Numbers, by_event, has_repeats
from hepnn.core.errors import InputError, OutputError
from hepnn.core.inputs import Inputs, channels_of, particle_lists, take_rows
from hepnn.core.layout import Layout
from hepnn.core.publishing import staged
from hepnn.datasets.ranges import typical_sizes
from hepnn.events.packing import count_missing
from hepnn.events.rows import Rows
from hepnn.events.table import Table

ROWS, NEGATIVE, WEIGHT, SQUARES = range(4)
"""The columns of a shard's `totals`. `SQUARES` is Σw² over events, not rows."""
_TRUTH = ("entry", "slot", "label", "weight", "targets", "reweight", "decorrelate")


class Shard(BaseModel, ser_json_inf_nan="constants"):
    """What is known of a shard without opening it. Its weights aren't normalised."""

    name: str
    size: int
    row_bytes: int
    digest: int
    truth_digest: int
    """Of which rows were selected, and of what a loss compares their outputs with."""
    events: int
    cutflow: list[list[float]]
    generator_sum: float
    totals: dict[int, list[float]]
    """For each label."""
    layout: Layout
    missing: dict[str, int]
    """For each input, the rows in which it has missing values."""
    truncated: dict[str, int]
    typical: dict[str, float]
    """The size of each continuous input."""
    target_names: tuple[str, ...]
    proposed_origins: list[tuple[str, float]]

    @property
    def rows(self) -> int:
        return int(sum(line[ROWS] for line in self.totals.values()))


def _order(rows: int) -> Array:
    return np.random.default_rng(rows).permutation(rows)


def write_shard(rows: Rows, path: Path) -> Shard:
    order = _order(len(rows.entry))
    entry = rows.entry[order]
    arrays = {f"row/{name}": values.take(order, axis=0) for name, values in rows.values.items()}
    arrays["row/entry"] = entry.astype(np.int32)
    arrays |= {f"row/{name}": rows.per_event[name][entry] for name in ("weight", "key")}
    for name, taken in take_rows(rows.inputs, order).items():
        if isinstance(taken, Lists):
            arrays |= {f"list/{name}": channels_of(taken), f"offsets/{name}": taken.offsets}
        else:
            arrays[f"dense/{name}"] = taken
    row_bytes = sum(array.nbytes for array in arrays.values())
    digests = {
        name: zlib.crc32(np.ascontiguousarray(array).data)
        for name, array in arrays.items()
        if name != "row/event"  # it follows from the rest, and from the file's name
    }
    arrays |= {f"event/{name}": values for name, values in rows.per_event.items()}
    for position, column in enumerate(rows.kept.values()):
        arrays |= _buffers(column, f"kept/{position}")
    names = {"kept": list(rows.kept), "inputs": list(rows.inputs)}
    with staged(path) as partial:
        try:
            contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
            save_file(contiguous, partial, {"names": json.dumps(names)})
        except SafetensorError as error:
            raise OutputError(f"can't write {path}: {error}. HEPNN_CACHE moves the cache") from None
    label, weight = arrays.get("row/label", entry), arrays["row/weight"]
    present = np.flatnonzero(np.bincount(label + 1)) - 1
    sums = [np.bincount(label + 1, w) for w in (None, weight < 0, weight, weight * weight)]
    if has_repeats(event := arrays.get("row/event", entry)):
        for k in present:
            sums[SQUARES][k + 1] = np.square(by_event(weight[label == k], event[label == k])).sum()
    return Shard(
        name=path.name,
        size=path.stat().st_size,
        row_bytes=row_bytes,
        digest=zlib.crc32(repr(list(digests.values())).encode()),
        truth_digest=zlib.crc32(repr([digests.get(f"row/{name}") for name in _TRUTH]).encode()),
        events=rows.events,
        cutflow=rows.cutflow.tolist(),
        generator_sum=rows.generator_sum,
        totals={int(k): [float(line[k + 1]) for line in sums] for k in present},
        layout=rows.layout,
        missing=count_missing(rows.layout, rows.inputs) if rows.inputs else {},
        truncated=rows.truncated,
        typical=typical_sizes(rows.layout, rows.inputs) if len(entry) else {},
        target_names=rows.target_names,
        proposed_origins=rows.proposed_origins,
    )


def _buffers(column: Column, name: str) -> dict[str, Array]:
    absent = {} if column.absent is None else {f"{name}/absent": column.absent}
    if isinstance(column, Lists):
        return absent | {f"{name}/offsets": column.offsets} | _buffers(column.content, f"{name}/in")
    assert isinstance(column, Numbers)
    if column.kind == "U":
        return absent | {f"{name}/text": np.ascontiguousarray(column.data)[:, None].view(np.uint32)}
    return absent | {f"{name}/data": column.data}


def _column(arrays: dict[str, Array], name: str) -> Column:
    absent = arrays.get(f"{name}/absent")
    if f"{name}/offsets" in arrays:
        return Lists(arrays[f"{name}/offsets"], _column(arrays, f"{name}/in"), absent)
    if (text := arrays.get(f"{name}/text")) is not None:
        return Numbers(text.view(f"U{text.shape[1]}")[:, 0], absent)
    return Numbers(arrays[f"{name}/data"], absent)


class ShardFile:
    """An open shard."""

    def __init__(self, folder: Path, shard: Shard) -> None:
        self.shard = shard
        self.file: Any
        try:
            self.file = safe_open(folder / shard.name, "numpy")
        except (OSError, SafetensorError) as error:
            message = f"the cached events are gone or damaged ({error}); run the command again"
            raise InputError(message, file=str(folder)) from None
        self.keys: list[str] = self.file.keys()
        self.names = json.loads(self.file.metadata()["names"])

    def part(self, start: int, stop: int) -> Table:
        """Some of the shuffled rows: their own values, `weight` and `key` too, and their inputs."""
        inputs: Inputs = {}
        for name in self.names["inputs"]:
            if f"dense/{name}" in self.keys:
                inputs[name] = self._slice(f"dense/{name}", start, stop)
            else:
                offsets = self._slice(f"offsets/{name}", start, stop + 1)
                values = self._slice(f"list/{name}", int(offsets[0]), int(offsets[-1]))
                inputs[name] = particle_lists(values, offsets - offsets[0])
        return Table(inputs, self._group("row/", lambda key: self._slice(key, start, stop)))

    def _slice(self, key: str, start: int, stop: int) -> Array:
        sliced = self.file.get_slice(key)
        shape = sliced.get_shape()
        if stop - start == shape[0] or 0 in (stop - start, *shape):  # safetensors slices no void
            return np.asarray(self.file.get_tensor(key)[start:stop])
        return np.asarray(sliced[start:stop])

    def _group(self, prefix: str, read: Callable[[str], Array]) -> dict[str, Array]:
        return {key.removeprefix(prefix): read(key) for key in self.keys if key.startswith(prefix)}

    def rows(self, ordered: bool = False) -> Rows:
        """All of it. Unless `ordered`, the rows stay shuffled, and `entry` says where each is."""
        shard = self.shard
        table = self.part(0, shard.rows)
        if ordered:
            back = np.empty(shard.rows, np.int64)
            back[_order(shard.rows)] = np.arange(shard.rows)
            table = table.take(back)
        arrays = self._group("kept/", self.file.get_tensor)
        return Rows(
            table.inputs,
            table.values,
            events=shard.events,
            entry=table.values.pop("entry").astype(np.int64),
            cutflow=np.array(shard.cutflow),
            per_event=self._group("event/", self.file.get_tensor),
            kept={name: _column(arrays, str(k)) for k, name in enumerate(self.names["kept"])},
            layout=shard.layout,
            truncated=shard.truncated,
            target_names=shard.target_names,
            generator_sum=shard.generator_sum,
        )
