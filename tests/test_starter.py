"""What `hepnn inspect --workflow` proposes."""

from pathlib import Path

import awkward as ak
import experiments
import numpy as np
import pytest
from events import blob, write
from ruamel.yaml import YAML

import hepnn
from hepnn.events import roles


def starter(path):
    """As plain data, once it has passed the check."""
    Path("start.yaml").write_text(hepnn.inspect(path).workflow())
    hepnn.check("start.yaml")
    return YAML(typ="safe").load(Path("start.yaml"))


def sample(workflow):
    (only,) = workflow["samples"].values()
    return only


def test_every_public_file_has_a_starter(data):
    # Of files that share a layout, one will do.
    paths = {
        path.name[:8]: path for path in sorted(data.glob("*/*"), key=lambda p: p.stat().st_size)
    }
    found = {path.name: starter(path) for path in paths.values()}
    assert len(found) > 20
    nano, atlas = found["nanoaod_ttbar.root"], found["physlite.root"]
    assert sample(nano)["weight"] == "genWeight"
    assert nano["inputs"] == ["muon", "electron", "photon", "jet", "met"]
    assert sample(atlas)["weight"] == "EventInfoAuxDyn.mcEventWeights[0]"
    assert {(entry["from"], entry["units"]) for entry in atlas["particles"].values()} == {
        (f"Analysis{name}", "MeV") for name in ("Muons", "Electrons", "Photons", "Jets")
    }
    assert sample(found["higgs.root"])["weight"] == "Weight"
    assert "run" not in found["higgs.root"]["inputs"]
    assert found["higgs_b.root"]["particles"]["jets"] == {"from": "jet*", "attributes": ["b-tag"]}
    assert "Type" not in found["higgs_b.root"]["inputs"]
    assert found["signal.csv"]["missing"] == [-999]
    assert found["susy_1k.csv"]["classes"]["signal"] == "column0 == 1"
    assert found["delphes.root"]["inputs"] == ["jet"]


def test_lhcb():
    found = starter(experiments.lhcb("a.root"))
    assert sample(found)["tree"] == "Tuple/DecayTree"
    assert found["classes"]["signal"] == "B_BKGCAT in [0, 10, 50]"
    assert {entry["units"] for entry in found["particles"].values()} == {"MeV"}
    qualities = {"B_DIRA_OWNPV", *(f"{name}_IPCHI2_OWNPV" for name in ("B", "K", "pi"))}
    assert set(found["inputs"]) == qualities | {"b.pt", "k.pt", "pi.pt"}
    assert found["spectators"] == ["B_M"]
    assert found["split"]["event_id"] == ["runNumber", "eventNumber"]


def test_belle2():
    found = starter(experiments.belle2("a.root"))
    assert sample(found)["weight"] == "__weight__"
    assert found["inputs"] == ["R2", "cosTBTO", "chiProb"]
    assert found["spectators"] == ["Mbc", "deltaE"]
    assert hepnn.check("start.yaml")["a"][-1]["events"] == 600
    assert found["split"]["event_id"] == [
        "__experiment__",
        "__run__",
        "__production__",
        "__event__",
    ]


def test_alice():
    found = starter(experiments.alice("a.root"))
    assert sample(found)["tree"] == "DF_*/O2hfcandlite"
    assert found["inputs"] == ["fPt", "fDecayLength", "fCpa"]
    assert found["classes"]["signal"] == "fFlagMc != 0"


def test_numbered_columns():
    found = starter(write("a.root", experiments.top_tagging()))
    (name,) = found["inputs"]
    assert found["particles"] == {name: {"px": "PX_*", "py": "PY_*", "pz": "PZ_*", "e": "E_*"}}
    assert found["classes"]["signal"] == "is_signal_new == 1"


def test_counters_are_neither_particles_nor_inputs():
    random = np.random.default_rng(0)
    counts = random.integers(1, 9, 50)
    lists = {f"part_p{a}": ak.unflatten(random.normal(0, 9, counts.sum()), counts) for a in "xyz"}
    assert starter(write("a.root", lists))["inputs"] == ["part"]


