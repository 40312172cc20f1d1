"""A workflow to start from, for a file that hepnn has never seen."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Lists, Numbers
from hepnn.core.errors import HepnnError, InputError
from hepnn.core.names import branch_names
from hepnn.events import roles
from hepnn.events.folds import usual_ids
from hepnn.events.keep import some
from hepnn.events.scopes import EventScope
from hepnn.events.starter_inputs import (
    candidate_masses,
    gives_away,
    is_list,
    matrix_inputs,
    proposed_lists,
    proposed_numbers,
    proposed_particles,
    single_numbers,
    without_mass,
)
from hepnn.expressions.operators import numbers
from hepnn.expressions.parsing import quoted
from hepnn.readers.base import Reader
from hepnn.readers.trees import in_every_data_frame
from hepnn.workflow.schema import Selection

EVENTS = 1000
MOST_CLASSES, MOST_SPECTATORS = 10, 8
PLACEHOLDERS = (-999, -9999, -99999)
# Trees of truth or of a systematic variation, and the parts of one sample.
_SECONDARY = re.compile(
    r"(?i)truth|^gen|^mcdecay|particlelevel|^O2mc|(up|down|dn)$|^(train|test|val)"
)
_MASS_NOTE = (
    "# So that the mass can't be computed, a candidate and its daughters give only their pT.",
    "# Those, vertex variables, jets and lists may still depend on it: see the report's sculpting.",
)
Tree = tuple[Reader, Chunk]


def starter_workflow(readers: Sequence[Reader]) -> str:
    """Classifies trees that are alike, or the classes that a branch tells apart. Failing both, it
    regresses a quantity, so that it runs."""
    trees = _main_trees([(reader, next(reader.chunks(EVENTS))) for reader in readers])
    reader, chunk = trees[0]
    shared = [name for name in chunk.names if all(name in other.names for _, other in trees)]
    chunk = Chunk(chunk.source, chunk.start, chunk.stop, dict.fromkeys(shared), chunk.__getitem__)
    label, classes = _classes(reader, chunk) if len(trees) == 1 else ("", {})
    missing = _placeholders(chunk)
    proposal, notes = _inputs(reader, chunk, missing, label, classes, len(trees) > 1)
    names = branch_names(r.tree or "" if len(trees) > 1 else r.source.stem for r, _ in trees)
    keys: dict[str, Any] = {
        "samples": {name: _sample(*tree) for name, tree in zip(names.values(), trees, strict=True)},
        "signal": [name for name in names.values() if len(trees) > 1 and "sig" in name.lower()],
        "classes": classes,
        "missing": missing,
        **proposal,
        "split": _split(chunk),
    }
    placeholder: dict[str, Any] = {}
    if len(trees) == 1 and not classes:
        placeholder = _regression(chunk, label, proposal)
    if not proposal["inputs"]:
        raise InputError(
            "the file has too few particles or numbers to start from", file=chunk.source
        )
    if label and "others" in classes:
        notes.append(
            f"# {label} has many values, and this takes the commonest. Group them as you need."
        )
    others = [str(r.tree) for r in readers if all(r is not used for used, _ in trees)]
    lines = [f"# The file also has {some(others)}."] * bool(others) + [*notes, *_yaml(keys)]
    if placeholder and not label:
        lines.append("# A placeholder, so that this runs. To classify, replace it with a sample,")
        lines.append("# and see that what it predicts is among the inputs.")
    return "\n".join([*lines, *_yaml(placeholder)])


def _inputs(
    reader: Reader,
    chunk: Chunk,
    missing: list[float],
    label: str,
    classes: dict[str, str],
    several_samples: bool,
) -> tuple[dict[str, Any], list[str]]:
    """The keys that say what the network sees, and comments on what was kept from it."""
    particles, collections = proposed_particles(chunk, missing)
    names = [name for name in proposed_numbers(chunk, particles, collections) if name != label]
    if reader.weight and particles:  # a generator's scales and couplings are no measurements
        names = []
    with EventScope(chunk, Selection(missing=missing)) as scope:
        inside = [numbers(scope.evaluate(cut)).true() for cut in classes.values()]
    telling = [name for name in names if gives_away(chunk, name, inside)]
    notes = []
    if telling and (particles or telling != names):
        names = [name for name in names if name not in telling]
        notes.append(f"# Left out like truth, for one value throughout a class: {some(telling)}.")
    masses = candidate_masses(chunk, particles, collections) if classes or several_samples else []
    if masses:
        entries = zip(particles, collections, strict=True)
        inputs = [text for entry in entries for text in without_mass(*entry, chunk)]
        inputs += [
            quoted(n) for n in names if quoted(n) not in masses and not roles.is_kinematic(n)
        ]
        if inputs:
            keys = {"inputs": inputs, "spectators": masses[:MOST_SPECTATORS]}
            return {"particles": particles, **keys}, [*notes, *_MASS_NOTE]
    if all(
        roles.is_jet(n) and not is_list(chunk, m)
        for n, m in zip(particles, collections, strict=True)
    ):
        particles |= proposed_lists(chunk, missing)
    inputs = [*particles, *map(quoted, names)]
    if not particles and label in ("y", "Y") and "X" in chunk.names:
        inputs += matrix_inputs(chunk, "X")
    return {"particles": particles, "inputs": inputs}, notes


def _regression(chunk: Chunk, label: str, proposal: dict[str, Any]) -> dict[str, Any]:
    """Of the label, or else of the first pT or number, which then leaves the inputs."""
    inputs, particles = proposal["inputs"], proposal["particles"]
    moving = [name for name, entry in particles.items() if entry.keys() != {"attributes"}]
    if moving and not label:
        name, target = moving[0], f"sum({moving[0]}.pt)"
        with EventScope(chunk, Selection.model_validate({"particles": particles})) as scope:
            if not isinstance(scope.evaluate(name), Lists):
                target, inputs[:] = f"{name}.pt", inputs[1:] or [f"{name}.phi"]
        return {"select": [f"{target} > 0"], "targets": {"target": target}}
    if label:
        target = quoted(label)
    elif len(inputs) > len(particles):
        target = inputs.pop(len(particles))
    else:
        target = f"count({inputs[0]})" if inputs else ""
    return {"select": [f"not is_missing({target})"], "targets": {"target": target}}


def _main_trees(trees: list[Tree]) -> list[Tree]:
    """The tree with the most measurements, and those that hold the same for another class."""

    def rank(tree: Tree) -> tuple[bool, bool, int]:
        name = (tree[0].tree or "").rpartition("/")[2]
        size = (tree[0].entries or len(tree[1])) * len(tree[1].names)
        return name.lower() == "nominal", not _SECONDARY.search(name) and size > 0, size

    main = max(trees, key=rank)

    def alike(tree: Tree) -> bool:
        ours, theirs = set(main[1].names), set(tree[1].names)
        return len(ours & theirs) > 0.8 * len(ours | theirs) and rank(tree)[1]

    if rank(main)[0] or not alike(main):
        return [main]
    return list(filter(alike, trees))


def _sample(reader: Reader, chunk: Chunk) -> dict[str, Any]:
    source = reader.source
    # ALICE's next file has other data frames, even where this has only one.
    tree = source.tree or in_every_data_frame(reader.tree or "")
    keys = {"files": source.path, "tree": tree, "columns": list(source.columns)}
    return keys | {"weight": None if reader.weight else _weight(chunk)}


def _weight(chunk: Chunk) -> str | None:
    """The generator's own comes before one that could be anything, and then the plainest name."""
    names = filter(roles.is_event_weight, chunk.names)
    for name in sorted(names, key=lambda name: (not roles.is_truth(name), len(name))):
        with suppress(HepnnError):
            column = chunk[name]
            first = column.at(0) if isinstance(column, Lists) else column
            filled = isinstance(first, Numbers) and (first.true().any() or not len(chunk))
            if filled and not first.missing().any():
                return quoted(name) + "[0]" * isinstance(column, Lists)
    return None


