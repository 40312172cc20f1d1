"""The `Runs` tree by which a file of `hepnn generate` stays a generator's output."""

import json
import re
from typing import Any

import awkward as ak
import numpy as np

from hepnn.evaluation.estimate import Estimate
from hepnn.readers.weights import GeneratorRun, is_placeholder

_TITLE = re.compile(r'hepnn output for (\{.*"type":"pythia".*\})')


def runs_entry(run: GeneratorRun) -> dict[str, Any]:
    """The sums have NanoAOD's names, so a skim that copies the tree is normalised as that is."""
    cross_section = run.cross_section or Estimate(0)
    return {
        "genEventCount": np.array([run.events]),
        "genEventSumw": np.array([run.total]),
        "genEventSumw2": np.array([run.squares]),
        "crossSection": np.array([cross_section.value], float),
        "crossSectionError": np.array([cross_section.error], float),
        "weightSums": ak.from_regular(np.array([run.totals], float)),
        "weightNames": ak.Array([json.dumps(run.names)]),
    }


def stored_run(file: Any, events: Any) -> GeneratorRun | None:
    """None unless the TTree `events` has Pythia's events, and all of them."""
    if not (title := _TITLE.match(events.title)) or "weight" not in events:
        return None
    if "Runs" in file and "crossSection" in file["Runs"]:
        run = _merged(file["Runs"].arrays())
        return run if run.events == events.num_entries else None
    if json.loads(title[1])["events"] != events.num_entries:
        return None
    return GeneratorRun(events=events.num_entries, trials=events.num_entries)


def _merged(runs: ak.Array) -> GeneratorRun:
    """There are several entries after hadd."""
    counts = runs["genEventCount"].to_list()
    parts = list(map(Estimate, runs["crossSection"].to_list(), runs["crossSectionError"].to_list()))
    known = not any(is_placeholder(part) for part in parts)
    return GeneratorRun(
        names=tuple(json.loads(runs["weightNames"][0])),
        events=sum(counts),
        trials=sum(counts),
        total=float(ak.sum(runs["genEventSumw"])),
        squares=float(ak.sum(runs["genEventSumw2"])),
        totals=ak.sum(runs["weightSums"], axis=0).to_list(),
        cross_section=Estimate(*np.average(parts, 0, counts).tolist()) if known else None,
        joined=parts if known else [],
    )
