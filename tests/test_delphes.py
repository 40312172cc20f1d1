"""Delphes' towers, and the references from its jets to their constituents."""

import awkward as ak
import numpy as np
import pytest
import uproot
from events import value

import hepnn

FLOW = ["EFlowTrack", "EFlowPhoton", "EFlowNeutralHadron"]


def test_a_tower_is_massless_and_its_et_is_its_pt():
    towers = {"Tower.ET": [[3.0]], "Tower.Eta": [[2.0]], "Tower.Phi": [[1.0]], "Tower.E": [[11.29]]}
    (tower,) = hepnn.read(towers, particles={"towers": "Tower"}).towers[0]
    assert (tower.pt, tower.mass, tower.e) == pytest.approx((3, 0, 3 * np.cosh(2)))
    with pytest.raises(hepnn.HepnnError, match="no collection"):  # then ET isn't pT
        hepnn.read(towers | {"Tower.Mass": [[2.0]]}, particles={"towers": "Tower"})


@pytest.mark.parametrize(
    ("jets", "constituents"),
    [
        ("Jet", True),
        ("Jet", FLOW),
        ("Jet", "Jet.Constituents"),
        ("Jet", {"from": FLOW, "index": "Jet.Constituents"}),
        ("GenJet", True),
    ],
)
def test_the_constituents_add_up_to_the_jet(data, jets, constituents):
    path = data / "formats/delphes.root"
    entry = {"from": jets, "where": "eta > -1", "sort": "phi", "constituents": constituents}
    found = ak.flatten(hepnn.read(path, particles={"jets": entry}).jets)
    stored = uproot.open(path)["Delphes"].arrays([f"{jets}.Constituents", f"{jets}.Eta"])
    sizes = ak.num(stored[f"{jets}.Constituents"].refs, axis=2)[stored[f"{jets}.Eta"] > -1]
    assert sorted(ak.num(found.constituents)) == sorted(ak.flatten(sizes))
    total = ak.sum(found.constituents, axis=1)
    assert np.abs(total.deltaphi(found)).to_numpy().max() < 1e-4
    assert np.allclose(total.eta, found.eta, atol=1e-3)
    # The jet energy scale of Delphes' CMS card, which generated jets don't get.
    scale = np.sqrt((2.5 - 0.15 * abs(total.eta)) ** 2 / total.pt + 1) if jets == "Jet" else 1
    assert np.allclose(total.pt * scale, found.pt, rtol=1e-4)


def event(references):
    def objects(name, ids, **more):
        angles = {f"{name}.{angle}": [[0.0] * len(ids)] for angle in ("Eta", "Phi")}
        return {
            f"{name}.fUniqueID": [ids],
            **angles,
            **{f"{name}.{k}": [v] for k, v in more.items()},
        }

    return (
        objects("FatJet", [0, 0], PT=[9.0, 6.0], Constituents=references)
        | objects("Track", [2, 1 << 24 | 7], PT=[1.0, 5.0])
        | objects("Tower", [1, 3], ET=[4.0, 5.0])
    )


def test_references_are_ids_and_not_places():
    keys = {"particles": {"jets": {"from": "FatJet", "constituents": {"sort": "pt"}}}}
    assert value("jets.constituents.pt", event([[1, 7], [2, 3]]), **keys) == [[[5, 4], [5, 1]]]
    with pytest.raises(hepnn.HepnnError, match="25% of the jets' constituents aren't stored"):
        value("jets.constituents.pt", event([[1, 7], [2, 8]]), **keys)
    keys = {"particles": {"jets": {"from": "FatJet", "constituents": "Track"}}}
    assert value("jets.constituents.pt", event([[1, 7], [2, 8]]), **keys) == [[[5], [1]]]


@pytest.mark.parametrize("sources", ["Particle", "Track", ["Track", *FLOW[1:]]])
def test_collections_that_the_jets_are_not_made_of_are_refused(data, sources):
    entry = {"from": "Jet", "constituents": sources}  # two muons are in Track and in the jets
    with pytest.raises(hepnn.HepnnError, match="refer to nothing"):
        hepnn.read(data / "formats/delphes.root", particles={"jets": entry})


def test_a_part_of_the_constituents(data):
    entry = {"from": "Jet", "constituents": "EFlowTrack"}
    jets = hepnn.read(data / "formats/delphes.root", particles={"jets": entry}).jets
    assert ak.count(jets.constituents.pt) == 241
