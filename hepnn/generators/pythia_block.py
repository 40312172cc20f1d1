"""Generates one block of Pythia events into a ROOT file. Run as a process by the reader."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pythia8mc
import uproot

from hepnn.core.columns import Array, Lists, Numbers
from hepnn.core.errors import HepnnError, WorkflowError
from hepnn.core.publishing import staged
from hepnn.features.combinatorics import cross_pairs, distances, particles_in
from hepnn.features.genealogy import first_ancestor, first_copies, flat_links, last_copies
from hepnn.features.jets import cluster
from hepnn.features.kinematics import CARTESIAN, cartesian, delta_r, derive
from hepnn.features.particles import Particles
from hepnn.readers.lhe_text import ENTRY_ATTRIBUTE
from hepnn.readers.record import collection
from hepnn.workflow.generators import LHE_FILE, GeneratedJets, Pythia

BATCH = 250
PB_PER_MB = 1e9
# Neutrinos, the graviton, dark matter, and the lightest neutralino, sneutrinos and gravitino
INVISIBLE = (12, 14, 16, 18, 39, 51, 52, 53, 1000012, 1000014, 1000016, 1000022, 1000039, 5000039)
HARD_INTERMEDIATE, HARD_OUTGOING = 22, 23
LHE_PROCESS = 9999
SOFTEST_QUARK = 5  # GeV, that gives a jet its flavour


def _started(settings: Pythia, seed: int) -> Any:
    pythia = pythia8mc.Pythia("", False)
    for line in settings.settings:
        if not pythia.readString(line):
            raise WorkflowError(f"it doesn't know the setting '{line}'")
    for line in ("Random:setSeed = on", f"Random:seed = {seed}", "Print:quiet = on"):
        pythia.readString(line)
    pythia.readString("Beams:nSkipLHEFatInit = 0")  # the block's file starts where it should
    if settings.slha:
        Path("spectrum.slha").write_text(settings.slha, encoding="utf-8")
        pythia.readString("SLHA:file = spectrum.slha")
    if not pythia.init():
        raise WorkflowError("it can't start with these settings; is a process switched on?")
    return pythia


def _record(batch: Any) -> tuple[Lists, dict[str, Array]]:
    """The events' shape, and the particles' flat fields."""
    listed = batch.prt[:, 1:]  # entry 0 stands for the whole event
    flat = ak.flatten(listed)
    fields = {name: ak.to_numpy(flat.p[name]).copy() for name in CARTESIAN}
    status = ak.to_numpy(flat.status)
    fields |= {"mass": ak.to_numpy(flat.m), "pdg_id": ak.to_numpy(flat.id)}
    fields["status"] = np.where(status > 0, 1, -status).astype(np.int32)
    fields |= {name: ak.to_numpy(flat[name]) - 1 for name in ("mother1", "mother2")}
    return Lists.from_counts(ak.to_numpy(ak.num(listed)), Numbers(status)), fields


def _smear(
    fields: dict[str, Array], seen: Array, settings: Pythia, random: np.random.Generator
) -> None:
    named = {name: fields[name][seen] for name in CARTESIAN}
    pt, eta, phi = (derive(name, **named) for name in ("pt", "eta", "phi"))
    pulls = random.normal(size=(3, len(pt)))
    eta, phi = eta + settings.smear_angle * pulls[1], phi + settings.smear_angle * pulls[2]
    moved = cartesian(pt * np.exp(settings.smear * pulls[0]), eta, phi, fields["mass"][seen])
    for name, values in zip(CARTESIAN, moved, strict=True):
        fields[name][seen] = values


def _matched(jets: Lists, events: Lists, fields: dict[str, Array], wanted: GeneratedJets) -> Array:
    """For each jet, the PDG id of a wanted hard-process particle inside it, or 0."""
    pdg_id, status = fields["pdg_id"], fields["status"]
    mother = flat_links(events, fields["mother1"])
    origin = first_copies(mother, pdg_id)
    hard = np.isin(np.abs(pdg_id), wanted.match) & np.isin(
        status[origin], (HARD_INTERMEDIATE, HARD_OUTGOING)
    )
    last = hard & last_copies(mother, pdg_id)
    partons = events.keep(last)
    i, j = cross_pairs(jets, partons)
    inside = distances(jets, partons)[1] < wanted.radius
    if wanted.contained:
        products = (status == HARD_OUTGOING) & ~np.isin(np.abs(pdg_id), INVISIBLE)
        owner = first_ancestor(mother, last)[products]
        decays = events.keep(products)
        jet, product = cross_pairs(jets, decays)
        a, b = particles_in(jets), particles_in(decays)
        astray = (
            delta_r(a["eta"][jet], a["phi"][jet], b["eta"][product], b["phi"][product])
            >= wanted.radius
        )
        inside &= ~np.isin(i << 32 | np.flatnonzero(last)[j], (jet << 32 | owner[product])[astray])
    found = np.zeros(len(jets.content), np.int32)
    found[i[inside]] = pdg_id[last][j[inside]]
    return found


def _tag_chances(
    jets: Lists, events: Lists, fields: dict[str, Array], wanted: GeneratedJets
) -> Array:
    assert wanted.btag
    pdg_id, (b, c, other) = fields["pdg_id"], wanted.btag
    last = last_copies(flat_links(events, fields["mother1"]), pdg_id)
    last &= particles_in(events)["pt"] > SOFTEST_QUARK
    chances = np.full(len(jets.content), other)
    for flavour, chance in ((4, c), (5, b)):
        quarks, distance = distances(jets, events.keep(last & (np.abs(pdg_id) == flavour)))
        chances[quarks.reduce(np.logical_or, distance < wanted.radius, False)] = chance
    return chances


def _jets(
    events: Lists,
    fields: dict[str, Array],
    seen: Array,
    wanted: GeneratedJets,
    random: np.random.Generator,
) -> dict[str, Any]:
    jets = cluster(events.keep(seen), wanted.algorithm, wanted.radius, wanted.min_pt)
    axes = particles_in(jets)
    keep = (axes["pt"] < (wanted.max_pt or np.inf)) & (
        np.abs(axes["eta"]) < (wanted.max_eta or np.inf)
    )
    parton = (
        _matched(jets, events, fields, wanted) if wanted.match else np.zeros(len(keep), np.int32)
    )
    keep &= (parton != 0) | (not wanted.match)
    jets = jets.keep(keep)
    inside = particles_in(jets).field("constituents")
    assert isinstance(inside, Lists)
    pdg_id = particles_in(inside).field("pdg_id")
    assert isinstance(pdg_id, Numbers)

    def polar(lists: Lists) -> dict[str, Array]:
        return {
            name: particles_in(lists)[name].astype(np.float32)
            for name in ("pt", "eta", "phi", "mass")
        }

    own = polar(jets) | {"parton": parton[keep]}
    if wanted.btag:
        chances = _tag_chances(jets, events, fields, wanted)
        own["btag"] = (random.random(len(chances)) < chances).astype(np.int32)
    links = {"pdg_id": pdg_id.data, "jet": jets.positions[inside.rows].astype(np.int32)}
    return {
        "Jet": ak.unflatten(ak.zip(own), jets.counts),
        "Constituent": collection(polar(inside) | links, np.diff(inside.offsets[jets.offsets])),
    }


def _pruned(events: Lists, fields: dict[str, Array], keep: Array) -> Any:
    """The kept particles, each linked to its nearest kept ancestors."""
    kept = events.keep(keep)
    nearest = first_ancestor(flat_links(events, fields["mother1"]), keep)
    position = np.full(len(keep) + 1, -1, np.int32)  # the extra entry is what -1 picks
    position[np.flatnonzero(keep)] = kept.positions
    result = {name: values[keep] for name, values in fields.items()}
    for name in ("mother1", "mother2"):
        mother = flat_links(events, fields[name])[keep]
        result[name] = position[np.where(mother < 0, -1, nearest[mother])]
    return collection(result, kept.counts)


def _branches(batch: Any, settings: Pythia, random: np.random.Generator) -> dict[str, Any]:
    events, fields = _record(batch)
    final = fields["status"] == 1
    seen = final & ~np.isin(np.abs(fields["pdg_id"]), INVISIBLE)
    if settings.smear or settings.smear_angle:
        _smear(fields, seen, settings, random)
    momenta = {name: fields[name] for name in (*CARTESIAN, "mass")}
    events = events.holding(Particles.of(momenta, {"pdg_id": lambda: Numbers(fields["pdg_id"])}))
    hard = (fields["status"] > 20) & (fields["status"] < 30)
    record = settings.record or ("hard" if settings.jets else "full")
    keep = {"hard": hard, "final": hard | final, "full": np.ones_like(hard)}[record]
    branches = {"particles": _pruned(events, fields, keep), "weight": batch.info.weights[:, 0]}
    if len(batch.info.weights[0]) > 1:
        branches["weights"] = batch.info.weights
    return branches | (_jets(events, fields, seen, settings.jets, random) if settings.jets else {})


Batch = tuple[Any, Array, list[str]]
"""Pythia's events, their numbers, and the names of their weights."""


