"""The signal, blinding, and what a report says of itself."""

import json
import time
from pathlib import Path

import numpy as np
import pytest
from events import QUICK, blob, cli, ntuple, two_blobs, write

import hepnn
from hepnn import plots
from hepnn.evaluation import ams, asimov
from hepnn.report import tables
from hepnn.tasks.catalogue import task_of
from hepnn.workflow.loading import load_workflow

quiet = pytest.mark.usefixtures("no_report")


def failed(run):
    return {
        each["name"]: each["text"] for each in run.metrics["checks"] if each["result"] == "failed"
    }


@pytest.mark.parametrize(
    ("names", "given", "signals", "labels"),
    [
        ("background higgs", [], "higgs", "higgs background"),
        ("Bkg ttH", [], "ttH", "ttH Bkg"),
        ("zz sig_125", [], "sig_125", "sig_125 zz"),
        ("not_signal signal", [], "signal", "signal not_signal"),
        ("zz higgs", [], "", "zz higgs"),
        ("zz higgs", ["higgs"], "higgs", "higgs zz"),
        ("background ggH VBF", [], "", "ggH background VBF"),
        ("zz ggH VBF", ["VBF", "ggH"], "VBF ggH", "VBF ggH zz"),
        ("design single_top", [], "", "design single_top"),
    ],
)
def test_the_signal_is_named_or_unknown(names, given, signals, labels):
    task = task_of(
        load_workflow({"samples": dict.fromkeys(names.split(), "a.root"), "signal": given})
    )
    assert (task.signals, task.labels) == (signals.split(), labels.split())


@pytest.mark.parametrize("given", ["higs", "background", ["higgs", "zz", "background"]])
def test_a_wrong_signal_is_refused(given):
    with pytest.raises(hepnn.HepnnError, match="signal"):
        hepnn.check(
            {"samples": dict.fromkeys(["zz", "higgs", "background"], "a.root"), "signal": given}
        )


@pytest.mark.parametrize(
    ("shifts", "signal", "drawn"),
    [
        ({"background": 0, "higgs": 4}, [], True),
        ({"zz": 0, "higgs": 4}, [], False),
        ({"zz": 0, "higgs": 4}, ["higgs"], True),
        ({"zz": 0, "ggH": -4, "VBF": 4}, ["ggH", "VBF"], False),
    ],
)
def test_data_in_a_peak_is_never_drawn(monkeypatch, shifts, signal, drawn):
    seen = []

    def spy(backgrounds, signals, data, blind_from, *more, plot=plots.score_yields):
        seen.append(blind_from)
        return plot(backgrounds, signals, data, blind_from, *more)

    monkeypatch.setattr(plots, "score_yields", spy)
    monkeypatch.setattr("hepnn.report.page.save_picture", lambda *_: None)
    samples = {name: blob(600, shift, k) for k, (name, shift) in enumerate(shifts.items())}
    samples["data"] = {"arrays": blob(300, 4, 9), "use": "data"}
    run = hepnn.train(
        {"samples": samples, "inputs": ["x"], "signal": signal, "train": {"steps": 60}}
    )
    peak = ntuple(run.path / "ntuples/data/data.root")
    edge = np.floor(max(seen[0], 0) * 25) / 25  # data is drawn in the bins below this
    assert np.mean(peak[peak.fields[0]].to_numpy() < edge) < 0.13
    assert (edge > 0) == drawn
    assert ("Blinding" in failed(run)) == (not signal and not drawn)


def test_the_report_lists_its_checks_and_the_terminal_the_failed_ones():
    write("s.root", blob(shift=1, seed=1, one=np.ones(600)))
    write("b.root", blob(seed=2, one=np.ones(600)))
    Path("w.yaml").write_text(
        "samples: {signal: s.root, background: b.root}\ninputs: [x, one]\nspectators: [y]"
    )
    status, text, _ = cli("train", "w.yaml", "--set", "train.steps=30")
    assert (status, "Failed check: The input one is constant." in text) == (0, True)
    assert "Significance" not in text
    checks = json.loads(Path("runs/w/metrics.json").read_text())["checks"]
    page = Path("runs/w/report.html").read_text(encoding="utf-8")
    assert {check["result"] for check in checks} == {"failed", "passed", "skipped"}
    for check in checks:
        assert f'<td>{check["name"]}</td><td class="{check["result"]}">' in page
    assert "suspicious" not in page
    assert Path("runs/w/plots/efficiency0_y.png").exists()


