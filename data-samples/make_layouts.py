"""Writes Pythia events with toy smearing in the layouts of NanoAOD, Delphes and LHE."""

import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import pylhe
import uproot

import hepnn
from hepnn.export.generated import generate

HERE = Path(__file__).parent
EVENTS = 2000
COMMON = ["Beams:eCM = 13000", "PartonLevel:MPI = off"]
PROCESSES = {
    "ttbar": ["Top:gg2ttbar = on", "Top:qqbar2ttbar = on", "24:onMode = off", "24:onIfAny = 11 13"],
    "drell_yan": [
        "WeakSingleBoson:ffbar2gmZ = on",
        "PhaseSpace:mHatMin = 50",
        "23:onMode = off",
        "23:onIfAny = 11 13",
    ],
}
PARTICLES = {
    "final": {"from": "particles", "where": "status == 1"},
    "Muon": {
        "from": "final",
        "where": "abs(pdg_id) == 13 and pt > 10",
        "attributes": ["charge"],
        "sort": "pt",
    },
    "Electron": {
        "from": "final",
        "where": "abs(pdg_id) == 11 and pt > 10",
        "attributes": ["charge"],
        "sort": "pt",
    },
    "Jet": {
        "from": "final[abs(final.pdg_id) not in [12, 14, 16]]",
        "cluster": {"radius": 0.4, "min_pt": 15},
        "attributes": {
            "charged": "count(Jet.constituents.charge != 0)",
            "neutral": "count(Jet.constituents.charge == 0)",
            "bottom": "default(delta_r(Jet, closest(particles[abs(particles.pdg_id) == 5], Jet)), 9) < 0.4",
        },
    },
    "MET": {"from": "sum(final[abs(final.pdg_id) in [12, 14, 16]])"},
}
random = np.random.default_rng(1)


def noise(like, width):
    return ak.unflatten(random.normal(0, width, ak.count(like)), ak.num(like))


def polar(particles, pt=None):
    fields = {name: particles[name] for name in ("pt", "eta", "phi", "mass")}
    return {
        name: ak.values_astype(x, "f4")
        for name, x in (fields if pt is None else fields | {"pt": pt}).items()
    }


def write(name, trees, separator="_"):
    with uproot.recreate(HERE / name, compression=uproot.ZSTD(9)) as file:
        for tree, branches in trees.items():
            types = {key: ak.Array(x).type.content for key, x in branches.items()}
            file.mktree(
                tree, types, field_name=lambda outer, inner: f"{outer}{separator}{inner}"
            ).extend(branches)


def measured_pt(jets):
    """Half of the neutral particles' share is lost, and the rest is smeared."""
    return (
        jets.pt
        * (1 - 0.5 * jets.neutral / (jets.neutral + jets.charged))
        * np.exp(noise(jets.pt, 0.08))
    )


def nanoaod(name, events):
    met = np.array([events.MET.px, events.MET.py]) + random.normal(0, 15, (2, EVENTS))
    tag = 1 / (1 + np.exp(2 - 4 * events.Jet.bottom + noise(events.Jet.pt, 1.5)))
    branches = {
        "run": np.ones(EVENTS, "u4"),
        "luminosityBlock": np.ones(EVENTS, "u4"),
        "event": np.arange(EVENTS, dtype="u8"),
        "genWeight": np.ones(EVENTS, "f4"),
        "MET_pt": np.hypot(*met).astype("f4"),
        "MET_phi": np.arctan2(met[1], met[0]).astype("f4"),
        "Jet": ak.zip(
            polar(events.Jet, measured_pt(events.Jet)) | {"btagCSVV2": ak.values_astype(tag, "f4")}
        ),
        **{
            key: ak.zip(polar(events[key]) | {"charge": ak.values_astype(events[key].charge, "i4")})
            for key in ("Muon", "Electron")
        },
    }
    write(
        f"nano_{name}.root",
        {"Events": branches, "Runs": {"genEventSumw": np.array([float(EVENTS)])}},
    )


def delphes(name, events):
    def spelled(fields):
        return {"PT" if key == "pt" else key.title(): x for key, x in fields.items()}

    counts = {
        "NCharged": ak.values_astype(events.Jet.charged, "i4"),
        "NNeutrals": ak.values_astype(events.Jet.neutral, "i4"),
    }
    header = {"Number": np.arange(EVENTS), "Weight": np.ones(EVENTS, "f4")}
    branches = {
        "Event": ak.unflatten(ak.zip(header), np.ones(EVENTS, int)),
        "Jet": ak.zip(spelled(polar(events.Jet, measured_pt(events.Jet))) | counts),
        "GenJet": ak.zip(spelled(polar(events.Jet))),
    }
    write(f"delphes_{name}.root", {"Delphes": branches}, ".")


def lhe(name, path):
    """The boson and its two leptons, after radiation."""
    fields = ("pdg_id", "px", "py", "pz", "e", "mass")
    leptons = {
        "leptons": {
            "from": "particles",
            "where": "status == 1 and parent.pdg_id == 23 and abs(pdg_id) in [11, 13]",
        }
    }
    define = {f"x_{key}": f"[leptons[0].parent.{key}, leptons.{key}]" for key in fields}
    table = hepnn.read(path, particles=leptons, define=define, select="count(leptons) == 2")
    events = []
    for row in zip(*(table[f"x_{key}"].tolist() for key in fields), strict=True):
        particles = [
            pylhe.LHEParticle(
                int(code), 1 if i else 2, min(i, 1), min(i, 1), 0, 0, *momentum, 0.0, 9.0
            )
            for i, (code, *momentum) in enumerate(zip(*row, strict=True))
        ]
        events.append(
            pylhe.LHEEvent(pylhe.LHEEventInfo(3, 1, 1.0, particles[0].m, -1.0, -1.0), particles)
        )
    beams = pylhe.LHEInitInfo(2212, 2212, 6500.0, 6500.0, 0, 0, 0, 0, 3, 1)
    init = pylhe.LHEInit(beams, [pylhe.LHEProcInfo(0.0, 0.0, 1.0, 1)], [])
    pylhe.LHEFile(init=init, events=events).tofile(HERE / f"{name}.lhe.gz")


with tempfile.TemporaryDirectory() as folder:
    samples = {
        name: {
            "generate": {
                "type": "pythia",
                "events": EVENTS,
                "record": "final",
                "settings": COMMON + settings,
            }
        }
        for name, settings in PROCESSES.items()
    }
    paths = dict(zip(samples, generate({"samples": samples}, folder), strict=True))
    events = {name: hepnn.read(path, particles=PARTICLES) for name, path in paths.items()}
    for name in samples:
        nanoaod(name, events[name])
    delphes("ttbar", events["ttbar"])
    lhe("drell_yan", paths["drell_yan"])
