"""A run's ntuples, with their variations."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import uproot

from hepnn.core.columns import Column, innermost
from hepnn.core.errors import InputError
from hepnn.core.progress import Progress
from hepnn.datasets.dataset import File
from hepnn.datasets.digests import InputDigest
from hepnn.datasets.preflight import Preflight
from hepnn.events.copying import Copier
from hepnn.events.keep import has_globs
from hepnn.expressions.operators import numbers
from hepnn.inference.predictor import same_scores
from hepnn.inference.scores import Block, Scores
from hepnn.readers.base import Source
from hepnn.readers.root import RootReader
from hepnn.writers.ntuples import TREE, file_names, write_tree

DIGESTS = "input_digests"
"""An ntuple's record of what was scored: JSON, by variation, where the nominal is ""."""


def ntuple_names(preflight: Preflight) -> Iterator[str]:
    """Where in a run the nominal ntuples go."""
    for sample in preflight.samples:
        yield from (f"ntuples/{sample.name}/{name}" for name in file_names(sample.sources))


def write_ntuples(scores: Scores, folder: Path, progress: Progress) -> None:
    """A variation from another tree or file has other entries, so it gets ntuples of its own."""
    dataset, predictor, workflow = scores.dataset, scores.predictor, scores.dataset.workflow
    progress.start("Scoring events", sum(file.events for file in dataset.files))
    twins = {(f.sample.variation, f.sample.name, f.source): f for f in dataset.varied}
    varying = [*predictor.names, "selected", "weight"]
    aligned = [name for name, each in workflow.event_variations.items() if each.aligned]

    def with_variations(file: File) -> Iterator[Block]:
        simulated = workflow.samples[file.sample.name].use != "data"
        names = aligned if simulated else []
        for number, nominal in enumerate(scores.of_file(file)):
            block = scores.block(file, nominal)
            for name in names:  # a sample that doesn't vary gets copies, so all have one layout
                other = block
                if twin := twins.get((name, file.sample.name, file.source)):
                    other = scores.block(twin, scores.of_aligned(twin, number, nominal))
                block |= {f"{branch}__{name}": other[branch] for branch in varying}
            progress.advance(len(block["fold"]))
            yield block

    def alone(file: File, variation: str, position: int) -> Iterator[Block]:
        nominal = [each for each in dataset.files if each.sample.name == file.sample.name]
        paired = len(nominal) == len(file.sample.sources)
        for scored in scores.of_unaligned(file, nominal[position] if paired else None):
            block = scores.block(file, scored)
            yield {f"{n}__{variation}" if n in varying else n: c for n, c in block.items()}

    def record_inputs(file: File, path: Path) -> None:
        keys = [(name, file.sample.name, file.source) for name in aligned]
        scored = [file] if file.sample.variation else [file, *filter(None, map(twins.get, keys))]
        digests = {f.sample.variation or "": InputDigest(f.rows()).value for f in scored}
        with path.open("r+b") as stream, uproot.update(stream) as ntuple:
            ntuple[DIGESTS] = json.dumps(digests)

    for sample in (*dataset.preflight.samples, *dataset.preflight.varied):
        variation = sample.variation
        if variation and workflow.variations[variation].aligned:
            continue
        files = dataset.files_of(sample)
        for position, name in enumerate(file_names(sample.sources, variation)):
            file = files[position]
            blocks = alone(file, variation, position) if variation else with_variations(file)
            if has_globs(workflow):
                # An empty file may have no branches, so it takes those of one that has events.
                like = file if file.events else next((f for f in files if f.events), file)
                copier = Copier(like.source, like.sample.plan)
                if copier.reader.version() != like.version:
                    raise InputError("the file changed during the run", file=str(like.source))
                blocks = copier.beside(blocks)
            write_tree(folder / sample.name / name, TREE, str(file.source), blocks)
            if not workflow.each:  # only templates need it, and they count events
                record_inputs(file, folder / sample.name / name)


def require_same_ntuples(scores: Scores, folder: Path) -> None:
    """Refuse events that no longer give the nominal ntuples in `folder`."""
    for sample in scores.dataset.preflight.samples:
        files = scores.dataset.files_of(sample)
        for file, name in zip(files, file_names(sample.sources), strict=True):
            stored, start = RootReader(Source(str(folder / sample.name / name), TREE)), 0
            if stored.entries != file.events:
                raise changed_input(file.source, "number of entries")
            for scored in scores.of_file(file) if file.events else ():
                block = scores.block(file, scored)
                chunk = stored.chunk(start, start := start + len(block["fold"]))
                for branch in ("selected", "fold", "weight", *scores.predictor.names):
                    # Rounding can break a tie between two classes either way.
                    if branch != "predicted_class" and not _agree(
                        block[branch], chunk[branch], branch, scores.predictor.named.ties
                    ):
                        raise changed_input(file.source, f"'{branch}'")


def _agree(ours: Column, stored: Column, branch: str, ties: float) -> bool:
    first, second = (numbers(innermost(column)).floats() for column in (ours, stored))
    if branch == "weight":
        return np.allclose(first, second, 1e-7, 0, equal_nan=True)
    return first.shape == second.shape and same_scores(first, second, ties)


def changed_input(source: Source, what: str) -> InputError:
    return InputError(
        "the input has changed since the run, or is now read differently: it no longer gives the "
        f"ntuple's {what}. Restore the sample's files, or train again",
        file=str(source),
    )
