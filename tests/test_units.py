"""Units, components and types are never guessed."""

import json
import tracemalloc
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import vector
from events import QUICK, blob, cli, jets, ntuple, root_macro, two_blobs, value, write
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.export.features import write_features

pytestmark = pytest.mark.usefixtures("no_report")


def d_star(soft_mass=True):
    """D* -> D0 pi in MeV, with a hard D0 and a soft pion."""
    random, events = np.random.default_rng(0), 300
    parent = vector.array(
        {"pt": random.uniform(7500, 9000, events), "eta": np.full(events, 3.0)}
        | {"phi": random.uniform(-3, 3, events), "mass": np.full(events, 2010.26)}
    )
    phi, theta = random.uniform(-3, 3, events), np.arccos(random.uniform(-1, 1, events))
    table = {"x": random.normal(size=events)}
    for name, sign, mass in (("D0", 1, 1864.84), ("pis", -1, 139.57)):
        px, py, pz = (
            sign
            * 39.38
            * np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])
        )
        p = vector.array({"px": px, "py": py, "pz": pz, "mass": np.full(events, mass)})
        p = p.boost_p4(parent)
        table |= {f"{name}_PX": p.px, f"{name}_PY": p.py, f"{name}_PZ": p.pz}
        table |= {f"{name}_PE": p.e} if soft_mass or sign > 0 else {}
    return table


MEV = {"from": "D0", "units": "MeV"}


@pytest.mark.parametrize(
    ("soft", "pion"),
    [
        ({"from": "pis"}, "soft"),
        ({"px": "pis_PX", "py": "pis_PY", "pz": "pis_PZ", "e": "pis_PE"}, "soft"),
        (None, "pis"),
    ],
)
def test_a_file_has_one_unit(soft, pion):
    particles = {"d0": MEV} | ({"soft": soft} if soft else {})
    with pytest.raises(hepnn.HepnnError, match=r"'d0' is in MeV.*units: MeV"):
        value(f"(d0 + {pion}).mass", d_star(), particles=particles)


@pytest.mark.parametrize(
    "soft",
    [
        {"from": "pis", "units": "MeV"},
        {"px": "pis_PX / 1000", "py": "pis_PY / 1000", "pz": "pis_PZ / 1000", "mass": 0.13957},
    ],
)
def test_an_energy_called_pe_gives_the_mass(soft):
    particles = {"d0": MEV, "soft": soft, "both": "d0 + soft"}
    assert value("both.mass", d_star(), particles=particles) == pytest.approx(
        [2.01026] * 300, abs=1e-4
    )
    assert value("d0.P() / d0.p", d_star() | {"D0_P": np.full(300, 8e4)}, particles=particles) == (
        [1] * 300
    )


def test_another_collection_tells_the_unit_of_a_soft_one():
    path = write("d.root", d_star(soft_mass=False))
    workflow = {"samples": {"s": path}, "particles": {"soft": "pis"}, "inputs": ["soft"]}
    for refused in (
        lambda: hepnn.read(path, particles={"soft": "pis"}),
        lambda: write_features(workflow, "out"),
    ):
        with pytest.raises(hepnn.HepnnError, match=r"seems to be in MeV: in D0.*units: GeV"):
            refused()
    assert len(hepnn.read(path, particles={"soft": {"from": "pis", "units": "GeV"}})) == 300
    alone = {name: x for name, x in d_star().items() if "D0" not in name}
    with pytest.raises(hepnn.HepnnError, match=r"a mass of 139\.6"):
        hepnn.read(alone, particles={"soft": "pis"})


def test_the_soft_muons_of_physlite_are_in_mev(data):
    with pytest.raises(hepnn.HepnnError, match="units: MeV"):
        hepnn.read(data / "formats/physlite.root", particles={"muons": "TruthMuons"})


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"from": "d0 + d0", "units": "MeV"}, "another entry has put in GeV"),
        ({"pt": "d0.pt", "phi": "d0.phi", "units": "MeV"}, "another entry has put in GeV"),
        ({"from": "pis", "units": "MeV", "mass": 0.4937}, "write 493.7"),
    ],
)
def test_nothing_is_converted_twice(entry, words):
    with pytest.raises(hepnn.HepnnError, match=words):
        hepnn.read(d_star(), particles={"d0": MEV, "other": entry})


