"""What `hepnn inspect --workflow` proposes."""

from pathlib import Path

import awkward as ak
import experiments
import numpy as np
import pytest
from events import blob, write
from ruamel.yaml import YAML

import hepnn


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
    assert set(found["inputs"]) - found["particles"].keys() == qualities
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
