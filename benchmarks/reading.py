"""NanoAOD-like events to seven features: hepnn against an uproot and vector loop. Also the
predictor's latency.

python benchmarks/reading.py [events ...]
"""

import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
import vector

import hepnn
from hepnn.core.parallel import cores

STEP = 100_000
PARTICLES = {
    "muons": {"from": "Muon", "where": "pt > 20"},
    "jets": {"from": "Jet", "where": "pt > 30 and abs(eta) < 2.4"},
}
DEFINE = {
    "mass": "(muons[0] + muons[1]).mass",
    "pair_pt": "(muons[0] + muons[1]).pt",
    "distance": "delta_r(muons[0], muons[1])",
    "ht": "sum(jets.pt)",
    "n_jets": "count(jets)",
    "leading": "muons[0].pt",
    "met": "MET_pt",
}


def events(count, seed):
    random = np.random.default_rng(seed)
    branches = {
        "event": np.arange(count) + seed * STEP,
        "MET_pt": random.exponential(30, count).astype("f4"),
    }
    for name, mean in (("Muon", 2), ("Jet", 5)):
        counts = random.poisson(mean, count)
        n = counts.sum()
        fields = {
            "pt": 10 + random.exponential(30, n),
            "eta": random.normal(0, 1.5, n),
            "phi": random.uniform(-np.pi, np.pi, n),
            "mass": random.random(n),
        }
        branches[name] = ak.unflatten(
            ak.zip({key: x.astype("f4") for key, x in fields.items()}), counts
        )
    return branches


def write(path, count):
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        tree = file.mktree(
            "Events", {name: ak.Array(x).type.content for name, x in events(9, 0).items()}
        )
        for start in range(0, count, STEP):
            tree.extend(events(min(STEP, count - start), start // STEP))


def by_hand(path, threads):
    tree = uproot.open(path, array_cache=None)["Events"]

    def chunk(start):
        a = tree.arrays(
            filter_name=["Muon_*", "Jet_pt", "Jet_eta", "MET_pt"],
            entry_start=start,
            entry_stop=start + STEP,
        )
        muons = vector.zip({key: a[f"Muon_{key}"] for key in ("pt", "eta", "phi", "mass")})[
            a.Muon_pt > 20
        ]
        keep = ak.num(muons) >= 2
        first, second = muons[keep, 0], muons[keep, 1]
        jets, pair = a.Jet_pt[(a.Jet_pt > 30) & (abs(a.Jet_eta) < 2.4)][keep], first + second
        columns = [
            pair.mass,
            pair.pt,
            first.deltaR(second),
            ak.sum(jets, 1),
            ak.num(jets),
            first.pt,
            a.MET_pt[keep],
        ]
        return np.stack([x.to_numpy() for x in columns], axis=1)

    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(chunk, range(0, tree.num_entries, STEP))))


def workflow(path):
    return {
        "samples": {"s": path},
        "particles": PARTICLES,
        "define": DEFINE,
        "select": "count(muons) >= 2",
        "inputs": list(DEFINE),
    }


def ours(path):
    from hepnn.datasets.dataset import read_dataset
    from hepnn.datasets.survey import survey
    from hepnn.workflow.loading import load_workflow

    settings = load_workflow(workflow(path))
    return read_dataset(settings, survey(settings)).packed.inputs["features"]


def fastest(function, *arguments, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_memory(path):
    """In MB, of a fresh process on Linux."""
    status = subprocess.check_output([sys.executable, __file__, "--memory", path], text=True)
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


if sys.argv[1:2] == ["--memory"]:
    ours(sys.argv[2])
    print(Path("/proc/self/status").read_text())
    sys.exit()

with tempfile.TemporaryDirectory() as folder:
    print("| Events | hepnn s | Loop s | Threaded loop s | Peak memory MB |")
    for count in map(int, sys.argv[1:] or [10_000, 1_000_000, 10_000_000]):
        write(path := Path(folder, f"{count}.root"), count)
        seconds, peak = fastest(ours, path), peak_memory(path)
        np.testing.assert_allclose(ours(path)[:, 1:], by_hand(path, 1)[:, 1:], rtol=1e-3, atol=1e-2)
        print(
            f"| {count:,} | {seconds:.3f} | {fastest(by_hand, path, 1):.3f} | {fastest(by_hand, path, cores()):.3f} | {peak:.0f} |",
            flush=True,
        )

    write(path := Path(folder, "small.root"), 20_000)
    settings = workflow(path) | {"classes": {"signal": "ht > 200", "background": "ht <= 200"}}
    predictor = hepnn.train(settings, Path(folder, "run")).predictor
    table = uproot.open(path)["Events"].arrays()
    table = table[ak.sum(table.Muon_pt > 20, axis=1) >= 2]
    for count in (1, 1000):
        print(
            f"Predictor.predict on {count} events: {1000 * fastest(predictor.predict, table[:count], repeats=50):.1f} ms"
        )
