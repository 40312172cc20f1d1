"""Reference values from ROOT, uproot and pylhe on files that others wrote."""

import functools
import http.server
import re
import threading
from pathlib import Path

import awkward as ak
import numpy as np
import pyhepmc
import pytest
import uproot
from events import REPOSITORY, cli, ntuple

import hepnn
from hepnn.events.plan import Plan
from hepnn.export.features import write_features
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.workflow.schema import Selection

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.mark.parametrize(
    ("name", "muons", "entries", "passing", "mass"),
    [
        ("hzz", "Muon", 2421, 1413, 91.16201),
        ("hzz_tlorentzvector", "muonp4", 2421, 1413, 91.16201),
        ("nanoaod_dy", "Muon", 40, 6, 80.20238),
        ("nanoaod_dy_rntuple", "Muon", 40, 6, 80.20238),
        ("dimuon_rntuple", "Muon", 1000, 872, 29.67694),
    ],
)
def test_dimuon_mass(data, name, muons, entries, passing, mass):
    workflow = {
        "samples": {"s": data / f"formats/{name}.root"},
        "particles": {"muons": {"from": muons}},
        "define": {"m": "(muons[0] + muons[1]).mass"},
        "select": ["count(muons) >= 2"],
        "inputs": ["m", "muons"],
    }
    write_features(workflow, "out")
    result = ntuple(f"out/s/{name}.root")
    assert (len(result), ak.sum(result.selected)) == (entries, passing)
    assert ak.mean(result.m[result.selected]) == pytest.approx(mass, abs=2e-5)


def test_spelled_out_components(data):
    particles = {
        f"mu{i}": {"px": f"px{i}", "py": f"py{i}", "pz": f"pz{i}", "e": f"E{i}"} for i in (1, 2)
    }
    events = hepnn.read(
        data / "formats/zmumu.root", particles=particles, define={"m": "(mu1 + mu2).M()"}
    )
    assert len(events) == 2304
    assert ak.mean(events.m) == pytest.approx(80.20593, abs=1e-5)
    assert ak.mean((events.mu1 + events.mu2).mass) == pytest.approx(80.20593, abs=1e-4)


def test_ttbar(data):
    path = data / "formats/nanoaod_ttbar.root"
    jets = {"jets": {"from": "Jet", "where": "pt > 30 && abs(eta) < 2.4"}}
    events = hepnn.read(
        path, particles=jets, define={"ht": "sum(jets.pt)"}, select="count(jets) >= 2"
    )
    assert len(events) == 25
    assert ak.mean(events.ht) == pytest.approx(168.4725, abs=1e-4)
    assert len(hepnn.read(path, select="genWeight < 0", keep=["event"])) == 26


@pytest.mark.parametrize(
    ("name", "entry", "count", "component", "mean"),
    [
        ("delphes", {"from": "Jet"}, 60, "pt", 66.30294),
        ("physlite", {"from": "AnalysisJets", "units": "MeV"}, 881, "pt", 43.05704),
        ("treemaker", {"from": "Jets"}, 172, "pt", 57.32521),
        ("edm4hep", {"from": "ReconstructedParticles"}, 620, "e", 3.264398),
    ],
)
def test_collections(data, name, entry, count, component, mean):
    events = hepnn.read(
        data / f"formats/{name}.root", particles={"p": entry}, define={"x": f"p.{component}"}
    )
    assert ak.count(events.x) == count
    assert ak.mean(events.x) == pytest.approx(mean, rel=1e-6)


def test_a_collection_wins_over_an_unreadable_branch_of_its_name(data):
    entry = {"from": "AnalysisJets[:1]", "units": "MeV"}
    assert ak.max(ak.num(hepnn.read(data / "formats/physlite.root", particles={"j": entry}).j)) == 1


def test_only_the_needed_branches_are_read(data):
    chunk = next(open_reader(Source(str(data / "formats/delphes.root"))).chunks())
    Plan(Selection.model_validate({"particles": {"j": "Jet"}, "inputs": ["sum(j.pt)"]})).rows(chunk)
    assert list(chunk.loaded) == ["Jet.PT"]


def test_a_misspelt_rntuple_field_is_refused(data):
    with pytest.raises(hepnn.HepnnError, match="Did you mean 'Muon_pt'"):
        hepnn.read(data / "formats/dimuon_rntuple.root", keep=["Muon_ptt"])


