"""`assign` on top pairs, beside a mass χ² and a transformer that scores triplets.

Usage: assignment.py [delphes] [pythia] [scoring]
"""

import json
import sys
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from harness import HERE, answer, heading, public, row

import hepnn
from hepnn.evaluation.metrics import estimate

PYTHIA = HERE.parent / "workflows/hadronic_tops.yaml"
# Prints the seconds and the peak memory of a prediction, after a first, small one.
PREDICT = """
import hepnn, json, resource, sys, time
run, small, large, output = sys.argv[1:]
hepnn.predict(run, [small], output, overwrite=True)
start = time.perf_counter()
hepnn.predict(run, [large], output, overwrite=True)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([time.perf_counter() - start, peak / 1024]))
"""


def shared_workflow():
    """SPANet's example file."""
    jets = {name: f"INPUTS.Source.{name}" for name in ("pt", "eta", "phi", "mass")}
    jets |= {"attributes": {"btag": "INPUTS.Source.btag"}, "where": "INPUTS.Source.MASK"}
    parents = {
        top: {"b": f"TARGETS.{top}.b", "w": [f"TARGETS.{top}.q1", f"TARGETS.{top}.q2"]}
        for top in ("t1", "t2")
    }
    keys = {
        "samples": {"tops": str(public("ttbar-assignment/ttbar.h5"))},
        "particles": {"jets": jets},
        "inputs": ["jets"],
        "assign": {"from": "jets", "parents": parents, "interchangeable": [list(parents)]},
    }
    (path := folder / "tops.yaml").write_text(json.dumps(keys))
    return path


def against_peers(title, workflow, overrides):
    """The transformer trains for as long as hepnn did."""
    heading(title, "Method", "Parent efficiency", "Event efficiency", "Training s", "Job s")
    metrics = hepnn.train(workflow, folder / "run", overrides=overrides, overwrite=True).metrics
    seconds = metrics["timing"]["training"]

    def cells(own):
        return (estimate(own, f"{kind}_efficiency") for kind in ("parent", "event"))

    row("hepnn", *cells(metrics["test"]), f"{seconds:.0f}", f"{metrics['timing']['total']:.0f}")
    row("Mass χ²", *cells(metrics["assignment"]["chi_square"]), "", "")
    job = {"workflow": str(workflow), "overrides": overrides, "seconds": seconds}
    best, *found = answer([sys.executable, HERE / "peers/triplets.py", json.dumps(job)])
    row("Transformer, {} × {}".format(*best), *found, f"{seconds:.0f}", "")
    bins = metrics["assignment"]["calibration"]
    gaps = (f"{own['right'] - own['probability']:+.3f} ± {own['right_error']:.3f}" for own in bins)
    print(f"\n{metrics['samples']['tops']['events']:,} events. Right − stated:", ", ".join(gaps))


def delphes():
    against_peers("The shared top pairs, in three folds", shared_workflow(), [])


def pythia():
    overrides = ["samples.tops.generate.events=100000", "split.test=0.2"]
    against_peers("100,000 Pythia events, a fifth tested", PYTHIA, overrides)


def random_jets(counts):
    random = np.random.default_rng(len(counts))
    ranges = {"pt": (25, 200), "eta": (-2.5, 2.5), "phi": (-np.pi, np.pi), "mass": (2, 20)}
    jets = {key: random.uniform(*ends, counts.sum()).astype("f4") for key, ends in ranges.items()}
    jets = ak.unflatten(ak.zip(jets | {"btag": (jets["mass"] > 15).astype("i4")}), counts)
    with uproot.recreate(path := folder / f"{len(counts)}-{counts.max()}.root") as file:
        file.mktree("Events", {"Jet": jets, "event": np.arange(len(counts))})
    return path


def scoring():
    """The time doesn't depend on the jets' values, but only on how many an event has."""
    heading("Scoring a file on all cores", "Jets", "Events", "Events per second", "Peak MB")
    usual = hepnn.read(public("ttbar-assignment/ttbar.h5"))["INPUTS.Source.MASK"]
    usual = ak.sum(usual, axis=1).to_numpy()
    small = random_jets(np.arange(1000) % 11 + 6)
    workflow = json.loads(shared_workflow().read_text()) | {
        "samples": {"s": str(small)},
        "particles": {"jets": {"from": "Jet", "attributes": ["btag"]}},
        "train": {"steps": 3},
    }
    for k, top in enumerate(workflow["assign"]["parents"].values()):
        top |= {"b": f"Jet[{3 * k}]", "w": [f"Jet[{3 * k + 1}]", f"Jet[{3 * k + 2}]"]}
    hepnn.train(workflow, folder / "quick")
    for name, counts in [
        ("6 to 10, as in the shared file", np.resize(usual, 100_000)),
        ("The same", np.resize(usual, 1_000_000)),
        ("10", np.full(50_000, 10)),
        ("16", np.full(20_000, 16)),
    ]:
        files = folder / "quick", small, random_jets(counts), folder / "scores"
        seconds, peak = answer([sys.executable, "-c", PREDICT, *files])
        row(name, f"{len(counts):,}", f"{len(counts) / seconds:,.0f}", f"{peak:.0f}")


with tempfile.TemporaryDirectory() as scratch:
    folder, parts = Path(scratch), (delphes, pythia, scoring)
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part()