@given(
    st.sampled_from([("pt", "phi"), ("px", "py")]),
    st.sampled_from(["pz", "eta", "rapidity", "y", "theta", "costheta"]),
    st.sampled_from(["m", "MM", "E", "PE"]),
    st.sampled_from(["GeV", "MeV"]),
    st.floats(-3, 3),
)
def test_any_complete_components_give_the_four_vector(plane, third, fourth, units, eta):
    scale, true = 1000 if units == "MeV" else 1, vector.obj(pt=80.0, eta=eta, phi=1.0, mass=173.0)
    known = {"y": "rapidity", "m": "mass", "MM": "mass", "PE": "E"}
    stored = {
        name: getattr(true.scale(scale), known.get(name, name)) for name in (*plane, third, fourth)
    }
    events = {f"top_{name}": np.array([x]) for name, x in stored.items()}
    top = hepnn.read(events, particles={"t": {"from": "top", "units": units}}).t[0]
    assert [top.px, top.py, top.pz, top.e] == pytest.approx(
        [true.px, true.py, true.pz, true.e], abs=1e-6
    )


@pytest.mark.parametrize("names", [("v_pt", "v_phi", "v_x", "v_y"), ("v.fX", "v.fY")])
def test_a_position_or_a_momentum_is_no_rapidity(names):
    events = dict.fromkeys(names, np.ones(2))
    with pytest.raises(hepnn.HepnnError, match="transverse-only"):
        value("v.eta", events)


def scaled(table, factor, *names):
    return table | {name: table[name] * factor for name in names}


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_predict_refuses_another_unit(factor):
    samples = {"signal": jets(900, 80, 1), "background": jets(900, 40, 2)}
    for name, entry in {"numbers": "default(Jet_pt[0], -999)", "lists": "js"}.items():
        particles = {"js": {"from": "Jet", "units": "GeV"}}
        workflow = {"samples": samples, "particles": particles, "inputs": [entry, "rho"]}
        predictor = hepnn.train(workflow | {"train": {"steps": 2}}, name).predictor
        assert predictor.predict(jets(300, 120, 3))["selected"].all()
        with pytest.raises(hepnn.HepnnError, match=r"pt.*1,000 times.*MeV"):
            predictor.predict(scaled(jets(300, 40, 3), factor, "Jet_pt", "Jet_mass"))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.full(600, -999.0), "In 100% of the rows, y is outside its range"),
        (np.full(600, np.nan), "In 100% of the rows, y is missing"),
        (np.zeros(600), "In all rows, y is 0"),
        (np.where(np.arange(600) < 150, 20.0, 0.1), "In 25% of the rows, y is outside its range"),
    ],
)
def test_predict_warns_of_inputs_unlike_the_trainings(values, words):
    run = hepnn.train(two_blobs())
    with pytest.warns(hepnn.InputWarning, match=words):
        run.predictor.predict(blob(seed=5) | {"y": values})
    status, text, error = cli(
        "predict", run.path, write("new.root", blob(seed=5) | {"y": values}), "-o", "out"
    )
    assert (status, error, words in text) == (0, "", True)


def muon_file(name, unit, seed):
    random = np.random.default_rng(seed)
    columns = {"mu_pt": unit * (10 + random.exponential(30, 500)), "x": random.normal(size=500)}
    return write(name, columns)


@pytest.mark.parametrize(
    "keys",
    [
        {"inputs": ["log(mu_pt)"]},
        {"inputs": ["x"], "select": ["mu_pt > 20000"]},
        {"inputs": ["x"], "spectators": ["mu_pt"]},
    ],
)
def test_files_in_different_units_are_refused_whatever_uses_them(keys):
    files = [muon_file(f"{k}.root", unit, k) for k, unit in enumerate((1000, 1000, 1))]
    samples = {"signal": files[0], "background": {"files": files[1:]}}
    with pytest.raises(hepnn.HepnnError, match=r"mu_pt is typically.*MeV"):
        hepnn.train({"samples": samples, **keys, **QUICK})


def test_predict_says_if_nothing_passes_the_cuts():
    samples = {name: muon_file(f"{name}.root", 1000, k) for k, name in enumerate(["sig", "bkg"])}
    run = hepnn.train({"samples": samples, "inputs": ["x"], "select": ["mu_pt > 2e4"], **QUICK})
    with pytest.warns(UserWarning, match="Nothing passes the cuts"):
        run.predictor.predict(muon_file("gev.root", 1, 3))


