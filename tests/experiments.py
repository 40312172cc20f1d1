"""Small files in the layouts of experiments that have no public one among the test files."""

import numpy as np
from events import write

KAON, PION = 493.677, 139.570


def lhcb(path, events=600, seed=0, simulated=True):
    """B → Kπ from DecayTreeTuple, in MeV, beside its other trees."""
    random = np.random.default_rng(seed)
    true = (random.random(events) < 0.7) & simulated
    tree, total = {}, 0
    for name, mass in (("K", KAON), ("pi", PION)):
        p = random.normal(0, 1500, (3, events)) + np.array([[0], [0], [40_000]])
        four = np.vstack([p, np.sqrt((p**2).sum(0) + mass**2)])
        total = total + four
        tree |= {
            f"{name}_{axis}": x for axis, x in zip(("PX", "PY", "PZ", "PE"), four, strict=True)
        }
        tree |= {f"{name}_PT": np.hypot(p[0], p[1]), f"{name}_M": np.full(events, mass)}
        tree[f"{name}_IPCHI2_OWNPV"] = random.exponential(5 + 50 * true)
        tree[f"{name}_ID"] = random.choice([-321, 321], events)
    tree |= {f"B_{axis}": x for axis, x in zip(("PX", "PY", "PZ", "PE"), total, strict=True)}
    tree |= {
        "B_PT": np.hypot(total[0], total[1]),
        "B_M": np.where(true, random.normal(5280, 20, events), random.uniform(5000, 6000, events)),
        "B_DIRA_OWNPV": 1 - random.exponential(np.where(true, 1e-5, 1e-3)),
        "B_IPCHI2_OWNPV": random.exponential(np.where(true, 2, 10)),
        "B_L0Global_TIS": random.random(events) < 0.5,
        "nCandidate": np.zeros(events, np.uint32),
        "totCandidates": np.ones(events, np.uint64),
        "eventNumber": random.integers(0, 10**9, events),
        "runNumber": random.integers(170_000, 170_004, events),
    }
    trees = {"GetIntegratedLuminosity/LumiTuple": {"IntegratedLuminosity": [1.0]}}
    if simulated:
        tree |= {f"B_TRUEP_{axis}": x for axis, x in zip("XYZE", total, strict=True)}
        tree |= {"B_TRUEID": 511 * true, "B_BKGCAT": np.where(true, 0, 110)}
        trees["MCTuple/MCDecayTree"] = {f"B_TRUE{i}": random.random(20 * events) for i in range(3)}
    return write(path, tree, "Tuple/DecayTree", **trees)


def belle2(path, events=600, seed=0):
    """From basf2's variablesToNtuple, with two candidates for each event."""
    random = np.random.default_rng(seed)
    true = random.random(events) < 0.4
    tree = {
        "__experiment__": np.full(events, 1003, np.int32),
        "__run__": (np.arange(events) // 200).astype(np.int32),
        "__event__": (np.arange(events) // 2 % 100).astype(np.uint32),
        "__production__": np.zeros(events, np.int32),
        "__candidate__": (np.arange(events) % 2).astype(np.int32),
        "__ncandidates__": np.full(events, 2, np.int32),
        "__weight__": np.ones(events),
        "Mbc": np.where(
            true, random.normal(5.279, 0.003, events), random.uniform(5.2, 5.29, events)
        ),
        "deltaE": random.normal(0, np.where(true, 0.02, 0.2)),
        "R2": random.beta(2, np.where(true, 8, 3)),
        "cosTBTO": random.beta(np.where(true, 1, 4), 1),
        "chiProb": random.random(events),
        "isSignal": np.where(true, 1, random.choice([0, np.nan], events)),
        "isContinuumEvent": 1.0 * ~true,
        "mcPDG": 511.0 * true,
        "mcErrors": 128.0 * ~true,
        "genMotherPDG": 300553.0 * true,
    }
    return write(path, tree, "tree")


def alice(path, seed=0, simulated=True):
    """Derived data of O2: D⁰ candidates and their collisions, again in each data frame."""
    random, trees, events = np.random.default_rng(seed), {}, 200
    for frame in range(2_366_000_001, 2_366_000_004):
        true = (random.random(events) < 0.7) & simulated
        trees[f"DF_{frame}/O2hfcandlite"] = {
            "fM": np.where(
                true, random.normal(1.865, 0.01, events), random.uniform(1.7, 2.1, events)
            ),
            "fPt": random.exponential(3, events),
            "fDecayLength": random.exponential(np.where(true, 0.05, 0.02)),
            "fCpa": 1 - random.exponential(np.where(true, 0.01, 0.05)),
            "fFlagMc": (true * random.choice([-1, 1], events)).astype(np.int8),
            "fOriginMcRec": true.astype(np.int8),
        }
        trees[f"DF_{frame}/O2hfcandevent"] = {"fPosZ": random.normal(0, 5, 50)}
    name, first = trees.popitem()
    return write(path, first, name, **trees)


def top_tagging(jets=600, width=20, seed=0):
    """The columns of the top-tagging set."""
    random = np.random.default_rng(seed)
    top = random.integers(0, 2, jets)
    real = np.arange(width) < random.integers(3, width, (jets, 1))
    px = random.exponential(30, (jets, width)) * real
    py, pz = px * random.normal(0, 0.05 + 0.2 * top[:, None], (2, jets, width))
    parts = {"E": np.sqrt(px**2 + py**2 + pz**2), "PX": px, "PY": py, "PZ": pz}
    table = {f"{n}_{i}": x[:, i].astype(np.float32) for i in range(width) for n, x in parts.items()}
    table |= {f"truth{name}": x.sum(1) * top for name, x in parts.items()}
    return table | {"ttv": np.zeros(jets, int), "is_signal_new": top}