@pytest.mark.parametrize(
    ("others", "chosen"),
    [
        ({"settings": {"field": [1.0]}}, ["hits"]),
        ({"more": blob(seed=1), "settings": {"field": [1.0]}}, ["hits", "more"]),
        ({"JER__1up": blob(700), "truth": blob(900)}, ["hits"]),
        ({"nominal": blob(), "JET_JER": blob(700)}, ["nominal"]),
    ],
)
def test_only_trees_that_are_alike_become_classes(others, chosen):
    found = starter(write("a.root", blob(), "hits", **others))
    assert [each["tree"] for each in found["samples"].values()] == chosen
    assert set(found["inputs"]) <= {"x", "y"}


def columns(names, **more):
    random = np.random.default_rng(0)
    return {name: random.uniform(1, 2, 100) for name in names.split()} | more


LABEL = np.arange(100) % 2
H = " ".join(f"h{i}_{q}" for i in (1, 2, 3) for q in ("px", "py", "pz"))


@pytest.mark.parametrize(
    ("names", "inputs", "spectators"),
    [
        ("fM fPt fEta fPhi fCt fCpa", ["f.pt", "fCpa"], ["fM"]),
        ("M px py pz E chiProb", ["chiProb"], ["M"]),
        (f"B_M {H}", ["min(hs.pt)", "max(hs.pt)"], ["B_M"]),
        ("D_px D_py D_pz D_E", ["d.pt"], ["d.mass"]),
        ("jet_pt jet_eta jet_phi jet_m", ["jet"], None),
    ],
)
def test_a_candidates_mass_does_not_reach_the_network(names, inputs, spectators):
    tree = {n: x + 3 * n.endswith("E") for n, x in columns(names).items()}
    found = starter(write("a.root", tree | {"labels": LABEL}))
    assert (found["inputs"], found.get("spectators")) == (inputs, spectators)


def test_names_of_truth_and_weights():
    hidden = """scaleFactor_PILEUP ScaleFactor_FTAG XSection kfac filteff HF_SimpleClassification
    GhostBHadronsFinalPt GhostTausFinalCount isMisidentified K_isCloneTrack Bmode aBplusMode
    eventRandom fPDGCode fPtBhadMotherPart isUD jet_pflav fj_isH sample_isQCD fj_nbHadrons pthat
    ntrueInt PIDCalibEff"""
    measured = """meff m_eff K_isMuon K_TRACK_GhostProb fNSigTpcPi0 tau_decayMode nChargedHadrons
    jet1_btagDeepFlavB isolation"""
    names = f"{hidden} {measured}".split()
    assert [n for n in names if roles.is_truth(n) or roles.is_weight(n)] == hidden.split()


def test_what_only_one_class_has_is_no_input():
    tree = columns("x", label=LABEL, fIsReco=LABEL, swapped=np.arange(100) % 3 * LABEL)
    found = starter(write("a.root", tree | {"jet_no": np.arange(100) % 5}, "DF_1/O2lite"))
    assert found["inputs"] == ["x"]
    assert sample(found)["tree"] == "DF_*/O2lite"


def test_a_label_with_many_values():
    found = starter(write("a.root", columns("x", jet_label=np.arange(100).clip(max=60))))
    assert found["classes"] == {"jet_label_60": "jet_label == 60", "others": "jet_label != 60"}


@pytest.mark.parametrize(("y", "key"), [(LABEL, "classes"), (np.linspace(0, 1, 100), "targets")])
def test_y_is_the_answer_to_x(y, key):
    np.savez("a.npz", X=np.random.default_rng(0).random((100, 5, 2)), y=y)
    found = starter("a.npz")
    assert found["inputs"] == ["x_list"]
    assert found["particles"] == {"x_list": {"attributes": {"X_0": "X_0", "X_1": "X_1"}}}
    assert all(text.startswith("y") for text in found[key].values())


def test_the_columns_of_x():
    np.savez("a.npz", X=np.random.default_rng(0).random((100, 2)), y=LABEL)
    assert starter("a.npz")["inputs"] == ["X[0]", "X[1]"]


def test_a_placeholders_target_is_no_input():
    found = starter(write("a.root", columns("mu_pt mu_eta mu_phi x")))
    assert (found["inputs"], found["targets"]) == (["x"], {"target": "mu.pt"})
    with pytest.raises(hepnn.HepnnError, match="too few"):
        hepnn.inspect(write("b.root", columns("x"))).workflow()
