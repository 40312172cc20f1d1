"""Checks of the ntuples: what they copy from their inputs, and whether ROOT takes them as friends.
The first file of each sample that has events stands for the others."""

from collections.abc import Iterator

from hepnn.core.checks import Check
from hepnn.core.columns import Numbers
from hepnn.events.copying import Copier
from hepnn.events.keep import has_globs, kept_names, some
from hepnn.readers.formats import open_reader
from hepnn.tasks.results import Results

NAMES = "Branch names"
"""This check can't fail, but the terminal shows it: it says which of two branches has a name."""
_NTUPLE_FIRST = (
    "Make the ntuple the main tree and the input its friend, both as TChains: "
    'ntuple.AddFriend(&events, "input").'
)


def ntuple_checks(results: Results) -> Iterator[Check]:
    workflow = results.dataset.workflow
    first = {file.sample.name: file for file in reversed(results.dataset.files) if file.events}
    outputs = [*results.outputs.names, "selected", "fold", "weight"]
    own = dict.fromkeys([*outputs, *kept_names(workflow).values()], Numbers(0))
    notes, losses, hidden, reshuffled = [], [], [], []
    for name, file in reversed(first.items()):
        if has_globs(workflow):
            copier = Copier(file.source, file.sample.plan)
            notes += copier.notes(own)
            losses += copier.losses()
        if file.source.is_file and "*" not in workflow.keep:  # a whole copy needs no friend
            reader = open_reader(file.source)
            reshuffled += [name] * reader.reshuffled
            names = next(reader.chunks(1)).names if reader.tree else ()
            hidden += [output for output in outputs if output in names]
    if reshuffled:
        yield Check(
            "Friend trees",
            "failed",
            f"ROOT gives no friend to the files of {some(reshuffled)}: several threads wrote them, "
            f"which sets the bit kEntriesReshuffled. The ntuples do line up. {_NTUPLE_FIRST}",
        )
    if hidden:
        notes.append(
            f"The input has its own {some([repr(name) for name in dict.fromkeys(hidden)])}, which "
            f"in ROOT hides a friend's. For the ntuple's, write hepnn.{hidden[0]}."
        )
    yield from (Check(NAMES, "passed", text) for text in dict.fromkeys(notes))
    yield from (Check("Kept branches", "failed", text) for text in dict.fromkeys(losses))
