"""TTrees and RNTuples, through uproot."""

import glob
import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import awkward as ak
import uproot

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Numbers
from hepnn.core.conversion import to_column
from hepnn.core.errors import InputError, suggestion
from hepnn.readers.base import Reader, Source, chunk_entries, ranges, reading
from hepnn.readers.generated import stored_run
from hepnn.readers.joining import TreeChain
from hepnn.readers.root_leaves import Leaf, branch_leaves, field_leaves
from hepnn.readers.root_sources import LocalFile, RemoteSource
from hepnn.readers.trees import chosen_trees, matching
from hepnn.readers.weights import GeneratorRun, with_named_weights

_TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_METADATA = re.compile(
    r"(.*/)?(runs|luminosityblocks|lumi(blocks)?|parameter_?sets|parentage|pool.*|##.*"
    r"|\w*meta_?data\w*|sum_?weights)",
    re.IGNORECASE,
)
# A reference reads as the `fUniqueID` of its object, which uproot has in these fields.
_REFERENCES = {"TRef": "ref", "TRefArray": "refs"}
_OBJECT_ID = 0xFFFFFF  # the top byte of a unique id numbers the process that wrote it
_RESHUFFLED = 1 << 19  # TTree::kEntriesReshuffled


def open_local(path: str | Path) -> Any:
    """A ROOT file that needs no closing."""
    return uproot.open(LocalFile(Path(path)), array_cache=None, use_threads=False)


class RootFile:
    """An open file with the names of its trees, which their readers share."""

    def __init__(self, source: Source) -> None:
        with reading(source, "the file as ROOT"):
            if "://" in source.path:
                self.top = uproot.open({source.path: None}, array_cache=None, handler=RemoteSource)
                self.size = self.top.file.source.num_bytes
            else:
                self.top, self.size = open_local(source.path), Path(source.path).stat().st_size
            if self.size < (expected := self.top.file.fEND):
                raise InputError(f"the file is truncated: {self.size:,} of {expected:,} bytes")
            self.trees = list(self.top.classnames(cycle=False, filter_classname=_TREES))

    def event_trees(self, tree: str | None) -> list[str]:
        """Empty for a skim that no event passed, whose sum of weights still counts."""
        wanted = tree and tree.strip("/").partition(";")[0]
        if wanted and wanted in self.trees:
            return [wanted]
        events = [name for name in self.trees if not _METADATA.fullmatch(name)]
        if "Runs" in self.trees and not events:
            return []
        return chosen_trees(wanted or None, events or self.trees, "tree")


class RootReader(Reader):
    random_access = True
    run: GeneratorRun | None = None

    @classmethod
    def open(cls, source: Source) -> Reader:
        file = RootFile(source)
        with reading(source, "the file as ROOT"):
            trees = file.event_trees(source.tree)
        if trees and source.tree and glob.has_magic(source.tree) and trees != [source.tree]:
            return TreeChain(source, [cls(replace(source, tree=tree), file) for tree in trees])
        return cls(source, file)

    def __init__(self, source: Source, opened: RootFile | None = None) -> None:
        super().__init__(source)
        opened = opened or RootFile(source)
        self.file, self.trees = opened.top, opened.trees
        with reading(source, "the file as ROOT"):
            if not (trees := opened.event_trees(source.tree)):
                self.tree = (source.tree or "Events").strip("/").partition(";")[0]
                self.entries, self.chunk_entries = 0, 1
                self.leaves: dict[str, Leaf] = {}
                self.edges: list[int] = []
                return
            self.tree = trees[0]
            self.events = self.file[source.tree or self.tree]
            self.entries = int(self.events.num_entries)
            if isinstance(self.events, uproot.TTree):
                self.leaves = branch_leaves(self.events)
                branches = (branch for branch, _ in self.leaves.values())
                largest = max(branches, key=lambda b: b.member("fTotBytes"), default=None)
                # Reading starts where no basket has to be decompressed twice.
                self.edges = [] if largest is None else list(largest.entry_offsets)
                size = 0 if largest is None else largest.member("fTotBytes")
                self.run = stored_run(self.file, self.events)
                self.weight = "weight" if self.run else None
                self.reshuffled = bool(self.events.member("@fBits") & _RESHUFFLED)
            else:
                self.leaves = field_leaves(self.events)
                self.edges = [int(part.num_first_entry) for part in self.events.cluster_summaries]
                size = opened.size / max(len(self.leaves), 1) ** 0.5  # a guess at the largest field
            self.chunk_entries = chunk_entries(self.entries, size)

    def version(self) -> str | None:
        return self.content_version() if "://" in self.source.path else super().version()

    def content_version(self) -> str:
        return f"{self.file.file.uuid} {self.file.file.fEND}"

    def stored_type(self, name: str) -> Hashable:
        return self.leaves[name][0].typename if name in self.leaves else self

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
            if is_branch and not path and type(branch.interpretation) is uproot.AsDtype:
                return to_column(branch.array(entry_start=start, entry_stop=stop, library="np"))
            array = objects.get(id(branch))
            if array is None:
                array = branch.array(entry_start=start, entry_stop=stop)
                if is_branch and path and _is_fixed_array(branch):
                    array = ak.flatten(array)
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
                known = self.file.keys(cycle=False)
                histograms = [match[1]] if match[1] in self.file else matching(match[1], known)
                if not histograms:
                    hint = suggestion(match[1], known)
                    raise InputError(f"there is no histogram '{match[1]}'. {hint}")
                return sum(self._bin(each, match[2].strip("\"' ")) for each in histograms), name
            pattern, _, branch = (name or "Runs/genEventSumw").rpartition("/")
            trees = [self.file[tree] for tree in matching(pattern, self.trees)]
            for spelling in (branch, f"{branch}_") if trees else ():
                if all(spelling in tree.keys() for tree in trees):  # noqa: SIM118
                    return sum(_total(tree[spelling]) for tree in trees), f"{pattern}/{spelling}"
        return None

    def _bin(self, name: str, which: str) -> float:
        values, labels = self.file[name].values(), self.file[name].axis().labels() or []
        if which in labels:
            return float(values[labels.index(which)])
        if not which.isdigit() or not 1 <= int(which) <= len(values):
            bins = ", ".join([f"1 to {len(values)}", *labels])
            raise InputError(f"the histogram '{name}' has no bin '{which}'. Its bins: {bins}")
        return float(values[int(which) - 1])


def _total(branch: Any) -> float:
    values = to_column(branch.array())
    if not isinstance(values, Numbers):
        raise InputError(f"'{branch.name}' holds lists, not sums of weights")
    return float(values.floats().sum())


def _is_fixed_array(branch: Any) -> bool:
    """Of objects, such as the member `TLorentzVector p[6]`, which uproot puts in a list of one."""
    outside_collection = branch.member("fType", none_if_missing=True) == 0
    return outside_collection and "[][" in branch.typename and branch.count_branch is None
