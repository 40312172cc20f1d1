"""Unlike analyses with about 4,000 events to learn from. No such sample was in the pre-training."""

from harness import HERE, public

FEW = {"split": {"test": 0.6}}  # of 10,000 events


def pythia(events, *settings):
    quick = ["PartonLevel:MPI = off", "HadronLevel:all = off", *settings]
    jets = {"radius": 0.4, "min_pt": 15}
    return {
        "generate": {
            "type": "pythia",
            "events": events,
            "seed": events + len(" ".join(quick)),
            "settings": quick,
            "jets": jets,
        }
    }


def jets(signal, background, most):
    """Smeared by 10%, with the last digits of the azimuth as the source of noise."""
    measured = "Jet_pt * (1 + 0.14 * sin(1000 * Jet_phi))"
    components = {"pt": measured, "eta": "Jet_eta", "phi": "Jet_phi", "mass": "Jet_mass"}
    return {
        "samples": {"signal": signal, "background": background},
        "particles": {"jets": components | {"where": "abs(eta) < 2.5", "sort": "pt", "max": most}},
        "inputs": ["jets"],
        **FEW,
    }


def b_decays():
    """B⁺ → K⁺ π⁺ π⁻ against a continuum of nearby masses."""
    toy = {"type": "decays", "events": 5000, "daughters": ["K+", "pi+", "pi-"], "smear": 0.02}
    masses = {"signal": 5.279, "background": [4.8, 5.8]}
    return {
        "samples": {
            name: {"generate": toy | {"mass": m, "pt": 5, "seed": len(name)}}
            for name, m in masses.items()
        },
        "particles": {"tracks": {"from": "Daughter", "attributes": ["charge"], "units": "GeV"}},
        "inputs": ["tracks"],
        **FEW,
    }


def analyses():
    files = [f"samples.{name}.files={public('higgs')}/*.root" for name in ("signal", "background")]
    hadronic = ["24:onMode = off", "24:onIfAny = 1 2 3 4 5", "23:onMode = off"]
    hadronic += ["23:onIfAny = 1 2 3 4 5", "25:onMode = off", "25:onIfAny = 5"]
    ee = ["Beams:idA = 11", "Beams:idB = -11", "Beams:eCM = 240", "PDF:lepton = off", *hadronic]
    zh = pythia(5000, *ee, "HiggsSM:ffbar2HZ = on")
    zz = pythia(5000, *ee, "WeakDoubleBoson:ffbar2gmZgmZ = on", "23:mMin = 70")
    top = pythia(5000, *hadronic, "Top:gg2ttbar = on")
    multijet = pythia(5000, "HardQCD:all = on", "PhaseSpace:pTHatMin = 110")
    tth = pythia(5000, *hadronic, "HiggsSM:gg2Httbar = on")
    ttbar = pythia(5000, *hadronic, "Top:gg2ttbar = on", "PhaseSpace:pTHatMin = 100")
    return {
        "HIGGS": (HERE.parent / "workflows/higgs.yaml", [*files, "split.test=0.9"]),
        "Top pairs against multijets": (jets(top, multijet, 6), []),
        "ttH against top pairs": (jets(tth, ttbar, 10), []),
        "ZH against ZZ at a lepton collider": (jets(zh, zz, 6), []),
        "B decays": (b_decays(), []),
    }
