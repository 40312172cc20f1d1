"""Corrections, masks, years and filesets, against correctionlib and coffea themselves."""

import gzip
import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from events import QUICK, blob, jets, ntuple, toy_correction, two_blobs, value, write
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.core.errors import HepnnError
from hepnn.events.lumi_mask import LumiMask
from hepnn.events.scopes import EventScope
from hepnn.readers.arrays import chunk_of
from hepnn.readers.base import Source
from hepnn.report.style import shown_luminosity
from hepnn.workflow.loading import load_workflow
from hepnn.workflow.schema import Selection

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def corrections():
    pytest.importorskip("correctionlib")
    content = {
        "schema_version": 2,
        "corrections": [toy_correction("id"), toy_correction("strict", "error")],
    }
    Path("sf.json.gz").write_bytes(gzip.compress(json.dumps(content).encode()))
    return {name: {"file": "sf.json.gz", "name": name} for name in ("id", "strict")}


def jet_workflow(**more):
    samples = {
        name: {"files": write(f"{name}.root", jets(300, scale, seed))}
        for name, scale, seed in (("signal", 60, 1), ("background", 40, 2))
    }
    keys = {"particles": {"jets": {"from": "Jet"}}, "inputs": ["sum(jets.pt)", "rho"]}
    return {"samples": samples, **keys, **QUICK, **more}


def test_weights_equal_those_of_correctionlib_and_coffea(corrections):
    weights = pytest.importorskip("coffea.analysis_tools").Weights(300)
    library = pytest.importorskip("correctionlib").CorrectionSet.from_file("sf.json.gz")["id"]
    events = jets(300, 60, 1)
    nominal, up = (
        ak.prod(library.evaluate(abs(events["Jet_eta"]), events["Jet_pt"], side), axis=1).to_numpy()
        for side in ("nominal", "up")
    )
    weights.add("jets", nominal, up)
    weights.add("pileup", events["rho"] + 0.5, 2 * events["rho"] * (events["rho"] + 0.5))
    factor = "prod(id(abs(jets.eta), jets.pt, '{}'))"
    workflow = jet_workflow(corrections=corrections)
    workflow["samples"]["signal"]["scale_factors"] = {
        "jets": factor.format("nominal"),
        "pileup": "rho + 0.5",
    }
    workflow["variations"] = {
        "jetsUp": {"scale_factors": {"jets": factor.format("up")}},
        "pileupUp": {"multiply": "2 * rho"},
        "shape": {"multiply": "5 * rho", "shape_only": True},
    }
    run = hepnn.train(workflow, "run")
    found = run.scores("signal")
    assert found["weight"] == pytest.approx(weights.weight(), rel=1e-12)
    for name in ("jetsUp", "pileupUp"):
        assert found[f"weight__{name}"] == pytest.approx(weights.weight(name), rel=1e-12)
    shaped = weights.weight() * events["rho"]
    assert found["weight__shape"] == pytest.approx(shaped * found["weight"].sum() / shaped.sum())
    assert (run.scores("background")["weight__jetsUp"] == 1).all()
    assert run.predictor.description.selection.corrections == {}


def test_a_saved_model_holds_the_corrections_of_its_inputs(corrections):
    scaled = {"from": "Jet", "pt": "pt * id(abs(eta), pt, 'nominal')"}
    run = hepnn.train(jet_workflow(corrections=corrections, particles={"jets": scaled}), "run")
    Path("sf.json.gz").unlink()
    predictor = hepnn.load("run")
    assert list(predictor.description.selection.corrections) == ["id"]
    assert predictor.predict("signal.root")["score"] == pytest.approx(
        run.scores("signal")["score"], abs=1e-6
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id(jets[0].pt, 'nominal')", r"id\(eta: real, pt: real, side: string\)"),
        ("id(1, rho, 'down')", "down"),
        ("prod(strict(abs(jets.eta), jets.pt, 'up'))", "above bounds"),
    ],
)
def test_a_wrong_call_of_a_correction_is_named(corrections, text, words):
    with pytest.raises(HepnnError, match=words):
        hepnn.check(jet_workflow(corrections=corrections, inputs=[text]))


