import awkward as ak
import numpy as np
import pytest
from events import jets, ntuple, value, write
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.events.collections import find_collection
from hepnn.events.plan import Plan
from hepnn.export.features import write_features
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.workflow.schema import Selection


def collection(name, **fields):
    return {f"{name}_{key}": ak.Array(values) for key, values in fields.items()}


EVENTS = {
    **collection(
        "Muon",
        pt=[[10.0, 60.0], []],
        eta=[[0.0, 1.0], []],
        phi=[[0.0, 3.1], []],
        iso=[[0.1, 0.2], []],
    ),
    **collection("Electron", px=[[30.0], [0.0]], py=[[0.0], [25.0]], pz=[[0.0], [0.0]]),
    **collection(
        "Jet",
        pt=[[70.0, 35.0, 90.0], [40.0]],
        eta=[[1.1, 2.0, -1.0], [0.0]],
        phi=[[-3.1, 0.0, 1.0], [0.0]],
    ),
    "MET_pt": [5.0, -999.0],
    "MET_phi": [0.0, -999.0],
}
PARTICLES = {
    "muons": {"from": "Muon", "where": "pt > 20", "attributes": ["iso"]},
    "leptons": {"from": ["Electron", "muons"], "sort": "pt"},
    "jets": {"from": "Jet", "clean": {"leptons": 0.4}, "max": 1},
    "met": {"pt": "MET_pt", "phi": "MET_phi"},
}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("leptons.pt", [[60, 30], [25]]),
        ("leptons.iso", [[0.2, None], [None]]),
        ("jets.pt", [[35, 90], [40]]),  # the first is 0.13 from a muon, across φ = π
        ("count(jets)", [2, 1]),
        ("met.px", [5, None]),
        ("(met + leptons[-1]).pt", [35, None]),
    ],
)
def test_entries(expression, expected):
    assert value(expression, EVENTS, particles=PARTICLES, missing=[-999]) == expected


def test_a_transverse_particle_has_no_mass():
    with pytest.raises(hepnn.HepnnError, match="transverse"):
        value("(met + leptons[0]).mass", EVENTS, particles=PARTICLES)


def test_the_network_sees_the_hardest_of_an_unsorted_list():
    selection = Selection.model_validate({"particles": PARTICLES, "inputs": ["jets"]})
    rows = Plan(selection).rows(next(open_reader(Source("x", arrays=EVENTS)).chunks()))
    assert rows.inputs["jets"].content.data[:, 0].tolist() == [90, 40]
    assert rows.truncated == {"jets": 1}


def test_mev_converts_the_four_vector_alone():
    events = collection(
        "j",
        pt=[[40e3, 50e3, 20e3]],
        eta=[[0.0] * 3],
        phi=[[1.0] * 3],
        m=[[5e3] * 3],
        raw=[[7e3] * 3],
    )
    entry = {"from": "j", "where": "pt > 30", "attributes": ["raw"]}
    with pytest.raises(hepnn.HepnnError, match="units: MeV"):
        hepnn.read(events, particles={"jets": entry})
    with pytest.raises(hepnn.HepnnError, match="List j under 'particles'"):
        value("j[0].pt", events)
    found = hepnn.read(events, particles={"jets": entry | {"units": "MeV"}}).jets[0]
    assert (found.pt.tolist(), found.mass.tolist(), found.raw.tolist()) == (
        [40, 50],
        [5, 5],
        [7e3, 7e3],
    )


def test_a_name_may_hide_its_branch_but_not_depend_on_itself():
    assert hepnn.read(EVENTS, define={"b": "MET_pt + 1", "MET_pt": "MET_pt * 2"}).b[0] == 11
    with pytest.raises(hepnn.HepnnError, match="circular"):
        hepnn.read(EVENTS, define={"a": "b", "b": "a"})


def test_sentinels_match_at_the_branch_precision():
    assert value("x", {"x": np.float32([-999.9, 1])}, missing=[-999.9]) == [None, 1]


