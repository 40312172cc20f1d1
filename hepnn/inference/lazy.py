"""Predictions on dask-awkward arrays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import awkward as ak

from hepnn.core.errors import import_extra
from hepnn.readers.arrays import ArrayReader
from hepnn.readers.base import Source

if TYPE_CHECKING:
    from hepnn.inference.predictor import Predictor


def is_lazy(events: Any) -> bool:
    return type(events).__module__.startswith("dask_awkward")


def predict_lazily(predictor: "Predictor", events: Any) -> dict[str, Any]:
    dask_awkward = import_extra("dask_awkward", "A lazy array", "coffea")
    record = dask_awkward.map_partitions(_Partition(predictor), events, label="hepnn")
    return {name: record[name] for name in record.fields}


@dataclass
class _Partition:
    predictor: "Predictor"

    def __call__(self, events: Any) -> Any:
        if ak.backend(events) != "typetracer":
            return ak.zip(self.predictor.predict(events), depth_limit=1)
        # Dask is asking which columns to read, and what will come of them.
        empty = ak.Array(events.layout.form.length_zero_array())
        reader = ArrayReader(Source("the events passed to predict", arrays=empty))
        for name in self.predictor.branches(next(reader.chunks())):
            ak.typetracer.touch_data(events[reader.leaves[name][1]])
        result = ak.zip(self.predictor.predict(empty), depth_limit=1)
        return ak.Array(result.layout.to_typetracer(forget_length=True))