def normalised(**more):
    workflow = two_blobs(luminosity=1, **more)
    for name, cross_section in (("signal", 0.03), ("background", 1)):
        files = workflow["samples"][name]
        workflow["samples"][name] = {
            "files": files,
            "cross_section": cross_section,
            "sum_of_weights": "events",
        }
    return workflow


@quiet
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"split": {"test": 0.4}},
        {"report": {"yields": [20, 500], "background_uncertainty": 0.1}},
        {"inputs": ["x > 0.5"]},
        {"memory": 1e-5},
    ],
    ids=["folds", "hold-out", "yields", "ties", "streamed"],
)
def test_the_printed_numbers_can_be_had_from_the_ntuples(more):
    workflow = normalised(**more)
    minor = {"arrays": blob(200, 0.5, 4), "use": "predict", "label": "background"}
    minor |= {"cross_section": 0.01, "sum_of_weights": 200}
    workflow["samples"]["minor"] = minor
    run = hepnn.train(workflow)
    best, (points, listed) = run.metrics["test"]["best_cut"], tables.result_tables(run.metrics)

    def total(sample, cut):
        events = ntuple(next((run.path / "ntuples" / sample).iterdir()))
        return float(np.sum(events.weight[(events.score >= float(cut)) & (events.fold >= 0)]))

    s, b = (
        sum(factor * total(name, listed.rows[0][0]) for name, factor in best[key].items())
        for key in ("signal_samples", "background_samples")
    )
    assert list(best["background_samples"]) == ["background", "minor"]
    assert (best["signal"], best["background"]) == pytest.approx((s, b))
    assert best["significance"] == pytest.approx(asimov(s, b, best["background_uncertainty"]))
    for (shown, cut, *_), point in zip(
        points.rows, run.metrics["test"]["working_points"], strict=True
    ):
        assert shown == f"{total('signal', cut) / total('signal', 0):.1%}"
        assert point["at_cut"]["background_efficiency"] == pytest.approx(
            total("background", cut) / total("background", 0)
        )


@quiet
def test_the_ams_takes_the_backgrounds_uncertainty():
    assert ams(1, 1e4, uncertainty=0.01) == pytest.approx(1 / np.sqrt(1e4 + 10 + 1e4), rel=1e-3)
    run = hepnn.train(normalised(report={"significance": "ams", "background_uncertainty": 0.2}))
    best = run.metrics["test"]["best_cut"]
    assert best["significance"] == pytest.approx(ams(best["signal"], best["background"], 10, 0.2))
    assert best["significance"] < 0.9 * ams(best["signal"], best["background"])


@quiet
@pytest.mark.parametrize(
    ("keys", "shown"),
    [
        ({}, False),
        ({"weight": "sign"}, False),
        ({"weight": "genWeight"}, False),
        ({"weight": "w"}, True),
    ],
)
def test_there_is_no_significance_without_yields(keys, shown):
    more = {"sign": np.resize([1.0, 1, 1, -1], 600), "w": np.full(600, 0.01)}
    more |= {"genWeight": 300 * more["sign"]} if keys.get("weight") == "genWeight" else {}
    samples = {
        n: {"arrays": blob(600, 1 - k, k, **more), **keys} for k, n in enumerate(["signal", "b"])
    }
    metrics = hepnn.train({"samples": samples, "inputs": ["x"], **QUICK}).metrics
    assert (metrics["test"]["best_cut"]["significance"] is not None) == shown
    assert any("Significance" in name for name, _ in tables.headline(metrics)) == shown