def _classes(reader: Reader, chunk: Chunk) -> tuple[str, dict[str, str]]:
    """A branch that holds the truth, and the cuts on it. A continuous one has no cuts."""
    flags = [name for name in chunk.names if re.fullmatch(r"label_\w+", name)]
    if len(flags) > 1:  # one for each class
        filled = [n for n in flags if (flag := single_numbers(chunk, n)) and flag.true().any()]
        cuts = {name.removeprefix("label_"): f"{name} == 1" for name in filled}
        return "", cuts if len(cuts) > 1 else {}
    named = [*filter(roles.is_label, chunk.names)]
    if "X" in chunk.names and single_numbers(chunk, "X") is None:  # as in scikit-learn
        named += [name for name in ("y", "Y") if name in chunk.names]
    # A table without a header usually starts with its label.
    for name in [*named, *reader.source.columns[:1]]:
        if (column := single_numbers(chunk, name)) is None:
            continue
        values, text = np.unique(column.data[~column.missing()]).tolist(), quoted(name)
        if name.endswith("BKGCAT") and len(values) > 1:  # LHCb's, with or without a lost photon
            matched = "in [0, 10, 50]"
            return name, {"signal": f"{text} {matched}", "background": f"{text} not {matched}"}
        if column.kind != "U" and values in ([0, 1], [-1, 1]):
            # Belle II's isSignal is NaN for a candidate that matches nothing.
            known = f"default({text}, 0)" if column.kind == "f" and roles.is_label(name) else text
            return name, {"signal": f"{text} == 1", "background": f"{known} != 1"}
        if name.startswith("fFlagMc") and 0 in values and len(values) > 1:  # ALICE's decay channel
            return name, {"signal": f"{text} != 0", "background": f"{text} == 0"}
        if 1 < len(values) <= min(MOST_CLASSES, len(chunk) / 5):
            labels = values if column.kind == "U" else [_class_name(name, v) for v in values]
            cuts_on_it = (f"{text} == {value!r}" for value in values)
            return name, dict(zip(labels, cuts_on_it, strict=True))
    for name in named:  # those with too many values for a class each
        if (column := single_numbers(chunk, name)) is None or column.kind == "U":
            continue
        found, counts = np.unique(column.data[~column.missing()], return_counts=True)
        if (found != np.rint(found)).any():
            return name, {}
        if len(found) > 1:
            usual, text = int(found[counts.argmax()]), quoted(name)
            return name, {
                _class_name(name, usual): f"{text} == {usual}",
                "others": f"{text} != {usual}",
            }
    return "", {}


