"""Variations, templates and the fit."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from events import QUICK, REPOSITORY, cli, jets, ntuple, root_macro, write

import hepnn
from hepnn.jobs.templates import templates
from hepnn.writers.templates import nuisances

pytestmark = pytest.mark.usefixtures("no_report")
SAMPLES = {"signal": (1, 90, 0.02), "background": (2, 40, 1.0)}
EDGES = [0, 0.3, 0.6, 1]


def events(name, scale=1.0, count=3000):
    seed, hardness, _ = SAMPLES[name]
    table = jets(count, hardness, seed)
    weight = np.where(np.random.default_rng(seed).random(count) < 0.1, -1.0, 1.0)
    return table | {
        "Jet_pt": table["Jet_pt"] * scale,
        "Jet_pt_up": table["Jet_pt"] * 1.05,
        "w": weight,
    }


def analysis(**more):
    samples = {
        name: {
            "files": write(f"{name}.root", events(name)),
            "weight": "w",
            "cross_section": sigma,
            "sum_of_weights": "events",
        }
        for name, (_, _, sigma) in SAMPLES.items()
    }
    return {
        "luminosity": 20,
        "samples": samples,
        "particles": {"jets": {"from": "Jet", "where": "pt > 50"}},
        "select": "count(jets) >= 1",
        "inputs": ["sum(jets.pt)", "max(jets.pt)"],
        "variations": {
            "JESUp": {"replace": {"Jet_pt": "Jet_pt_up"}},
            "JESDown": {"replace": {"Jet_pt": "0.95 * Jet_pt"}},
            "rate": {"scale_factors": 1.1, "samples": ["background"]},
        },
        "templates": {
            "bins": EDGES,
            "regions": {"one": "count(jets) == 1", "more": "count(jets) > 1"},
        },
        **QUICK,
        **more,
    }


def test_a_variation_redoes_the_selection_and_keeps_the_fold():
    run = hepnn.train(analysis())
    plain = hepnn.train(analysis(variations={}), "plain")
    written = ntuple(run.path / "ntuples/signal/signal.root")
    assert np.array_equal(
        written.score, ntuple(plain.path / "ntuples/signal/signal.root").score, equal_nan=True
    )
    shifted = run.predictor.predict(events("signal", 1.05))
    np.testing.assert_allclose(written.score__JESUp.to_numpy(), shifted["score"], atol=1e-6)
    assert (
        ak.sum(written.selected__JESDown)
        < ak.sum(written.selected)
        < ak.sum(written.selected__JESUp)
    )
    assert (
        written.weight__JESUp.tolist() == written.weight__rate.tolist() == written.weight.tolist()
    )
    other = ntuple(run.path / "ntuples/background/background.root")
    np.testing.assert_allclose(other.weight__rate.to_numpy(), 1.1 * other.weight.to_numpy())


def test_without_ids_the_nominal_branches_give_the_fold():
    workflow = analysis(variations={"same": {"replace": {"Jet_pt": "Jet_pt * 1.000001"}}})
    for name in SAMPLES:
        write(f"{name}.root", {key: x for key, x in events(name).items() if key != "event"})
    written = ntuple(hepnn.train(workflow).path / "ntuples/signal/signal.root")
    np.testing.assert_allclose(written.score__same.to_numpy(), written.score.to_numpy(), atol=1e-4)
    workflow["variations"] = {"other": {"files": {"signal": "background.root"}}}
    with pytest.raises(hepnn.HepnnError, match="only by an id"):
        hepnn.train(workflow, "other")


def direct(run, name, scale, region):
    table = events(name, scale)
    weight = table["w"] * 1000 * SAMPLES[name][2] * 20 / table["w"].sum()
    count = ak.sum(table["Jet_pt"] > 50, axis=1).to_numpy()
    inside = count == 1 if region == "one" else count > 1
    scores = run.predictor.predict(table)["score"][inside]
    return [np.histogram(scores, EDGES, weights=weight[inside] ** k)[0] for k in (1, 2)]


def test_templates_match_a_direct_count_and_the_fit_finds_the_signal():
    pyhf = pytest.importorskip("pyhf")
    run = hepnn.train(analysis())
    status, text, _ = cli("templates", run.path)
    assert (status, "Yields in more" in text) == (0, True)
    file = uproot.open(run.path / "templates/templates.root")
    for name in SAMPLES:
        for suffix, scale in (("", 1), ("__JESUp", 1.05), ("__JESDown", 0.95)):
            for region in ("one", "more"):
                stored = file[f"{region}/{name}{suffix}"]
                np.testing.assert_allclose(
                    [stored.values(), stored.variances()], direct(run, name, scale, region)
                )
    workspace = pyhf.Workspace(json.loads((run.path / "templates/workspace.json").read_text()))
    model = workspace.model()
    assert {"mu", "JES", "rate"} <= set(model.config.parameters)
    for strength, scale in ((3, 1), (3, 1.05)):
        counts = [
            direct(run, "background", scale, r)[0] + strength * direct(run, "signal", scale, r)[0]
            for r in model.config.channels
        ]
        auxiliary = dict(zip(model.config.auxdata_order, range(99), strict=False))
        data = np.r_[np.concatenate(counts), model.config.auxdata]
        data[6 + auxiliary["JES"]] = float(scale > 1)
        fitted = pyhf.infer.mle.fit(data, model, tolerance=1e-10)
        assert fitted[model.config.poi_index] == pytest.approx(strength, abs=0.05)
        assert fitted[model.config.par_slice("JES")][0] == pytest.approx(float(scale > 1), abs=0.05)


def test_root_reads_the_templates():
    run = hepnn.train(analysis())
    templates(run.path, "out")
    words = root_macro(
        'auto h = TFile::Open("out/templates.root")->Get<TH1>("one/signal"); printf("%.9g %.9g", h->GetBinContent(2), h->GetBinError(2));'
    )
    values, variances = direct(run, "signal", 1, "one")
    assert list(map(float, words)) == pytest.approx([values[1], variances[1] ** 0.5])


def test_another_tree_has_ntuples_of_its_own_and_the_nominal_normalisation():
    workflow = analysis(variations={"JESUp": {"tree": "Up"}})
    for name in SAMPLES:
        shifted = events(name, 1.05)
        skim = np.flatnonzero(ak.any(shifted["Jet_pt"] > 50, axis=1))[::-1]
        write(f"{name}.root", events(name), Up={key: x[skim] for key, x in shifted.items()})
        workflow["samples"][name]["tree"] = "Events"
    run = hepnn.train(workflow)
    assert ntuple(run.path / "ntuples/signal/signal__JESUp.root").fields == [
        "score__JESUp",
        "selected__JESUp",
        "fold",
        "weight__JESUp",
    ]
    filled = templates(run.path).channels["more"].processes["signal"]["JESUp"]
    np.testing.assert_allclose(filled.values(), direct(run, "signal", 1.05, "more")[0])


def test_a_hold_out_fills_only_with_unseen_events_and_keeps_the_yield():
    run = hepnn.train(analysis(split={"test": 0.3}))
    processes = [
        channel.processes["signal"][""] for channel in templates(run.path).channels.values()
    ]
    assert sum(h.sum().value for h in processes) == pytest.approx(
        run.metrics["samples"]["signal"]["yield"]
    )
    assert (
        sum(h.sum().variance for h in processes)
        > 2.5 * run.metrics["samples"]["signal"]["yield_error"] ** 2
    )


def test_data_is_blind_until_asked_and_empty_bins_are_flagged():
    workflow = analysis(templates={"variable": "rho", "bins": [0, 1, 2]})
    workflow["samples"]["data"] = {"files": write("data.root", jets(500, seed=7)), "use": "data"}
    run = hepnn.train(workflow)
    assert "score__JESUp" not in ntuple(run.path / "ntuples/data/data.root").fields
    blind = templates(run.path)
    assert "all/data_obs" not in uproot.open(run.path / "templates/templates.root")
    assert "all/signal isn't positive in bin 2" in " ".join(blind.warnings)
    templates(run.path, overrides=["report.blind=false"], overwrite=True)
    observed = json.loads((run.path / "templates/workspace.json").read_text())["observations"]
    assert observed[0]["data"] == [run.metrics["samples"]["data"]["events"], 0]


def test_a_scored_sample_is_background_only_if_its_label_says_so():
    workflow = analysis()
    for name, keys in {"other_signal": {}, "minor": {"label": "background"}}.items():
        workflow["samples"][name] = {
            "files": write(f"{name}.root", events("signal")),
            "use": "predict",
            **keys,
        }
    filled = templates(hepnn.train(workflow).path)
    assert list(filled.channels["one"].processes) == ["signal", "background", "minor"]
    assert "other_signal is left out" in filled.warnings[0]


def test_refusals():
    with pytest.raises(hepnn.HepnnError, match=r"variations\.a.*Did you mean 'Jet_pt'"):
        hepnn.train(analysis(variations={"a": {"replace": {"Jet_pT": "Jet_pt_up"}}}))
    run = hepnn.train(analysis())
    with pytest.raises(hepnn.HepnnError, match="overlaps 'a'"):
        templates(run.path, overrides=["templates.regions={a: rho > 0.2, b: rho < 0.5}"])
    write("signal.root", events("signal", 1.01))
    with pytest.raises(hepnn.HepnnError, match="has changed"):
        templates(run.path)
    assert not (run.path / "templates").exists()


def test_names_pair_up():
    assert nuisances(["JESUp", "JESDown", "b_up", "b_down", "setup"]) == {
        "JES": {"up": "JESUp", "down": "JESDown"},
        "b": {"up": "b_up", "down": "b_down"},
        "setup": {"up": "setup"},
    }


def test_the_example():
    hepnn.train(REPOSITORY / "workflows/fit.yaml", overrides=["train.steps=50"])
    assert cli("templates", "runs/fit")[0] == 0
    assert Path("runs/fit/templates/workspace.json").exists()
