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
from hepnn.events.starter_inputs import (
    is_list,
    proposed_numbers,
    proposed_particles,
    single_numbers,
)
from hepnn.expressions.parsing import quoted
from hepnn.readers.base import Reader

EVENTS = 1000
MOST_CLASSES = 10
PLACEHOLDERS = (-999, -9999, -99999)
# Trees of truth or of a systematic variation, and the parts of one sample.
_SECONDARY = re.compile(
    r"(?i)truth|^gen|^mcdecay|particlelevel|^O2mc|(up|down|dn)$|^(train|test|val)"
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
    particles, collections = proposed_particles(chunk, missing)
    numbers = [name for name in proposed_numbers(chunk, particles, collections) if name != label]
    if reader.weight:  # a generator's scales and couplings are no measurements
        numbers = [] if particles else numbers
    masses = [name for name in numbers if classes and roles.is_mass(name)]
    masses = masses if particles or len(masses) < len(numbers) else []
    inputs = [*particles, *(quoted(name) for name in numbers if name not in masses)]
    if not inputs:
        raise InputError("the file has no particles or numbers to start from", file=chunk.source)
    names = branch_names(r.tree or "" if len(trees) > 1 else r.source.stem for r, _ in trees)
    keys: dict[str, Any] = {
        "samples": {name: _sample(*tree) for name, tree in zip(names.values(), trees, strict=True)},
        "signal": [name for name in names.values() if len(trees) > 1 and "sig" in name.lower()],
        "classes": classes,
        "missing": missing,
        "particles": particles,
        "inputs": inputs,
        "spectators": [*map(quoted, masses)],
        "split": _split(chunk),
    }
    placeholder: dict[str, Any] = {}
    if len(trees) == 1 and not classes:
        target = inputs[0]
        if particles:
            target = f"sum({target}.pt)" if is_list(chunk, collections[0]) else f"{target}.pt"
        elif len(inputs) > 1:
            del inputs[0]
        placeholder = {"select": [f"{target} > 0" if particles else f"not is_missing({target})"]}
        placeholder["targets"] = {"target": target}
    others = [str(r.tree) for r in readers if all(r is not used for used, _ in trees)]
    lines = [f"# The file also has {some(others)}."] * bool(others) + [*_yaml(keys)]
    if placeholder:
        lines.append("# A placeholder, so that this runs. To classify, replace it with a sample.")
    return "\n".join([*lines, *_yaml(placeholder)])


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
    keys = {"files": source.path, "tree": reader.tree, "columns": list(source.columns)}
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
    """A branch that holds the truth, and the cuts on it."""
    flags = [name for name in chunk.names if re.fullmatch(r"label_\w+", name)]
    if len(flags) > 1:  # one for each class
        filled = [n for n in flags if (flag := single_numbers(chunk, n)) and flag.true().any()]
        cuts = {name.removeprefix("label_"): f"{name} == 1" for name in filled}
        return "", cuts if len(cuts) > 1 else {}
    # A table without a header usually starts with its label.
    for name in [*filter(roles.is_label, chunk.names), *reader.source.columns[:1]]:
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
            labels = values if column.kind == "U" else [f"{name}_{value:g}" for value in values]
            cuts_on_it = (f"{text} == {value!r}" for value in values)
            return name, dict(zip(labels, cuts_on_it, strict=True))
    return "", {}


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