def _class_name(label: str, value: float) -> str:
    return f"{label.rpartition('.')[2]}_{value:g}"


def _placeholders(chunk: Chunk) -> list[float]:
    """Those that stand for a missing value in some of the first branches."""
    columns = (single_numbers(chunk, name) for name in islice(chunk.names, 60))
    values = [column.data for column in columns if column is not None and column.kind in "fi"]
    return [value for value in PLACEHOLDERS if any((own == value).sum() > 2 for own in values)]


def _split(chunk: Chunk) -> dict[str, Any]:
    """Where the default would pass over a part of the event's id."""
    usual = usual_ids(chunk.names)
    runs = [name for name in chunk.names if roles.is_run(name)]
    ids = [*runs, *usual[-1:]] if usual and set(runs) - set(usual) else []
    return {"event_id": [*map(quoted, ids)]} if ids else {}


def _yaml(keys: dict[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in keys.items():
        if not value:
            continue
        if isinstance(value, dict):
            yield f"{indent}{_scalar(key)}:"
            yield from _yaml(value, indent + "  ")
        elif isinstance(value, list) and key in ("inputs", "select"):
            yield from (f"{indent}{key}:", *(f"{indent}  - {_scalar(item)}" for item in value))
        elif isinstance(value, list):
            items = (_scalar(item, r"[\w.]*") for item in value)
            yield f"{indent}{key}: [{', '.join(items)}]"
        else:
            yield f"{indent}{_scalar(key)}: {_scalar(value)}"


def _scalar(value: Any, rest: str = r"[^:#\n]*\S|") -> str:
    """In quotes, unless YAML reads it as the same text without."""
    plain = isinstance(value, str) and re.fullmatch(rf"[A-Za-z_/]({rest})", value)
    return value if plain and value.lower() not in ("true", "false", "null") else json.dumps(value)
