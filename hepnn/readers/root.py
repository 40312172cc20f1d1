"""TTrees and RNTuples, through uproot."""

import re
import threading
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import uproot

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Numbers
from hepnn.core.conversion import leaf_paths, to_column
from hepnn.core.errors import InputError, suggestion
from hepnn.readers.base import Reader, Source, chunk_entries, only_one, ranges, reading
from hepnn.readers.generated import stored_run
from hepnn.readers.weights import GeneratorRun, with_named_weights

_TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_METADATA = re.compile(
    r"(.*/)?(runs|luminosityblocks|lumi(blocks)?|parameter_?sets|parentage|pool.*|##.*"
    r"|\w*meta_?data\w*|sum_?weights)",
    re.IGNORECASE,
)
_VECTOR_CLASS = re.compile(r"TLorentzVector|TVector[23]|Math::")
_NUMBERS = re.compile(r"([\w:]*(RVec|vector|Cardinality)<)*(bool|float|double|std::u?int\d+_t)>*")
# A reference reads as the `fUniqueID` of its object, which uproot has in these fields.
_REFERENCES = {"TRef": "ref", "TRefArray": "refs"}
_OBJECT_ID = 0xFFFFFF  # the top byte of a unique id numbers the process that wrote it

Leaf = tuple[Any, tuple[str, ...]]  # a branch, and the fields to follow inside it