def test_a_correction_of_a_missing_particle_is_missing(corrections):
    workflow = jet_workflow(corrections=corrections)
    workflow["samples"]["signal"]["scale_factors"] = ["id(abs(jets[0].eta), jets[0].pt, 'up')", 2]
    with pytest.raises(HepnnError, match="the weight is missing"):
        hepnn.check(workflow)
    assert hepnn.check(workflow | {"select": "count(jets) > 0"})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"pt": "2 * pt"}, {"pt": 10, "eta": 0, "mass": 12}),
        ({"pt": "2 * pt", "mass": "2 * mass"}, {"e": 26, "px": 6}),
        ({"pz": "12"}, {"pt": 5, "pz": 12, "mass": 12}),
        ({"e": "5"}, {"pt": 5, "mass": 0}),
    ],
)
def test_a_component_beside_from_replaces_the_stored_one(given, expected):
    events = {
        f"Jet_{k}": ak.Array([[x]]) for k, x in {"px": 3.0, "py": 4.0, "pz": 0.0, "e": 13.0}.items()
    }
    for name, wanted in expected.items():
        found = value(f"jets[0].{name}", events, particles={"jets": {"from": "Jet", **given}})
        assert found == [pytest.approx(wanted, abs=1e-9)]


@given(
    st.dictionaries(
        st.integers(1, 4),
        st.lists(st.tuples(st.integers(1, 9), st.integers(0, 5)), min_size=1, max_size=3),
        min_size=1,
    )
)
def test_a_mask_keeps_just_the_listed_blocks(runs):
    listed = {run: [[first, first + more] for first, more in own] for run, own in runs.items()}
    Path("mask.json").write_text(json.dumps(listed))
    run, block = np.divmod(np.arange(6 * 16), 16)
    chunk = chunk_of(Source("events"), 0, {"run": run, "luminosityBlock": block})
    expected = [
        any(a <= y <= b for a, b in listed.get(x, [])) for x, y in zip(run, block, strict=True)
    ]
    assert LumiMask.read("mask.json").passing(EventScope(chunk, Selection())).tolist() == expected


def test_the_mask_equals_that_of_coffea_and_has_its_line_in_the_cut_flow():
    tools = pytest.importorskip("coffea.lumi_tools")
    Path("golden.json").write_text(json.dumps({"315257": [[1, 8], [11, 12]], "315259": [[3, 3]]}))
    run, block = np.divmod(np.arange(64, dtype=np.uint32), 16)
    data = blob(64, seed=5, run=run + 315256, luminosityBlock=block)
    workflow = two_blobs()
    workflow["samples"]["data"] = {
        "files": write("d.root", data),
        "use": "data",
        "lumi_mask": "golden.json",
    }
    trained = hepnn.train(workflow, "run")
    expected = tools.LumiMask("golden.json")(data["run"], block)
    assert trained.scores("data")["selected"].tolist() == expected.tolist()
    assert [line["events"] for line in trained.metrics["cutflow"]["data"]] == [64, 11]


def fileset():
    datasets = {
        name: {
            "files": {write(f"set/{name}.root", blob(200, shift, seed))[4:]: "Events"},
            "metadata": {
                "xsec": xsec,
                "sumw": 400,
                "lumi": lumi,
                "process": name[:-5],
                "isMC": True,
            },
        }
        for seed, (name, shift, xsec, lumi) in enumerate(
            [("tt_2017", 0, 2, 41.5), ("tt_2018", 0, 2, 59.7), ("ttH_2018", 1, 0.1, 59.7)]
        )
    }
    datasets["Muon"] = {
        "files": [write("set/d.root", blob(50, seed=9))[4:]],
        "metadata": {"is_data": True},
    }
    Path("set/fileset.json").write_text(json.dumps(datasets))
    return datasets, {"fileset": "set/fileset.json", "inputs": ["x", "y"], "signal": "ttH", **QUICK}


def test_a_fileset_of_two_years_gives_one_process_with_both_luminosities():
    workflow = fileset()[1] | {"samples": {"*": {"scale_factors": 0.5}}}
    workflow["variations"] = {"lumi17": {"normalisation": 1.02, "samples": "tt_2017"}}
    run = hepnn.train(workflow, "run")
    assert run.metrics["classes"] == ["ttH", "tt"]
    assert ntuple("run/ntuples/tt_2017/tt_2017.root").weight[0] == pytest.approx(
        1000 * 2 * 41.5 / 400 * 0.5
    )
    Path("set/fileset.json").unlink()
    tt = run.templates().channels["all"].processes["tt"]
    assert tt[""].values().sum() == pytest.approx(500 * 101.2)
    assert tt["lumi17"].values().sum() == pytest.approx(500 * (1.02 * 41.5 + 59.7))
    assert shown_luminosity(load_workflow("run/workflow.yaml")) == 101.2