@pytest.mark.parametrize(
    ("name", "branches", "components"),
    [
        ("jet", "jet_pT jet_Eta jet_Phi jet_E", "pt eta phi e"),
        ("jet", "jetPt jetEta jetPhi jetM", "pt eta phi mass"),
        ("mu", "pt_mu eta_mu phi_mu", "pt eta phi"),
        ("1", "px1 py1 pz1 E1 px11", "px py pz e"),
        ("met", "met_met met_phi met_sumet", "pt phi"),
        ("met", "met_et met_phi", "pt phi"),
        ("MET", "MET METPhi", "pt phi"),
        ("MissingET", "MissingET.MET MissingET.Eta MissingET.Phi", "pt phi"),
        (
            "p",
            "p.fCoordinates.fX p.fCoordinates.fY p.fCoordinates.fZ p.fCoordinates.fT",
            "px py pz e",
        ),
        ("B", "B_PX B_PY B_PZ B_M B_X", "px py pz mass"),
    ],
)
def test_spellings(name, branches, components):
    assert list(find_collection(name, branches.split()).components) == components.split()


def test_a_position_is_no_momentum():
    assert find_collection("PV", ["PV_x", "PV_y", "PV_z"]) is None


@given(st.integers(0, 1000), st.floats(20, 80))
def test_cuts_and_sorting_agree_with_awkward(seed, threshold):
    events = jets(30, seed=seed)
    entry = {"from": "Jet", "where": f"pt > {threshold}", "sort": "btag"}
    keep = ak.values_astype(events["Jet_pt"], float) > threshold
    expected = events["Jet_pt"][keep][ak.argsort(events["Jet_btag"][keep], ascending=False)]
    assert value("jets.pt", events, particles={"jets": entry}) == expected.tolist()


CANDIDATES = {
    **collection(
        "Jet",
        pt=[[10.0, 99.0, 80.0]],
        eta=[[3.0, 0.0, 2.0]],
        phi=[[0.0] * 3],
        members=[[[], [3, 0], [1]]],
    ),
    **collection(
        "PF",
        pt=[[5.0, 6.0, 7.0, 8.0]],
        eta=[[0.1, 2.1, -2.0, -0.1]],
        phi=[[0.0] * 4],
        jet=[[1, 2, -1, 1]],
    ),
}


@pytest.mark.parametrize("link", [{"index": "jet"}, {"index": "Jet_members"}, {"within": 0.4}])
def test_constituents(link):
    entry = {
        "from": "Jet",
        "where": "pt > 20",
        "constituents": {"from": "PF", "sort": "pt", **link},
    }
    assert value("jets.constituents.pt", CANDIDATES, particles={"jets": entry}) == [[[8, 5], [6]]]


def test_clustering_joins_what_lies_within_the_radius():
    entry = {"from": "PF", "cluster": {"radius": 0.4, "min_pt": 6.5}}
    assert value("jets.constituents.pt", CANDIDATES, particles={"jets": entry}) == [[[8, 5], [7]]]
    assert value("jets[0].mass", CANDIDATES, particles={"jets": entry})[0] == pytest.approx(
        np.sqrt(2 * 40 * (np.cosh(0.2) - 1))
    )


def test_rows_line_up_with_the_source_collection():
    workflow = {
        "samples": {"s": write("in.root", EVENTS)},
        "particles": {"jets": {"from": "Jet", "where": "pt > 36", "sort": "pt"}},
        "each": {"jet": "jets"},
        "define": {"ratio": "jet.pt / sum(jets.pt)"},
        "select": ["jet.pt > 50"],
        "inputs": ["ratio"],
    }
    write_features(workflow, "out")
    result = ntuple("out/s/in.root")
    assert ak.nan_to_none(result.ratio).tolist() == [[70 / 160, None, 90 / 160], [None]]
    assert result.selected.tolist() == [[True, False, True], [False]]


def test_a_default_never_hides_a_stored_branch():
    sample = {"arrays": ak.Array({"met": [{"pt": 5.0}]}), "defaults": {"met_pt": 0, "absent": -999}}
    workflow = {"samples": {"s": sample}, "inputs": ["met_pt", "absent"], "missing": [-999]}
    write_features(workflow, "out")
    result = ak.nan_to_none(ntuple("out/s/s.root"))
    assert (result.met_pt[0], result.absent[0]) == (5, None)