class _LocalFile(threading.local):
    """A file object that holds no handle, and gives each thread its own position.

    From a path, uproot would send each basket through an event loop, which is slower, or hold a
    handle and a thread for every file, or map the whole file into the job's memory.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.position = path, 0

    def __repr__(self) -> str:
        return str(self.path)

    def seek(self, position: int) -> None:
        self.position = position

    def read(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.position)
            return file.read(size)


def open_local(path: str | Path) -> Any:
    """A ROOT file that needs no closing."""
    return uproot.open(_LocalFile(Path(path)), array_cache=None, use_threads=False)


class RootReader(Reader):
    random_access = True
    run: GeneratorRun | None = None

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        with reading(source, "the file as ROOT"):
            if "://" in source.path:
                self.file = uproot.open({source.path: None}, array_cache=None)
                stored = self.file.file.source.num_bytes
            else:
                self.file, stored = open_local(source.path), Path(source.path).stat().st_size
            if stored < (expected := self.file.file.fEND):
                raise InputError(f"the file is truncated: {stored:,} of {expected:,} bytes")
            self.trees = list(self.file.classnames(cycle=False, filter_classname=_TREES))
            events = [name for name in self.trees if not _METADATA.fullmatch(name)]
            wanted = source.tree and source.tree.strip("/").partition(";")[0]
            if "Runs" in self.trees and not events and wanted not in self.trees:
                # A skim that no event passed. Its sum of weights still counts.
                self.tree, self.entries, self.chunk_entries = wanted or "Events", 0, 1
                self.leaves: dict[str, Leaf] = {}
                self.edges: list[int] = []
                return
            self.tree = only_one(wanted, self.trees if wanted else events or self.trees, "tree")
            self.events = self.file[source.tree or self.tree]
            self.entries = int(self.events.num_entries)
            if isinstance(self.events, uproot.TTree):
                self.leaves = _branches(self.events)
                branches = (branch for branch, _ in self.leaves.values())
                largest = max(branches, key=lambda b: b.member("fTotBytes"), default=None)
                # Reading starts where no basket has to be decompressed twice.
                self.edges = [] if largest is None else list(largest.entry_offsets)
                size = 0 if largest is None else largest.member("fTotBytes")
                self.run = stored_run(self.file, self.events)
                self.weight = "weight" if self.run else None
            else:
                self.leaves = _fields(self.events)
                self.edges = [int(part.num_first_entry) for part in self.events.cluster_summaries]
                size = stored / max(len(self.leaves), 1) ** 0.5  # a guess at the largest field
            self.chunk_entries = chunk_entries(self.entries, size)

    def version(self) -> str | None:
        remote = "://" in self.source.path
        return f"{self.file.file.uuid} {self.file.file.fEND}" if remote else super().version()

    def generator_run(self) -> GeneratorRun | None:
        return self.run

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        for first, last in ranges(self.entries or 0, stop, self.edges, self.chunk_entries):
            yield self.chunk(first, last)

    def chunk(self, start: int, stop: int) -> Chunk:
        read = partial(self._read, start, stop, {})
        chunk = Chunk(str(self.source), start, stop, self.leaves, read)
        return with_named_weights(chunk, self.run.names) if self.run else chunk

    def _read(self, start: int, stop: int, objects: dict[int, Any], name: str) -> Column:
        branch, path = self.leaves[name]
        with reading(self.source, f"the branch '{name}'"):
            is_branch = isinstance(branch, uproot.TBranch)
            if is_branch and not path and isinstance(branch.interpretation, uproot.AsDtype):
                return to_column(branch.array(entry_start=start, entry_stop=stop, library="np"))
            array = objects.get(id(branch))
            if array is None:
                array = branch.array(entry_start=start, entry_stop=stop)
            if path:  # an unsplit object is read once for all its members
                objects[id(branch)] = array
            if len(array) != stop - start:
                raise InputError(f"the branch '{name}' has fewer entries than its tree")
            if is_branch and (field := _REFERENCES.get(branch.typename.removesuffix("[]"))):
                return to_column(array[field] & _OBJECT_ID)
            if name.endswith(".fUniqueID") and self.has_references:
                return to_column((array[path] if path else array) & _OBJECT_ID)
            return to_column(array[path] if path else array)

    @cached_property
    def has_references(self) -> bool:
        """ROOT stores a process id in each file that has a TRef or a TRefArray."""
        return bool(self.file.keys(recursive=False, filter_classname="TProcessID"))

    def bookkeeping(self, name: str | None) -> tuple[float, str] | None:
        with reading(self.source, f"the sum of weights '{name or 'Runs/genEventSumw'}'"):
            if name and (match := re.fullmatch(r"(.+?)\[(.+)\]", name)):
                return self._bin(match[1], match[2].strip("\"' ")), name
            tree, _, branch = (name or "Runs/genEventSumw").rpartition("/")
            for spelling in (branch, f"{branch}_") if tree in self.trees else ():
                if spelling in self.file[tree].keys():  # noqa: SIM118
                    values = to_column(self.file[tree][spelling].array())
                    if not isinstance(values, Numbers):
                        raise InputError(f"'{name}' holds lists, not sums of weights")
                    return float(values.floats().sum()), f"{tree}/{spelling}"
        return None

    def _bin(self, name: str, which: str) -> float:
        if name not in self.file:
            known = self.file.keys(cycle=False)
            raise InputError(f"there is no histogram '{name}'. {suggestion(name, known)}")
        values, labels = self.file[name].values(), self.file[name].axis().labels() or []
        if which in labels:
            return float(values[labels.index(which)])
        if not which.isdigit() or not 1 <= int(which) <= len(values):
            bins = ", ".join([f"1 to {len(values)}", *labels])
            raise InputError(f"the histogram '{name}' has no bin '{which}'. Its bins: {bins}")
        return float(values[int(which) - 1])


def _fields(parent: Any) -> dict[str, Leaf]:
    leaves: dict[str, Leaf] = {}
    for field in parent.fields:
        # NanoAOD's collections appear again under their usual names.
        if field.name.startswith("_collection") or field.in_variant:
            continue
        # uproot searches all fields for each one's members, which takes seconds in a NanoAOD.
        members = {} if _NUMBERS.fullmatch(field.typename) else _fields(field)
        leaves |= members or {field.path: (field, ())}
    return leaves


def _branches(parent: Any, prefix: str = "") -> dict[str, Leaf]:
    leaves: dict[str, Leaf] = {}
    for branch in parent.branches:
        name = branch.name.partition("[")[0] or branch.name
        if prefix and not name.startswith(f"{prefix}."):
            name = f"{prefix}.{name}"
        if branch.branches:
            found = _branches(branch, name.rstrip("."))
        else:
            found = {".".join((name, *path)): (branch, path) for path in _members(branch)}
        for leaf_name, leaf in found.items():
            leaves.setdefault(leaf_name, leaf)
    return leaves


def _members(branch: Any) -> list[tuple[str, ...]]:
    if len(branch.member("fLeaves")) > 1:
        return [(name,) for name in branch.interpretation.from_dtype.names or ()] or [()]
    is_vector = _VECTOR_CLASS.search(str(branch.member("fClassName", none_if_missing=True)))
    if is_vector and branch.interpretation.numpy_dtype == np.dtype(object):
        return leaf_paths(branch.interpretation.awkward_form(branch.file))
    return [()]