def test_a_skim_is_normalised_by_its_runs_tree(data):
    files = [data / "formats/nanoaod_dy.root", data / "formats/nanoaod_dy_empty.root"]
    sample = {"files": files, "cross_section": 2.0}
    write_features({"luminosity": 3, "samples": {"s": sample}, "inputs": ["MET_pt"]}, "out")
    file = uproot.open(files[0])
    expected = (
        6000
        * file["Events/genWeight"].array(library="np").astype(float)
        / file["Runs/genEventSumw_"].array()[0]
    )
    np.testing.assert_allclose(ntuple("out/s/nanoaod_dy.root").weight, expected, rtol=1e-12)
    assert len(ntuple("out/s/nanoaod_dy_empty.root")) == 0


def test_jetclass_constituents_add_up_to_their_jet(data):
    events = hepnn.read(
        data / "formats/jetclass2.parquet",
        define={"pt": "sum(part).pt", "n": "count(part)"},
        keep=["jet_pt", "jet_nparticles"],
    )
    assert len(events) == 100
    assert events.n.tolist() == events.jet_nparticles.tolist()
    np.testing.assert_allclose(events.pt, events.jet_pt, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "count", "negative", "total"),
    [
        ("madgraph_z_fxfx.lhe.gz", 10000, 1852, 3.396333e7),
        ("powheg_trijet.lhe", 100, 22, 1.238387e13),
        ("pythia6_ttbar.lhe", 100, 0, 100),
        ("sherpa_eejjj.lhe", 100, 0, 67565.4),
        ("hepmc2.hepmc", 1, 0, 507.24807),
        ("hepmc3.dat", 1, 0, 1),
    ],
)
def test_generator_weights(data, name, count, negative, total):
    weight = hepnn.read(data / "generators" / name, keep=["weight"]).weight
    assert (len(weight), ak.sum(weight < 0)) == (count, negative)
    assert ak.sum(weight) == pytest.approx(total, rel=1e-6)


def test_a_generator_file_brings_its_cross_section(data):
    sample = data / "generators/pythia6_ttbar.lhe"
    write_features({"luminosity": 2, "samples": {"s": sample}, "inputs": ["scale"]}, "out")
    assert ak.sum(ntuple("out/s/pythia6_ttbar.root").weight) == pytest.approx(
        2000 * (5.220106 + 0.2602564)
    )


def test_the_true_parent(data):
    leptons = {"l": {"from": "particles", "where": "status == 1 and abs(pdg_id) in [11, 13, 15]"}}
    define = {"true": "l[0].parent.mass", "seen": "sum(l).mass", "charge": "sum(l).charge"}
    events = hepnn.read(
        data / "generators/madgraph_z_fxfx.lhe.gz",
        particles=leptons,
        define=define,
        select="l[0].parent.pdg_id == 23",
    )
    assert len(events) > 8000  # far off its mass shell, the Z is left out of the record
    assert ak.all(events.charge == 0)
    np.testing.assert_allclose(events.true, events.seen, rtol=1e-3)


def test_hepmc_mothers_agree_with_pyhepmc(data):
    for name in ("hepmc2.hepmc", "hepmc3.dat"):
        with pyhepmc.open(data / "generators" / name) as file:
            event = file.read()
            expected = [p.parents[0].pid if p.parents else None for p in event.particles]
        found = hepnn.read(data / "generators" / name, define={"m": "particles.mother.pdg_id"}).m[0]
        assert ak.nan_to_none(found).tolist() == expected


def test_tables(data):
    columns = ["label", *(f"x{i}" for i in range(18))]
    susy = hepnn.read(data / "susy/susy_1k.csv", columns=columns)
    np.testing.assert_array_equal(
        susy.x3, np.loadtxt(data / "susy/susy_1k.csv", delimiter=",")[:, 4]
    )
    assert (
        len(hepnn.read(data / "higgsml/*.csv", keep=["Weight"], select="Label in ['s', 'b']"))
        == 9998
    )


@pytest.mark.parametrize("kind", ["dnn", "siamese", "interaction", "lstm", "cnn"])
def test_every_network_on_nanoaod_jets(data, kind):
    path = data / "formats/nanoaod_ttbar.root"
    workflow = {
        "samples": {
            "tt": {"files": path, "weight": "genWeight"},
            "dy": data / "formats/nanoaod_dy.root",
        },
        "particles": {"jets": {"from": "Jet", "where": "pt > 30", "attributes": ["btagCSVV2"]}},
        "inputs": ["jets", "MET_pt"],
        "model": {"type": kind},
        "train": {"steps": 10},
    }
    scores = hepnn.train(workflow).predictor.predict(path)["score"]
    assert len(hepnn.read(path, select="count(Jet_pt > 30) == 0", keep=["event"])) > 0
    assert (len(scores), np.isfinite(scores).all()) == (200, True)


