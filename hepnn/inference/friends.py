"""A run's ntuples, with their variations."""

import json
from collections.abc import Iterator
from pathlib import Path

import uproot

from hepnn.core.columns import Column
from hepnn.core.progress import Progress
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.digests import InputDigest
from hepnn.datasets.preflight import Preflight
from hepnn.inference.predictor import Predictor
from hepnn.tasks.tallies import Scores, Scoring
from hepnn.writers.ntuples import TREE, file_names, write_tree

Block = dict[str, Column]
DIGESTS = "input_digests"
"""An ntuple's record of what was scored: JSON, by variation, where the nominal is ""."""


def ntuple_names(preflight: Preflight) -> Iterator[str]:
    """Where in a run the nominal ntuples go."""
    for sample in preflight.samples:
        yield from (f"ntuples/{sample.name}/{name}" for name in file_names(sample.sources))


def write_ntuples(
    dataset: Dataset, predictor: Predictor, folder: Path, progress: Progress
) -> Scores:
    """A variation from another tree or file has other entries, so it gets ntuples of its own."""
    progress.start("Scoring events", sum(file.events for file in dataset.files))
    scoring, workflow = Scoring(dataset, predictor, progress), dataset.workflow
    twins = {(f.sample.variation, f.sample.name, f.source): f for f in dataset.varied}
    varying = [*predictor.names, "selected", "weight"]
    aligned = [name for name, each in workflow.variations.items() if each.aligned]

    def with_variations(file: File) -> Iterator[Block]:
        simulated = workflow.samples[file.sample.name].use != "data"
        names = aligned if simulated else []
        found = {name: twins.get((name, file.sample.name, file.source)) for name in names}
        varied = {name: scoring.blocks(twin) for name, twin in found.items() if twin}
        for block in scoring.blocks(file):
            for name in names:  # a sample that doesn't vary gets copies, so all have one layout
                other = next(varied[name]) if name in varied else block
                block |= {f"{branch}__{name}": other[branch] for branch in varying}
            yield block

    def alone(file: File, variation: str) -> Iterator[Block]:
        for block in scoring.blocks(file):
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
        files = [file for file in dataset.files + dataset.varied if file.sample is sample]
        for file, name in zip(files, file_names(sample.sources, variation), strict=True):
            blocks = alone(file, variation) if variation else with_variations(file)
            write_tree(folder / sample.name / name, TREE, str(file.source), blocks)
            if not workflow.each:  # only templates need it, and they count events
                record_inputs(file, folder / sample.name / name)
    return scoring.scores