def test_samples_in_different_units_are_refused():
    samples = {"signal": scaled(jets(300, 60, 1), 1000, "Jet_pt"), "background": jets(300, 40, 2)}
    with pytest.raises(hepnn.HepnnError, match=r"Jet_pt.* in signal and .* in background.*MeV"):
        hepnn.train({"samples": samples, "inputs": ["sum(Jet_pt)"], **QUICK})
    samples = {"signal": scaled(blob(seed=1), 1000, "x"), "background": blob(seed=2)}
    run = hepnn.train({"samples": samples, "inputs": ["x"], **QUICK})  # a lifetime may be so
    assert any("units the same" in text for text in run.metrics["warnings"])


def test_missing_leaves_kept_integers_alone():
    events = {"id": np.array([2**60 + 1, -999, 5]), "x": np.array([1.0, 2.0, -999.0])}
    read = hepnn.read(events, keep=["id", "x"], define={"a": "id", "b": "x"}, missing=[-999])
    assert (read.id.tolist(), read.x.tolist()) == ([2**60 + 1, -999, 5], [1, 2, -999])
    assert (read.a.tolist(), ak.nan_to_none(read.b).tolist()) == (
        [2**60 + 1, None, 5],
        [1, 2, None],
    )


@pytest.mark.parametrize("kind", ["i1", "u1", "i4", "f4"])
def test_flags_stored_as_numbers_are_not_guessed_at(kind):
    events = {"flag": np.array([[1, 0, 0]], kind), "v": np.array([[5.0, 6.0, 0.0]])}
    with pytest.raises(hepnn.HepnnError, match=r"count\(x != 0\).*len\(x\)"):
        value("count(flag)", events)
    with pytest.raises(hepnn.HepnnError, match=r"flag != 0"):
        value("sum(v[flag])", events)
    spellings = ("count(flag != 0)", "len(flag)", "count(v)", "sum(v[flag != 0])")
    assert [value(text, events)[0] for text in spellings] == [1, 3, 3, 5]


AS_IN_ROOT = [
    *("p.Rho()", "q.Rho()", "Length$(v[1])", "Sum$(v[0])", "Max$(v[2])", "Min$(v[1])"),
    *("Sum$(v[1] > -100)", "Sum$(v[1] + n)", "Sum$(v[2] * v)", "Length$(v[2] * v)"),
    *("Sum$(Alt$(v[1], -5))", "2^3^2", "n^3^2", "2^-1^2", "2^(3^2)", "2^n^2^2 + 1", "-n^2^3"),
]


def test_roots_spellings_give_the_values_of_tree_draw():
    draws = "".join(
        f't.Draw("{text}", "", "goff"); for (int i = 0; i < 4; i++) printf("%.12g ", t.GetV1()[i]);'
        for text in AS_IN_ROOT
    )
    words = root_macro(
        """TFile file("t.root", "recreate"); TTree t("t", "t"); std::vector<float> v; int n;
        TLorentzVector p; p.SetPtEtaPhiM(10, 1, 0.5, 2); ROOT::Math::PtEtaPhiMVector q(10, 1, 0.5, 2);
        t.Branch("v", &v); t.Branch("n", &n); t.Branch("p", &p); t.Branch("q", &q);
        for (n = 0; n < 4; n++) { t.Fill(); v.push_back(40 - 50 * n); }
        t.Write();"""
        + draws
    )
    ours = [value(text, "t.root") for text in AS_IN_ROOT]
    np.testing.assert_allclose(ours, np.reshape(words, (-1, 4)).astype(float), rtol=1e-9)


def test_a_float_literal_is_single_precision():
    events = {"f": np.array([0.1], "f4")}
    texts = ("f > 0.1f", "f == 0.1f", "f > 0.1", "2**3**2")
    assert [value(text, events)[0] for text in texts] == [False, True, True, 512]


