"""NanoAOD-like files, and the seven features that the benchmarks make of them."""

import json

import awkward as ak
import numpy as np
import uproot

STEP = 100_000
KEYS = {
    "particles": {
        "muons": {"from": "Muon", "where": "pt > 20"},
        "jets": {"from": "Jet", "where": "pt > 30 and abs(eta) < 2.4"},
    },
    "define": {
        "mass": "pair.mass",
        "pair_pt": "pair.pt",
        "distance": "delta_r(muons[0], muons[1])",
        "ht": "sum(jets.pt)",
        "n_jets": "count(jets)",
        "leading": "muons[0].pt",
        "met": "MET_pt",
        "pair": "muons[0] + muons[1]",
    },
    "select": "count(muons) >= 2",
}
FEATURES = list(KEYS["define"])[:7]


def events(count, seed, muons=2, jets=5):
    random = np.random.default_rng(seed)
    branches = {
        "event": np.arange(count) + seed * STEP,
        "MET_pt": random.exponential(30, count).astype("f4"),
    }
    for name, mean in (("Muon", muons), ("Jet", jets)):
        counts = random.poisson(mean, count)
        uniform, normal = (
            random.random((2, counts.sum()), "f4"),
            random.standard_normal(counts.sum(), "f4"),
        )
        fields = {
            "pt": 10 + 30 * random.standard_exponential(counts.sum(), "f4"),
            "eta": 1.5 * normal,
            "phi": np.pi * (2 * uniform[0] - 1),
            "mass": uniform[1],
        }
        branches[name] = ak.unflatten(ak.zip(fields), counts)
    branches["MET_phi"] = random.uniform(-np.pi, np.pi, count).astype("f4")
    return branches


def written(folder, count, kind="TTree", **means):
    """The path of a file with that many events, made once."""
    if (path := folder / f"{kind}{count}.root").exists():
        return path
    blocks = (
        events(min(STEP, count - start), start // STEP, **means) for start in range(0, count, STEP)
    )
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        tree = None
        for block in blocks:
            if kind == "RNTuple":
                block = {
                    f"{n}_{f}" if f else n: x[f] if f else x
                    for n, x in block.items()
                    for f in getattr(x, "fields", [""])
                }
            if tree is None:
                make = file.mktree if kind == "TTree" else file.mkrntuple
                tree = make("Events", {name: ak.Array(x).type.content for name, x in block.items()})
            tree.extend(block)
    return path


def workflow(path, **more):
    return {"samples": {"s": str(path)}, **KEYS, "inputs": FEATURES, **more}


def classifier(path, **more):
    """Two classes that overlap: the label also rests on a jet's η, which no feature holds."""
    cut = "ht + 100 * default(Jet_eta[0], 0)"
    return workflow(path, classes={"signal": f"{cut} > 130", "background": f"{cut} <= 130"}, **more)


def saved(folder, settings):
    (folder / "workflow.yaml").write_text(json.dumps(settings))
    return folder / "workflow.yaml"