def _generated(pythia: Any, start: int, size: int) -> Iterator[Batch]:
    done = 0
    while done < size and len(batch := pythia.nextBatch(min(BATCH, size - done))):
        yield batch, start + done + np.arange(len(batch)), pythia.infoPython().weightNameVector()
        done += len(batch)
    if done < size:
        raise WorkflowError("it makes no events with these settings")


def _showered(pythia: Any, size: int) -> Iterator[Batch]:
    """One event at a time, since only then does Pythia tell which hard events it passed over."""
    events, entries, names = [], [], []
    for _ in range(size):
        event, info = pythia.nextBatch(1), pythia.infoPython()
        if len(event):
            if info.code() != LHE_PROCESS:
                raise WorkflowError("its own processes can't be mixed with an LHE file's events")
            events.append(event)
            entries.append(int(info.getEventAttribute(ENTRY_ATTRIBUTE, True)))
            names = info.weightNameVector()
        elif info.atEndOfFile():
            break
        if len(events) == BATCH:
            yield ak.concatenate(events), np.array(entries), names
            events, entries = [], []
    if events:
        yield ak.concatenate(events), np.array(entries), names


def generate_block(settings: Pythia, start: int, size: int, path: Path) -> None:
    """Runs in a scratch folder, where an LHE file holds only this block's hard events."""
    random = np.random.default_rng([settings.seed or 0, start])
    pythia = _started(settings, int(random.integers(1, 900_000_000)))
    showers = settings.value(LHE_FILE) is not None
    parts = []
    names: list[str] = []
    for batch in _showered(pythia, size) if showers else _generated(pythia, start, size):
        records, numbers, names = batch
        parts.append(
            ak.zip(_branches(records, settings, random) | {"event": numbers}, depth_limit=1)
        )
    if not parts:
        raise WorkflowError(f"it passes none of the hard events {start:,} to {start + size:,}")
    events = ak.concatenate(parts)
    branches = {name: events[name] for name in events.fields}
    summary = {
        "cross_section": pythia.infoPython().sigmaGen() * PB_PER_MB,
        "sum_of_weights": float(ak.sum(events.weight)),
        "weight_names": names if "weights" in branches else [],
    }
    with staged(path) as partial, uproot.recreate(partial, compression=uproot.ZSTD(1)) as file:
        file.mktree(
            "Events", {name: array.type.content for name, array in branches.items()}
        ).extend(branches)
        file["summary"] = json.dumps(summary)


if __name__ == "__main__":
    try:
        generate_block(
            Pythia.model_validate_json(sys.stdin.read()),
            int(sys.argv[1]),
            int(sys.argv[2]),
            Path(sys.argv[3]),
        )
    except HepnnError as error:
        sys.exit(str(error))