@quiet
@pytest.mark.parametrize(
    ("changes", "words", "shown"),
    [
        ({}, None, True),
        ({"background": {"weight": 1}}, None, True),
        ({"signal": {"weight": 1}, "background": {"weight": 1}}, None, False),
        ({"signal": {"weight": None}}, "'signal' has none", False),
        ({"top": {"use": "predict", "label": "background", "weight": None}}, "'top' has", False),
        ({"heavy": {"use": "predict", "label": "signal", "weight": None}}, None, True),
        ({"top_bkg": {"use": "predict"}}, "leaves out top_bkg", True),
        ({"top_bkg": {"use": "predict", "label": "other"}}, None, True),
        (
            {
                "top": {"label": "background"},
                "s": {"use": "test", "label": "signal"},
                "b": {"use": "test", "label": "background"},
            },
            "'background' have a yield of 60, and its training samples one of 120",
            False,
        ),
    ],
)
def test_the_yields_of_a_significance_are_complete(changes, words, shown):
    samples = {
        name: {"arrays": blob(600, k == 0, k), "weight": 0.1} | changes.get(name, {})
        for k, name in enumerate({"signal": 0, "background": 0} | changes)
    }
    run = hepnn.train({"samples": samples, "inputs": ["x"], **QUICK})
    assert (run.metrics["test"]["best_cut"]["significance"] is not None) == shown
    assert words in failed(run)["Yields"] if words else "Yields" not in failed(run)


def test_blinding_covers_an_unlabelled_signal_and_the_range_check(monkeypatch):
    limits, draw = [], plots.score_yields
    monkeypatch.setattr(plots, "score_yields", lambda *a: limits.append(a[3]) or draw(*a))
    workflow = two_blobs(inputs=["x"])
    data = blob(1000, seed=5)
    data["x"][:200] += 9
    workflow["samples"]["data"] = {"arrays": data, "use": "data"}
    workflow["samples"]["signal_low"] = {"arrays": blob(600, -0.5, 6), "use": "predict"}
    run = hepnn.train(workflow)
    low = ntuple(run.path / "ntuples/signal_low/signal_low.root").score
    assert np.mean(low >= limits[0]) >= 0.9
    assert "Sample data" not in str(failed(run))


@quiet
def test_a_slow_start_does_not_cost_the_time(monkeypatch):
    monkeypatch.setattr("hepnn.training.fitting.affordable_steps", lambda *_: (1, 60.0))
    run = hepnn.train(two_blobs(train={"max_time": 600, "steps": 150}))
    assert [fold["history"]["steps"] for fold in run.metrics["folds"]] == [150] * 3
    assert "Training time" not in failed(run)


@quiet
def test_an_unfinished_training_leads_the_report(monkeypatch):
    def slowly(trainer, start, stop, advance=hepnn.training.trainer.Trainer.advance):
        time.sleep(0.02 * (stop - start))
        return advance(trainer, start, stop)

    monkeypatch.setattr("hepnn.training.trainer.Trainer.advance", slowly)
    run = hepnn.train(two_blobs(train={"max_time": 0.5}, inputs=["x", "1"]))
    assert "The training is unfinished" in run.metrics["warnings"][0]


def b_decays(seed, mass):
    random, events = np.random.default_rng(seed), len(mass)
    p1, p2 = random.uniform(20, 60, (2, events))
    angle = np.arccos(1 - mass**2 / (2 * p1 * p2))
    return {
        "p1": p1,
        "p2": p2,
        "angle": angle,
        "m": mass,
        "ip": random.normal(seed == 1, 1, events),
    }


@quiet
@pytest.mark.parametrize("inputs", [["p1", "p2", "angle", "ip"], ["p1", "p2", "ip"]])
def test_sculpting_by_a_sideband_is_flagged(inputs):
    random = np.random.default_rng(0)
    samples = {
        "signal": b_decays(1, random.normal(5.28, 0.03, 3000)),
        "background": b_decays(2, random.uniform(5.45, 6, 3000)),
    }
    run = hepnn.train({"samples": samples, "inputs": inputs, "spectators": ["m"]})
    measured = run.metrics["sculpting"]["m"]
    assert measured["signal_uncovered"] > 0.99
    if "angle" in inputs:
        assert "isn't that under the signal" in failed(run)["Sculpting of m"]
        assert measured["cuts"][0]["efficiency"][0] > 2 * measured["cuts"][0]["efficiency"][-1]
    else:
        assert "Sculpting of m" not in failed(run)