def test_cms_four_lepton(data):
    folder = data / "cms-four-lepton"
    samples = {
        "signal": {"files": folder / "higgs.root", "weight": "Weight"},
        "zz": {"files": folder / "zz.root", "weight": "Weight"},
        "data": {"files": folder / "data_*.root", "use": "data"},
    }
    inputs = ["Z1_mass", "Z2_mass", "theta1", "theta2", "Phi"]
    metrics = hepnn.train({"samples": samples, "inputs": inputs, "split": {"folds": 2}}).metrics
    yields = [sample["yield"] for sample in metrics["samples"].values()]
    assert yields == pytest.approx([2.91572, 95.2211, 142], rel=1e-5)
    assert metrics["test"]["auc"] > 0.961  # XGBoost: 0.963 ± 0.001


def test_higgs_from_both_files(data):
    files = [f"samples.{name}.files={data}/higgs/*.root" for name in ("signal", "background")]
    run = hepnn.train(REPOSITORY / "workflows/higgs.yaml", overrides=[*files, "train.steps=150"])
    assert sum(sample["events"] for sample in run.metrics["samples"].values()) == 40000
    assert run.metrics["test"]["auc"] > 0.72  # XGBoost on the same four-vectors: 0.69


@pytest.mark.parametrize(
    "name", ["formats/hzz.root", "formats/zmumu.root", "susy/susy_1k.csv", "higgs/higgs_b.root"]
)
def test_the_starter_workflow_runs(data, name):
    status, text, _ = cli("inspect", data / name, "--workflow")
    assert status == 0
    Path("start.yaml").write_text(text)
    run = hepnn.train("start.yaml", overrides=["train.steps=3", "model.depth=1"])
    assert run.metrics["test"]["events"] > 0


class Ranges(http.server.SimpleHTTPRequestHandler):
    """Serves single byte ranges, as a storage element does."""

    def do_GET(self):
        content = Path(self.translate_path(self.path)).read_bytes()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, stop = (int(wanted[1]), int(wanted[2] or len(content)) + 1) if wanted else (0, None)
        part = content[start:stop]
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(len(part)))
        self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(content)}")
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("name", "branch"),
    [
        ("formats/hzz.root", "Muon_Px"),
        ("formats/jetclass2.parquet", "part_px"),
        ("generators/sherpa_eejjj.lhe", "weight"),
        ("higgsml/signal.csv", "Weight"),
    ],
)
def test_urls(data, name, branch):
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Ranges, directory=data)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            remote = hepnn.read(f"http://127.0.0.1:{server.server_port}/{name}", keep=[branch])
        finally:
            server.shutdown()
    assert remote.tolist() == hepnn.read(data / name, keep=[branch]).tolist()


@pytest.mark.parametrize(
    ("name", "files"),
    [
        (
            "nanoaod",
            {"ttbar": "formats/nanoaod_ttbar.root", "drell_yan": "formats/nanoaod_dy.root"},
        ),
        ("delphes", {"events": "formats/delphes.root"}),
        ("lhe", {"z": "generators/madgraph_z_fxfx.lhe.gz"}),
    ],
)
def test_example_workflows(data, name, files):
    overrides = [f"samples.{sample}.files={data / path}" for sample, path in files.items()]
    overrides += ["samples.ttbar.sum_of_weights=events"] * (name == "nanoaod")
    run = hepnn.train(
        REPOSITORY / f"workflows/{name}.yaml", overrides=[*overrides, "train.steps=5"]
    )
    assert run.metrics["test"]["events"] > 30


@pytest.mark.parametrize("name", ["nanoaod_dy_rntuple", "dimuon_rntuple"])
def test_rntuple_fields_are_what_uproot_reads(data, name):
    path = data / f"formats/{name}.root"
    ntuple = uproot.open(path)["Events"]
    fields = [field for field in ntuple.field_names if re.match("n?(Muon|Jet|MET|event)", field)]
    fields = [field for field in fields if not ntuple[field].array().fields][:60]
    assert len(fields) >= 5
    found = hepnn.read(path, keep=fields)
    for field in fields:
        assert ak.array_equal(found[field], ntuple[field].array(), equal_nan=True), field
