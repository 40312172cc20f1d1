"""An RNTuple's fields, and a short way to those that hold numbers or lists of them."""

import re
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers


class Fields:
    def __init__(self, ntuple: Any) -> None:
        self.ntuple = ntuple
        self.edges = [int(cluster.num_first_entry) for cluster in ntuple.cluster_summaries]
        self._columns: dict[str, list[int]] = {}

    def names(self) -> list[str]:
        # From the records, because keys() takes seconds on the thousands of fields of a NanoAOD.
        paths: list[tuple[str, ...]] = []
        for number, record in enumerate(self.ntuple.field_records):
            parent = () if record.parent_field_id == number else paths[record.parent_field_id]
            anonymous = parent and re.fullmatch(r"_0|:_\d+", record.field_name)
            paths.append(parent if anonymous else (*parent, record.field_name))
        inner = {path[:-1] for path in paths}
        leaves = (p for p in paths if p not in inner and not p[0].startswith("_collection"))
        return [".".join(path) for path in leaves]

    @cached_property
    def _cluster_at(self) -> dict[int, int]:
        return {edge: i for i, edge in enumerate([*self.edges, int(self.ntuple.num_entries)])}

    def plain(self, name: str, start: int, stop: int, read: dict[int, Array]) -> Column | None:
        """The field in whole clusters, straight from its columns; None if it needs more than that.

        uproot's `array` rebuilds the field's form on each call, and decompresses the offsets again
        for each member of a collection. `read` keeps the columns of these entries.
        """
        if name not in self._columns:
            self._columns[name] = self._plain_columns(self.ntuple[name].to_akform()[0])
        first, last = self._cluster_at.get(start), self._cluster_at.get(stop)
        if not self._columns[name] or first is None or last is None or first == last:
            return None
        for number in self._columns[name]:
            if number not in read:
                read[number] = self.ntuple.read_cluster_range(number, first, last)
        *nesting, values = (read[number] for number in self._columns[name])
        column: Column = Numbers(values)
        for offsets in reversed(nesting):
            if offsets[-1] != len(column):
                return None
            column = Lists(np.asarray(offsets, np.int64), column)
        return column if len(column) == stop - start else None

    def _plain_columns(self, form: Any) -> list[int]:
        """The columns of offsets from the outside in, then that of the values."""
        if form.is_record:
            return self._plain_columns(form.contents[0]) if len(form.contents) == 1 else []
        key = re.fullmatch(r"column-(\d+)", form.form_key or "")
        if key is None or form.parameter("__array__"):
            return []
        if self.ntuple.column_records[number := int(key[1])].first_element_index:
            return []  # the field was added while the file was being written
        if form.is_numpy:
            return [number]
        inner = isinstance(form, ak.forms.ListOffsetForm) and self._plain_columns(form.content)
        return [number, *inner] if inner else []