@quiet
def test_folds_that_disagree_are_flagged():
    workflow = {
        "samples": {"signal": blob(3000, 1, 1), "b": blob(3000, 0, 2)},
        "inputs": ["x"],
        **QUICK,
    }
    first = hepnn.train(workflow, "first")
    assert "Agreement of the folds" not in failed(first)
    signal = workflow["samples"]["signal"]
    signal["x"] = signal["x"] - 0.6 * (first.predictor.predict(signal)["fold"] == 0)
    assert "The folds disagree" in failed(hepnn.train(workflow))["Agreement of the folds"]


@quiet
def test_the_cost_of_decorrelation_is_of_all_folds():
    workflow = two_blobs(
        train={"steps": 40, "decorrelate": "y", "batch_size": 128, "weight_decay": 0.1}
    )
    metrics = hepnn.train(workflow).metrics
    free = hepnn.train(workflow, "free", overrides=["train.decorrelate={}"]).metrics["test"]["auc"]
    assert metrics["decorrelation"]["with"]["auc"] == pytest.approx(metrics["test"]["auc"])
    assert metrics["decorrelation"]["cost"] == pytest.approx(free - metrics["test"]["auc"])


@quiet
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("code", "code alone separates"),
        ("w", "w is the event weight"),
        ("abs(w)", "abs(w) is the event weight"),
        ("generator", "generator is constant in each sample, and tells zz"),
        ("year", None),
    ],
)
def test_an_input_that_leaks_is_named(name, words):
    samples = {}
    for code, sample in enumerate(["zz", "signal", "tt"], 1):
        random = np.random.default_rng(code)
        more = {"code": np.full(600, code), "generator": np.full(600, code == 1)}
        more |= {"w": random.normal(1, 0.6, 600), "year": random.integers(2016, 2019, 600)}
        label = sample if code == 2 else "background"
        samples[sample] = {
            "arrays": blob(600, code == 2, code, **more),
            "weight": "w",
            "label": label,
        }
    run = hepnn.train({"samples": samples, "inputs": ["x", name], **QUICK})
    assert words in failed(run)["Leaks"] if words else "Leaks" not in failed(run)


@quiet
@pytest.mark.parametrize("placeholder", [-999, -1e6])
def test_a_placeholder_among_the_targets_is_named(placeholder):
    table = blob(2000)
    table["t"] = np.where(np.arange(2000) < 4, placeholder, table["x"])
    run = hepnn.train({"samples": {"s": table}, "inputs": ["x"], "targets": ["t"], **QUICK})
    assert f"The target t is {placeholder:g} in 0.2% of the events" in failed(run)["Placeholders"]


@pytest.mark.parametrize(
    "keys",
    [
        {"scan": {"train.learning_rate": {"low": 1e-4, "high": 0.1, "log": True}}},
        {"scan": {"train.learning_rate": {"min": 1e-4, "max": 0.1, "n": 5}}},
        {"scan": {"train.learning_rate": [0.1, True]}},
        {"scan": {"model.hidden": [[True]]}},
        {"scan": {"trials": 1}, "luminosity": True},
        {"scan": {"trials": 1}, "missing": True},
    ],
)
def test_true_is_not_a_number(keys):
    with pytest.raises(hepnn.HepnnError, match=r"not a number|aren't numbers"):
        hepnn.scan(two_blobs(**keys))


@pytest.mark.parametrize(
    ("scan", "choices"),
    [
        ({"define.least": [-9, 1]}, 2),
        ({"missing": [[], [0]]}, 2),
        ({"particles.p.where": ["pt > 0", "pt > 1"]}, 2),
        ({"define.feature": ["x", "y"]}, 1),
    ],
)
def test_a_scan_compares_losses_only_on_the_same_events(monkeypatch, scan, choices):
    monkeypatch.setattr("hepnn.scans.scan.write_report", lambda *_: None)
    monkeypatch.setattr("hepnn.core.parallel.cores", lambda: 1)
    samples = {n: blob(600, 1 - k, k, n=np.arange(600) % 3) for k, n in enumerate(["signal", "b"])}
    workflow = {
        "samples": samples,
        "particles": {"p": {"pt": "abs(y)", "phi": "y"}},
        "define": {"least": -9, "feature": "x"},
        "select": ["x > least", "n >= 0", "count(p) == 1"],
        "inputs": ["feature"],
    }
    assert len(hepnn.scan(workflow | QUICK | {"scan": scan}).metrics["choices"]) == choices
