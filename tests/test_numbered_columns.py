"""Numbered columns as one list of particles."""

import awkward as ak
import numpy as np
import pytest
import uproot
from events import value, write
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.events.collections import list_collections

CARTESIAN = {"px": "PX_*", "py": "PY_*", "pz": "PZ_*", "e": "E_*"}


def padded_jets(jets=50, width=200, seed=0):
    """The top-tagging set's layout, and the constituents that it holds."""
    random = np.random.default_rng(seed)
    real = np.arange(width) < random.integers(0, width + 1, (jets, 1))
    px, py, pz = random.normal(0, 20, (3, jets, width)).astype(np.float32) * real
    parts = {"E": np.sqrt(px**2 + py**2 + pz**2), "PX": px, "PY": py, "PZ": pz}
    # In the alphabet's order, where 10 comes before 2.
    names = sorted((f"{name}_{i}", name, i) for name in parts for i in range(width))
    return {column: parts[name][:, i] for column, name, i in names}, real, parts


@pytest.mark.parametrize("entry", [CARTESIAN, {"from": "*"}])
def test_zero_padded_columns_are_a_list_in_numerical_order(entry):
    columns, real, parts = padded_jets()
    found = hepnn.read(columns, particles={"parts": entry}).parts
    assert ak.num(found).tolist() == real.sum(1).tolist()
    assert np.allclose(ak.flatten(found.pz), parts["PZ"][real], atol=1e-4)


@given(
    st.sampled_from(["jet{i}_{q}", "jet_{i}_{q}", "jet_{q}_{i}", "jet_{q}{i}", "{q}_jet{i}"])
    | st.sampled_from(["Jet{i}.{q}", "jet{i}{q}", "jet_{q}[{i}]", "jet{i:02}_{q}"]),
    st.lists(st.integers(0, 120), min_size=2, max_size=6, unique=True),
)
def test_every_layout_gives_the_particles_with_their_fields(layout, numbers):
    quantities = {"pt": 30.0, "eta": 0.5, "phi": 0.0, "btag": 7.0}
    events = {
        layout.format(i=i, q=q): np.full(2, base + i / 100)
        for q, base in quantities.items()
        for i in numbers
    }
    events |= {"fatjet1_pt": np.ones(2), "jet_tau1": np.ones(2), "njet": np.ones(2)}
    name = "Jet*" if layout.startswith("J") else "jet*"
    jets = hepnn.read(events, particles={"jets": {"from": name, "attributes": ["btag"]}}).jets
    for quantity, base in quantities.items():
        assert jets[quantity].tolist() == [[base + i / 100 for i in sorted(numbers)]] * 2
    assert name in list_collections(events)


def four_jets():
    events = {f"jet{i}_pt": np.array([100.0 / i, 50 if i < 3 else -999]) for i in (1, 2, 3, 4)}
    events |= {f"jet{i}_{q}": np.full(2, i / 2) for i in (1, 2, 3, 4) for q in ("eta", "phi")}
    return events | {"jet1_tau21": np.full(2, 0.5), "jet3_tau21": np.full(2, 0.25)}


def test_padding_goes_and_a_field_that_only_some_have_is_missing():
    keys = {"particles": {"jets": "jet*"}}
    assert value("jets.tau21", four_jets(), **keys) == [[0.5, None, 0.25, None], [0.5, None]]
    assert value("max(`jet*_pt`)", four_jets()) == [100, 50]


def test_a_pattern_needs_no_backticks_and_a_product_stays_one():
    entry = {"pt": "jet*_pt", "phi": "jet*_phi", "attributes": {"side": "jet*_eta"}}
    assert value("jets.side", four_jets(), particles={"jets": entry})[1] == [0.5, 1]
    events = {"a": [2.0], "b": [3.0], "a1b": [7.0], "a2b": [8.0]}
    assert value("p.pt", events, particles={"p": {"pt": "a*b", "phi": 0}}) == [6]


@pytest.mark.parametrize(
    ("more", "entry", "message"),
    [
        ({"jet5_pt": [1, 1]}, "jet*", "'jet5_pt', but no 'jet\\*_eta'"),
        ({"jet01_pt": [1, 1]}, "jet*", "the same number"),
        ({f"jet_{q}_0": [1, 1] for q in ("pt", "phi")}, "jet*", "could be"),
        ({f"jet5_{q}": [1, 1] for q in ("Pt", "Eta", "Phi")}, "jet*", "would leave out"),
        ({f"jet5_{q}": [1, 1] for q in ("px", "py", "pz")}, "jet*", "would leave out"),
        ({f"jet5{q}": [1, 1] for q in ("pt", "eta", "phi")}, "jet*", "leave out 'jet5pt'"),
        ({"Jet5_pt": [1, 1]}, {"pt": "jet*_pt", "phi": "jet*_phi"}, "leave out 'Jet5_pt'"),
        ({}, "jets*", "no collection 'jets\\*'"),
        ({}, "jet", "jet\\*"),
        (
            {f"b_{i}": [1, 1] for i in range(4)},
            {"from": "jet*", "attributes": {"b": "b_*"}},
            "'b_0', but no",
        ),
    ],
)
def test_columns_that_do_not_match_up_are_refused(more, entry, message):
    with pytest.raises(hepnn.HepnnError, match=message):
        hepnn.read(four_jets() | more, particles={"jets": entry})


def test_a_workflow_file_spells_them_without_quotes(tmp_path):
    columns, real, _ = padded_jets(width=12)
    write("jets.root", columns)
    (tmp_path / "w.yaml").write_text(
        "samples: {jets: jets.root}\ninputs: [parts]\ntargets: {n: count(parts)}\n"
        "particles:\n  parts: {px: PX_*, py: PY_*, pz: PZ_*, e: E_*}"
    )
    (path,) = hepnn.write_features("w.yaml", "out")
    assert uproot.open(path)["hepnn/n"].array().tolist() == real.sum(1).tolist()


def test_padding_is_dropped_beside_a_mass_hypothesis():
    events = {
        f"mu{k}_{axis}": np.array([5.0, 0.0]) * k for k in (0, 1) for axis in ("px", "py", "pz")
    }
    particles = {"muons": {"from": "mu*", "mass": 0.106}}
    assert hepnn.read(events, particles=particles, define={"n": "count(muons)"}).n.tolist() == [
        1,
        0,
    ]
