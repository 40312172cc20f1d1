import awkward as ak
import numpy as np
import pytest
import uproot
from events import REPOSITORY, ntuple

import hepnn
from hepnn.export.features import write_features
from hepnn.export.generated import generate


def generated(settings, **keys):
    generate({"samples": {"s": {"generate": settings}}}, "out", overwrite=True)
    return hepnn.read("out/s.root", **keys)


def test_a_resonance_has_its_width_and_conserves_momentum():
    settings = {"type": "decays", "events": 20000, "mass": 91.19, "width": 2.5}
    define = {
        "m": "sum(Daughter).mass",
        "miss": "(sum(Daughter) - Parent).p",
        "mu": "Daughter[0].mass",
    }
    events = generated(settings, define=define)
    assert np.quantile(events.m, [0.25, 0.75]) == pytest.approx([89.96, 92.42], abs=0.08)
    assert ak.max(events.miss) < 1e-6
    assert events.mu[0] == pytest.approx(0.1056584)


def test_three_bodies_fill_the_dalitz_plot():
    settings = {"type": "decays", "events": 20000, "mass": 10, "daughters": [0, 0, 0]}
    events = generated(settings, define={"x": "pairs(Daughter).mass2 / 100"})
    # For massless daughters each pair's m²/M² has the density 2(1 − x).
    np.testing.assert_allclose(ak.mean(events.x, axis=0), 1 / 3, atol=0.006)
    np.testing.assert_allclose(ak.var(events.x, axis=0), 1 / 18, atol=0.002)


def test_vectors_fill_their_ranges():
    x = generated({"type": "vectors", "events": 5000, "ranges": {"x": [2, 4]}}, keep=["x"]).x
    assert [ak.min(x), ak.mean(x), ak.max(x)] == pytest.approx([2, 3, 4], abs=0.03)


def test_the_sample_files_are_what_their_command_makes():
    for path in generate(REPOSITORY / "workflows/samples.yaml", "out"):
        made, kept = (
            uproot.open(f"{p}:Events").arrays()
            for p in (path, REPOSITORY / "data-samples" / path.name)
        )
        assert ak.almost_equal(made, kept, rtol=1e-6)
    assert sum(p.stat().st_size for p in (REPOSITORY / "data-samples").iterdir()) < 10e6


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("name", ["nanoaod", "delphes", "lhe"])
def test_example_workflows_run_on_the_sample_files(name):
    run = hepnn.train(REPOSITORY / f"workflows/{name}.yaml", overrides=["train.steps=5"])
    assert run.metrics["test"]["events"] > 1000


Z_POLE = {
    "Beams:idA": 11,
    "Beams:idB": -11,
    "Beams:eCM": 91.1876,
    "PDF:lepton": "off",
    "WeakSingleBoson:ffbar2gmZ": "on",
    "23:onMode": "off",
    "23:onIfAny": 13,
}


def test_pythia_at_the_z_pole(monkeypatch):
    workflow = {
        "luminosity": 0.001,
        "samples": {"z": {"generate": {"type": "pythia", "events": 300, "settings": Z_POLE}}},
        "particles": {"final": {"from": "particles", "where": "status == 1"}},
        "define": {
            "total": "sum(final).mass",
            "parent": "final[final.pdg_id == 13][0].parent.pdg_id",
        },
        "inputs": ["total", "parent"],
    }
    write_features(workflow, "first")
    events = ntuple("first/z/z.root")
    np.testing.assert_allclose(events.total, 91.1876, rtol=1e-6)
    assert ak.all(events.parent == 23)
    assert ak.sum(events.weight) == pytest.approx(2000, rel=0.05)  # 12π Γee Γμμ / (M Γ)², in pb

    monkeypatch.setenv("HEPNN_CACHE", "another")
    write_features(workflow, "again")
    monkeypatch.setattr("subprocess.run", None)
    write_features(workflow, "cached")
    assert (
        ntuple("again/z/z.root").tolist() == ntuple("cached/z/z.root").tolist() == events.tolist()
    )


def test_matched_top_jets_have_the_top_mass():
    sizes = [f"samples.{name}.generate.events=150" for name in ("top", "qcd")]
    generate(REPOSITORY / "workflows/top_tagging.yaml", "out", overrides=sizes)
    jets = {"jets": {"from": "Jet", "constituents": {"from": "Constituent", "index": "jet"}}}
    define = {"m": "jets.mass", "again": "sum(jets.constituents).mass"}
    top, qcd = (
        hepnn.read(f"out/{name}.root", particles=jets, define=define) for name in ("top", "qcd")
    )
    assert np.median(ak.flatten(top.m)) == pytest.approx(175, abs=6)
    assert np.median(ak.flatten(qcd.m)) < 100
    np.testing.assert_allclose(ak.flatten(top.again), ak.flatten(top.m), rtol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Top:gg2tt = on", "Top:gg2tt"),
        ("Beams:eCM = 100", "process"),
        ("Init:plugins = {a.so::A}", "refused"),
        ("include = a.cmnd", "form"),
    ],
)
def test_bad_pythia_settings(line, message):
    with pytest.raises(hepnn.HepnnError, match=message):
        generated({"type": "pythia", "events": 5, "settings": [line]})
