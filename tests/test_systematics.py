"""Variations, templates and the fit."""

import json
from collections import Counter
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from events import QUICK, REPOSITORY, blob, cli, jets, ntuple, root_macro, two_blobs, write

import hepnn
from hepnn.datasets.preflight import preflight
from hepnn.datasets.reading import read_dataset
from hepnn.fits.templates import templates
from hepnn.inference.friends import DIGESTS
from hepnn.inference.predictor import Predictor
from hepnn.readers.root import RootReader
from hepnn.report.checks.variations import variation_checks
from hepnn.tasks.catalogue import task_of
from hepnn.workflow.loading import load_workflow
from hepnn.workflow.nuisances import nuisances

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
    assert blind.warnings == []  # neither signal nor data is in the empty bin
    templates(run.path, overrides=["report.blind=false"], overwrite=True)
    observed = json.loads((run.path / "templates/workspace.json").read_text())["observations"]
    assert observed[0]["data"] == [run.metrics["samples"]["data"]["events"], 0]


def test_a_scored_sample_is_background_only_if_its_label_says_so():
    workflow = analysis()
    for name, keys in {"other_signal": {}, "minor": {"label": "background"}}.items():
        workflow["samples"][name] = {
            "files": write(f"{name}.root", events("signal")),
            "use": "predict",
            "cross_section": 1,
            "sum_of_weights": "events",
            "weight": "w",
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


@pytest.mark.parametrize(
    ("parameter", "up", "down"),
    [
        ("JES", "JESUp", "JESDown"),
        ("JER", "JER__1up", "JER__1down"),
        ("NP_1", "NP_1_up", "NP_1_down"),
        ("jer", "jerup", "jerdown"),
        ("b", "b_UP", "b_DN"),
        ("x", "up_x", "down_x"),
        ("x_2018", "x_up_2018", "x_down_2018"),
        ("tes", "tesPlus", "tesMinus"),
        ("Wplus", "Wplus_up", "Wplus_down"),
        ("JES", "JES_up", "jesDown"),
        ("pileup", "pileupUp", "pileupDown"),
        ("muR_muF", "muRUp_muFUp", "muRDown_muFDown"),
        ("mass", "mass_hi", "mass_lo"),
    ],
)
def test_names_pair_up(parameter, up, down):
    found = nuisances([up, "setup", "pileup", down, "NLO", "loneDown"])
    assert found.pop(parameter) == {"up": up, "down": down}
    alone = [{"up": "setup"}, {"up": "pileup"}, {"up": "NLO"}, {"down": "loneDown"}]
    assert list(found.values()) == alone


@pytest.mark.parametrize("names", ["aUp a_up aDown", "RupFup RdownFup RupFdown"])
def test_an_ambiguous_pair_has_to_be_named(names):
    names = names.split()
    with pytest.raises(hepnn.HepnnError, match=r"templates\.nuisances.*could pair with"):
        nuisances(names)
    found = nuisances(names, {"mine": names[::2]})
    assert (found["mine"], len(found)) == ({"up": names[0], "down": names[2]}, 2)


def rewritable():
    """Inputs of every kind that templates read, and a function that writes one again."""

    def table(seed, **more):
        return blob(300, seed == 1, seed, w=np.ones(300), x_up=np.linspace(0, 1, 300)) | more

    def rewrite(name, total=300.0, **more):
        seed = {"signal": 1, "background": 2, "other1": 2, "other2": 4, "data": 3}[name]
        write(f"{name}.root", table(seed, **more), Runs={"genEventSumw": np.array([total])})

    for name in ("signal", "background", "other1", "other2", "data"):
        rewrite(name)
    simulated = {"weight": "w", "cross_section": 1}
    workflow = {
        "luminosity": 1,
        "samples": {name: {"files": f"{name}.root", **simulated} for name in SAMPLES}
        | {"data": {"files": "data.root", "use": "data"}},
        "inputs": ["x", "y"],
        "variations": {
            "shift": {"replace": {"x": "x_up"}},
            "other": {"files": {"background": "other?.root"}},
        },
        "report": {"blind": False},
        **QUICK,
    }
    return hepnn.train(workflow), rewrite


@pytest.mark.parametrize("digests", [True, False])
def test_an_input_that_no_longer_gives_its_ntuple_is_refused(digests, monkeypatch):
    run, rewrite = rewritable()
    for path in () if digests else run.path.glob("ntuples/*/*.root"):
        with uproot.update(path) as file:
            del file[DIGESTS]
    other = np.linspace(-1, 1, 300)
    for name, change, what in [
        ("signal", {"x": other}, "scores"),
        ("signal", {"x_up": other}, "scores for shift"),
        ("other1", {"y": other}, "scores for other"),
        ("data", {"y": other}, "scores"),
        ("background", {"w": 1 + other / 2}, "weights"),
        ("background", {"total": 400.0}, "weights, or their normalisation"),
        ("background", {"event": np.arange(300)}, "folds"),
    ]:
        rewrite(name, **change)
        with pytest.raises(hepnn.HepnnError, match=rf"(?s)ntuple's {what}.*{name}\.root"):
            templates(run.path)
        rewrite(name)
    if digests:
        monkeypatch.delattr(Predictor, "outputs")
    assert templates(run.path).channels["all"].data.sum().value == 300
    Path("other2.root").unlink()
    with pytest.raises(hepnn.HepnnError, match=r"variations\.other.*aren't those of the run"):
        templates(run.path, overwrite=True)


def test_a_file_is_read_once_for_all_its_variations(monkeypatch):
    variations = {f"v{k}": {"replace": {"x": f"x + {k}"}} for k in range(8)}
    run = hepnn.train(two_blobs(variations=variations))
    monkeypatch.setattr("hepnn.datasets.preflight.FIRST_EVENTS", 10)
    opened, reads, opening, reading = Counter(), Counter(), RootReader.__init__, RootReader._read

    def counted_opening(self, source, *more):
        opened[source.path] += 1
        opening(self, source, *more)

    def counted_reading(self, start, stop, objects, name):
        reads[self.source.path, name] += stop > 10 and "ntuples" not in self.source.path
        return reading(self, start, stop, objects, name)

    monkeypatch.setattr(RootReader, "__init__", counted_opening)
    monkeypatch.setattr(RootReader, "_read", counted_reading)
    templates(run.path)
    assert max(reads.values()) == 1
    assert max(opened.values()) == 3  # to try the nominal, to try the variations, and to fill


@pytest.mark.parametrize("chunk", [100_000, 250])
def test_errors_count_events(chunk, monkeypatch):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", chunk)
    workflow = two_blobs(templates={"variable": "y", "bins": [-9, 0, 9]})
    table = blob(600, seed=2) | {"event": np.arange(600) // 3}
    write("b.root", table)
    filled = templates(hepnn.train(workflow).path).channels["all"].processes["background"][""]
    above = (table["y"] >= 0).reshape(200, 3).sum(1)
    assert filled.variances().tolist() == [np.sum((3 - above) ** 2), np.sum(above**2)]


def scaled(filled):
    workspace = json.loads((filled.path / "workspace.json").read_text())
    samples = workspace["channels"][0]["samples"]
    return [s["name"] for s in samples if any(m["name"] == "mu" for m in s["modifiers"])]


def test_the_signal_is_never_guessed():
    samples = {name: write(f"{name}.root", blob(300, k, k)) for k, name in enumerate("abc")}
    samples["more"] = {"files": write("more.root", blob(seed=5)), "use": "predict", "label": "a"}
    run = hepnn.train({"samples": samples, "inputs": ["x", "y"], **QUICK})
    stored = (path := run.path / "model/model.json").read_text()
    path.write_text(json.dumps(json.loads(stored) | {"format": 1}))
    assert scaled(templates(run.path, "old")) == ["a"]
    path.write_text(stored)
    with pytest.raises(hepnn.HepnnError, match=r"signal=CLASS.*templates\.signal"):
        templates(run.path)
    assert scaled(templates(run.path, "two", overrides=["signal=[b, c]"])) == ["b", "c"]
    for key in ("signal", "templates.signal"):
        filled = templates(run.path, key, overrides=[f"{key}=c"])
        processes = filled.channels["all"].processes
        assert (scaled(filled), list(processes)) == (["c"], ["a", "b", "c", "more"])
        scores = ntuple(run.path / "ntuples/c/c.root").score_c.to_numpy()
        assert processes["c"][""].values().tolist() == np.histogram(scores, 10, (0, 1))[0].tolist()


def test_only_the_signal_class_of_a_mixed_sample_is_scaled():
    samples = {"mixed": write("mixed.root", blob())}
    classes = {"background": "y < 0", "higgs": "y >= 0"}
    run = hepnn.train({"samples": samples, "classes": classes, "inputs": ["x"], **QUICK})
    assert scaled(templates(run.path, overrides=["templates.signal=mixed"])) == ["mixed_higgs"]


SOUND = {
    "sfUp": {"scale_factors": "41.5 * (1 + 0.05 * abs(x))"},
    "sfDown": {"scale_factors": "41.5 * (1 - 0.05 * abs(x))"},
    "yUp": {"replace": {"y": "y + 0.1"}},
    "yDown": {"replace": {"y": "y - 0.1"}},
    "xUp": {"replace": {"x": "x + 0.1"}},
    "rate": {"scale_factors": "41.5 * 1.5", "samples": ["background"]},
}
SUSPECT = {
    "lostUp": {"scale_factors": 1.05},
    "lostDown": {"scale_factors": 0.95},
    "sameUp": {"replace": {"y": "y + 0.3"}},
    "sameDown": {"replace": {"y": "y + 0.2"}},
    "idle": {"replace": {"x": "1 * x"}},
    "few": {"files": {"background": "other.root"}},
}


def test_suspect_variations_are_flagged_and_sound_ones_are_not():
    samples = {
        name: {"files": write(f"{name}.root", blob(3000, 0.5 * k, k)), "scale_factors": 41.5}
        for k, name in enumerate(["background", "signal"])
    }
    write("other.root", blob(3000, seed=7))
    keys = {"select": "y > 0", "inputs": ["x", "y"], "variations": SOUND | SUSPECT, **QUICK}
    workflow = load_workflow({"samples": samples, **keys})
    with read_dataset(preflight(task_of(workflow))) as dataset:
        of_yields = variation_checks(dataset)
    binning = ["templates={variable: x, bins: [-9, -0.5, 0, 0.5, 9]}"]
    for checks in (of_yields, templates(hepnn.train(workflow).path, overrides=binning).checks):
        failed = [check.text for check in checks if check.result == "failed"]
        assert [" ".join(text.split()[2:6]) for text in failed] == [
            "lostUp changes the yield",
            "lostDown changes the yield",
            "lostUp and lostDown are",
            "sameUp and sameDown are",
            "few is dominated by",
            "idle changes nothing in",
        ]
        assert "-97.5%" in failed[0]
        assert "replaces all of samples.background.scale_factors (41.5)" in failed[0]


def test_the_example():
    hepnn.train(REPOSITORY / "workflows/fit.yaml", overrides=["train.steps=50"])
    assert cli("templates", "runs/fit")[0] == 0
    assert Path("runs/fit/templates/workspace.json").exists()