def test_a_model_of_format_1_reads_as_it_was_trained():
    """The same numbers, once spelled as format 1 read them and once in what both agree on."""
    random = np.random.default_rng(0)
    table = d_star() | {"flag": random.integers(0, 2, (300, 3)), "event": np.arange(300)}
    table |= {"t_pt": random.uniform(20, 90, 300), "t_phi": table["x"], "t_y": random.random(300)}
    table["v"] = ak.unflatten(random.normal(size=300), [2, 0] * 150)
    inputs = {
        "d0.mass + x": "x",
        "d0.Rho()": "d0.pt",
        "count(flag) * x": "3 * x",
        "2^x^2": "2**(x**2)",
        "Sum$(v[0])": "v[0]",
    }
    workflow = {
        "samples": {"s": table},
        "particles": {"d0": MEV, "met": {"pt": "t_pt", "phi": "t_phi", "units": "GeV"}},
    }
    workflow |= {"inputs": [*inputs.values(), "met"], "targets": ["t_y"], **QUICK}
    run = hepnn.train(workflow)
    path = Path(run.path, "model/model.json")
    stored = json.loads(path.read_text()) | {"format": 1}
    del stored["ranges"]
    stored["selection"]["inputs"], stored["layout"]["numbers"] = [*inputs, "met"], list(inputs)
    stored["selection"]["particles"]["met"] = {"from": ["t"]}
    stored["layout"]["gaps"] = ["Sum$(v[0])"]
    path.write_text(json.dumps(stored))
    np.testing.assert_allclose(
        hepnn.load(run.path).predict(table)["t_y"], run.predictor.predict(table)["t_y"], atol=1e-6
    )


def tracks(events, count):
    random, shape = np.random.default_rng(0), (events, count)
    flat = {"pt": random.exponential(5, shape), "eta": random.normal(size=shape)}
    flat["phi"] = random.uniform(-3, 3, shape)
    return {f"T_{name}": x.astype("f4") for name, x in flat.items()} | {"event": np.arange(events)}


PAIRS = {"inputs": ["closest(pairs(T), mass=3.1).pt"]}
CONES = {
    "particles": {"js": {"from": "T[:4]", "constituents": {"from": "T", "within": 0.4}}},
    "each": {"j": "js"},
    "inputs": ["sum(j.constituents).mass"],
}


@pytest.mark.parametrize(("keys", "count"), [(PAIRS, 50), (CONES, 300)])
def test_the_memory_of_pairs_does_not_follow_the_file(monkeypatch, keys, count):
    def peak(events, output):
        path = write(f"{output}/t.root", tracks(events, count))
        tracemalloc.start()
        write_features({"samples": {"s": path}, "keep": ["event"], **keys}, output)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    whole = peak(1500, "whole")
    monkeypatch.setattr("hepnn.core.pieces.BUDGET", 5e6)
    assert peak(1500, "pieces") < whole / 3
    assert ak.array_equal(ntuple("whole/s/t.root"), ntuple("pieces/s/t.root"), equal_nan=True)


def test_pieces_change_no_result(monkeypatch):
    samples = {"signal": jets(400, 80, 1), "background": jets(400, 40, 2)}
    workflow = {
        "samples": samples,
        "particles": {"js": {"from": "Jet", "max": 3}},
        "select": ["count(js) > 1"],
        "inputs": ["js", "max(pairs(js).mass)"],
        "keep": ["Jet_btag"],
        "model": {"type": "dnn", "hidden": [4]},
        "train": {"steps": 5},
    }
    whole, masses = hepnn.train(workflow, "whole"), value("pairs(Jet).mass", samples["signal"])
    monkeypatch.setattr("hepnn.core.pieces.BUDGET", 3e4)
    pieces = hepnn.train(workflow, "pieces")
    for key in ("test", "cutflow", "truncated"):
        assert whole.metrics[key] == pieces.metrics[key]
    assert value("pairs(Jet).mass", samples["signal"]) == masses


@pytest.mark.parametrize(
    "model",
    [
        {"type": "dnn", "hidden": [16384] * 64},
        {"type": "dnn", "nodes": 4096, "depth": 32, "members": 64},
        {"type": "cnn", "pixels": 512, "filters": [4096]},
        {"type": "interaction", "nodes": 4096, "depth": 32},
    ],
)
def test_a_network_too_large_for_the_memory_is_refused(monkeypatch, model):
    monkeypatch.setattr("hepnn.training.sizing.memory_limit", lambda: 8e9)
    samples = {"signal": jets(50, seed=1), "background": jets(50, seed=2)}
    with pytest.raises(hepnn.HepnnError, match=r"model: .* GB of memory"):
        hepnn.train({"samples": samples, "inputs": ["Jet"], "model": model})