@pytest.mark.parametrize(
    ("metadata", "words"),
    [({"lumi": 41500}, "looks like 1/pb"), ({"variation": "scaleup"}, "add to the nominal")],
)
def test_metadata_that_would_give_a_wrong_yield_is_refused(metadata, words):
    datasets, workflow = fileset()
    datasets["tt_2017"]["metadata"] |= metadata
    Path("set/fileset.json").write_text(json.dumps(datasets))
    with pytest.raises(HepnnError, match=words):
        hepnn.check(workflow)


def test_a_signal_for_all_years_is_not_another_year():
    samples = {
        f"s{k}": {"files": "a.root", "luminosity": x} for k, x in enumerate([36.3, 41.5, 59.7, 138])
    }
    assert shown_luminosity(load_workflow({"samples": samples})) == 138


@pytest.mark.parametrize(
    ("variation", "words"),
    [
        ({"scale_factors": {"pilup": "x"}}, "no sample has the scale factor 'pilup'.*pileup"),
        ({"normalisation": 0.016}, "write 1.016"),
        ({"normalisation": 1.1, "multiply": "x"}, "a variation of its own"),
        ({"envelope": "nothing"}, "unknown branch"),
    ],
)
def test_a_variation_that_cannot_be_meant_is_refused(variation, words):
    workflow = two_blobs(variations={"v": variation})
    workflow["samples"]["signal"] = {"files": "s.root", "scale_factors": {"pileup": 2}}
    with pytest.raises(HepnnError, match=words):
        hepnn.check(workflow)


def test_sets_of_weights_are_combined_bin_by_bin_after_their_samples_are_added():
    random, samples, members = np.random.default_rng(0), {"signal": blob(200, 1, 7)}, 0
    for seed in range(2):
        events = blob(300, seed=seed)
        weights = 1 + 0.1 * random.normal(size=6) * events["x"][:, None] * (1 - 3 * seed)
        samples[f"b{seed}"] = {
            "files": write(f"b{seed}.root", events | {"pdf": ak.from_regular(ak.Array(weights))}),
            "process": "background",
        }
        members += np.array([np.bincount(events["x"] > 0, own) for own in weights.T])
    variations = {
        kind: {kind: "pdf", "samples": "background"} for kind in ("envelope", "rms", "hessian")
    }
    variations["two"] = {
        "envelope": ["pdf[0]", "pdf[1]"],
        "samples": "background",
        "shape_only": True,
    }
    templates = {"variable": "x", "bins": [-9, 0, 9]}
    run = hepnn.train(
        {
            "samples": samples,
            "inputs": ["x"],
            "variations": variations,
            "templates": templates,
            **QUICK,
        },
        "run",
    )
    found = {
        k: x.values() for k, x in run.templates().channels["all"].processes["background"].items()
    }
    assert found["envelopeUp"] == pytest.approx(np.maximum(members.max(0), found[""]))
    assert found["envelopeDown"] == pytest.approx(np.minimum(members.min(0), found[""]))
    assert found["rmsUp"] - found[""] == pytest.approx(members.std(0, ddof=1))
    assert found[""] - found["hessianDown"] == pytest.approx(
        np.linalg.norm(members - found[""], axis=0)
    )
    assert found["twoUp"][0] + found["twoDown"][1] == pytest.approx(600)


def test_a_fileset_can_be_a_dict_with_the_names_of_cms():
    workflow = load_workflow({"fileset": {"/TT/Run2/NANO": {"treename": "T", "files": ["a.root"]}}})
    assert {name: each.tree for name, each in workflow.samples.items()} == {"TT_Run2_NANO": "T"}


def test_a_component_beside_mev_is_refused():
    with pytest.raises(HepnnError, match="unclear whether these components are in MeV"):
        hepnn.check(
            jet_workflow(particles={"jets": {"from": "Jet", "units": "MeV", "pt": "pt + 1"}})
        )
