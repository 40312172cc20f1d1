"""Makes the predictor of networks that have just been trained."""

from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column, Lists, Numbers, repeated
from hepnn.core.conversion import to_awkward
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.splitting import Splits
from hepnn.events.branches import adapted, stored_name
from hepnn.events.collections import with_collections
from hepnn.events.plan import Plan
from hepnn.expressions.functions import FUNCTIONS
from hepnn.inference.predictor import Predictor
from hepnn.inference.saved_model import SavedModel
from hepnn.models.catalogue import MODELS
from hepnn.readers.formats import open_reader
from hepnn.tasks.setup import TrainingSetup
from hepnn.training.description import BranchType, Description, Probe
from hepnn.training.fitting import Trained
from hepnn.training.seen_events import load_events, note_events

PROBE_EVENTS = 16


def predictor_of(
    setup: TrainingSetup, dataset: Dataset, splits: Splits, trained: Trained
) -> Predictor:
    """Its description gets the branches and, if it rests on a user's model or functions, a
    `Probe`."""
    description = setup.describe(dataset, splits, trained)
    inherited = {
        key: x for run in setup.earlier for key, x in (load_events(run.folder) or {}).items()
    }
    seen = note_events(dataset, splits, inherited)
    models = setup.workflow.earlier_models.items()
    earlier = {name: each.model for name, each in models if isinstance(each, Predictor)}
    predictor = Predictor(SavedModel(description, trained.networks, seen=seen, earlier=earlier))
    description.branches = _branches(description, dataset)
    functions = FUNCTIONS.own_names_in(description.selection.model_dump_json(exclude={"keep"}))
    if functions or description.model["type"] not in MODELS.entries:
        description.probe = probe = Probe(branches=_some_events(predictor, dataset))
        probe.scores = predictor.probe_scores(probe).tolist()
    return predictor


def _branches(described: Description, dataset: Dataset) -> dict[str, BranchType | None]:
    """Of the first file that has events. A default tells nothing of a branch's type, so a file
    that needs none comes first."""
    firsts: dict[str, File] = {}
    for file, _ in dataset.filled:
        firsts.setdefault(file.sample.name, file)
    for file in sorted(firsts.values(), key=lambda file: len(file.sample.plan.defaults)):
        plan, chunk = file.sample.plan, next(open_reader(file.source).chunks(PROBE_EVENTS))
        if all(stored_name(chunk, name) for name in plan.defaults):
            break
    return branch_types(plan.branches(adapted(chunk, plan.rename, plan.defaults)), described)


def branch_types(whole: Chunk, described: Description) -> dict[str, BranchType | None]:
    chunk = Chunk(whole.source, whole.start, whole.stop, whole.names, whole.__getitem__)
    selection = described.selection.model_copy(update={"keep": [], "from_runs": {}})
    Plan(selection, identity=described.identity, trained=described.layout).rows(chunk)
    hashed = (stored_name(chunk, name) for own in described.identity.branches for name in own)
    read = [*with_collections(chunk), *filter(None, hashed)]
    return dict.fromkeys(chunk.names) | {name: type_of(chunk[name]) for name in read}


def type_of(column: Column) -> BranchType:
    depth, width = 0, 0
    while isinstance(column, Lists):
        regular = depth and len(column) and not np.ptp(column.counts)
        depth, width, column = depth + 1, int(column.counts[0]) if regular else 0, column.content
    assert isinstance(column, Numbers)
    return BranchType(column.kind, depth, width)


def _some_events(predictor: Predictor, dataset: Dataset) -> dict[str, list[Any]]:
    """The branches that scoring reads, for some events that pass the cuts and some that may not."""
    trained = dataset.with_use("train")
    file = next(f for f, shard in dataset.filled if shard.rows and trained[dataset.number(f)])
    plan = file.sample.plan
    chunks = ((chunk, plan.rows(chunk).entry) for chunk in open_reader(file.source).chunks())
    chunk, selected = next(each for each in chunks if len(each[1]))
    entries = np.union1d(np.unique(selected)[:PROBE_EVENTS], np.arange(len(chunk))[:PROBE_EVENTS])
    whole = adapted(chunk, plan.rename, plan.defaults)

    def read(name: str) -> Column:
        return repeated(whole[name], len(chunk)).take(entries)

    some = Chunk(chunk.source, 0, len(entries), whole.names, read)
    Plan(predictor.description.selection.model_copy(update={"keep": []})).rows(some)
    return {name: to_awkward(some[name]).tolist() for name in with_collections(some)}
