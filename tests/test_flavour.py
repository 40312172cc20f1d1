"""sWeights, reweighting, Punzi's figure of merit and a flat signal efficiency."""

import numpy as np
import pytest
from events import QUICK, blob, write
from scipy.stats import norm

import hepnn
from hepnn.core.errors import HepnnError
from hepnn.evaluation import auc
from hepnn.report.page import write_report

pytestmark = pytest.mark.usefixtures("no_report")


def candidates(events, seed=0, share=0.3):
    """A peak on a flat background, with the sWeights of Pivk and Le Diberder."""
    random = np.random.default_rng(seed)
    truth = random.random(events) < share
    mass = np.where(truth, random.normal(0, 0.15, events), random.uniform(-1, 1, events))
    shapes = np.array([norm.pdf(mass, 0, 0.15), np.full(events, 0.5)])
    shapes /= events * np.array([share, 1 - share]) @ shapes
    signal, background = np.linalg.solve(shapes @ shapes.T, shapes)
    x, y = random.normal(truth, 1, (2, events))
    return {"x": x, "y": y, "truth": truth, "sw": signal, "bw": background}


@pytest.mark.parametrize("ids", [False, True])
def test_sweights_train_as_well_as_the_truth_with_each_event_in_one_fold(ids):
    events = candidates(4000) | ({"event": np.arange(4000)} if ids else {})
    path = write("data.root", events)
    samples = {n: {"files": path, "weight": w} for n, w in (("signal", "sw"), ("background", "bw"))}
    run = hepnn.train(
        {
            "samples": samples,
            "inputs": ["x", "y"],
            "model": {"hidden": [8]},
            "train": {"steps": 200},
        },
        "run",
    )
    signal, background = (run.scores(name) for name in samples)
    assert np.array_equal(signal["fold"], background["fold"])
    best = auc(events["truth"], events["x"] + events["y"]).value
    assert auc(events["truth"], signal["score"]).value > best - 0.01
    test, both = run.metrics["test"], np.tile(np.arange(4000), 2)
    paired = auc(
        np.arange(8000) < 4000,
        signal["score"][both],
        np.r_[events["sw"], events["bw"]],
        events=both,
    )
    assert test["auc"] == pytest.approx(paired.value)
    assert test["auc_error"] == pytest.approx(paired.error, rel=0.1)
    assert not [text for text in run.metrics["warnings"] if "copies" in text]


def test_the_same_events_with_the_same_weight_are_still_refused():
    sample = {"files": write("data.root", candidates(300)), "weight": "sw"}
    with pytest.raises(HepnnError, match="are in both"):
        hepnn.train({"samples": {"signal": sample, "background": sample}, "inputs": ["x"], **QUICK})


def test_sweighted_data_is_set_against_the_signal():
    samples = {"signal": blob(3000, 1, 1), "background": blob(3000, 0, 2)}
    samples["data"] = {"arrays": candidates(3000), "use": "data", "weight": "sw"}
    run = hepnn.train(
        {"samples": samples, "inputs": ["x", "y"], "report": {"blind": False}, **QUICK}, "run"
    )
    assert min(row["p_value"] for row in run.metrics["data_against_simulation"]) > 0.005
    with pytest.raises(HepnnError, match="a fit counts events"):
        run.templates()


@pytest.mark.parametrize("order", [1, -1])
def test_the_factor_is_the_ratio_of_the_densities(order):
    original = blob(8000, 0, 1)
    samples = dict([("original", original), ("target", blob(5000, 0.4, 2))][::order])
    workflow = {"task": "reweight", "samples": samples, "inputs": ["x", "y"], "spectators": "x + y"}
    run = hepnn.train(workflow | {"model": {"hidden": [8]}, "train": {"steps": 200}}, "run")
    factor, ratio = (
        run.scores("original")["reweight"],
        np.exp(0.4 * (original["x"] + original["y"]) - 0.16),
    )
    assert np.abs(factor - ratio).mean() < 0.08
    assert run.metrics["test"]["mean_factor"] == pytest.approx(factor.mean())
    assert run.metrics["test"]["effective_share"] == pytest.approx(np.exp(-0.32), abs=0.06)
    closure = run.metrics["closure"]["x + y"]
    assert closure["before"]["p_value"] < 1e-9 < 0.001 < closure["after"]["p_value"]
    assert run.predictor.predict(original)["reweight"] == pytest.approx(factor, rel=1e-4)


def test_a_few_events_get_a_small_network():
    original = blob(1500, 0, 1)
    samples = {"original": original, "target": blob(1500, 0.3, 2)}
    run = hepnn.train({"task": "reweight", "samples": samples, "inputs": ["x", "y"]}, "run")
    ratio = np.exp(0.3 * (original["x"] + original["y"]) - 0.09)
    assert run.metrics["model"]["depth"] == 1
    assert np.abs(run.scores("original")["reweight"] - ratio).mean() < 0.15


def test_the_report_of_a_reweighting_has_closure_plots(monkeypatch):
    monkeypatch.setattr("hepnn.runs.train.write_report", write_report)
    samples = {"original": blob(500, 0, 1), "target": blob(500, 0.4, 2)}
    run = hepnn.train({"task": "reweight", "samples": samples, "inputs": ["x"], **QUICK}, "run")
    assert len([name for name in run.plots if name.startswith("closure")]) == 2


def test_punzi_needs_no_signal_yield():
    samples = {
        "signal": blob(3000, 2, 1),
        "background": {"arrays": blob(6000, 0, 2), "scale_factors": 0.05},
    }
    report = {"significance": "punzi", "punzi_sigma": 5}
    run = hepnn.train(
        {
            "samples": samples,
            "inputs": ["x"],
            "report": report,
            "model": {"hidden": [8]},
            "train": {"steps": 150},
        },
        "run",
    )
    best, cuts = run.metrics["test"]["best_cut"], np.linspace(0, 5, 500)
    passing = [(run.scores(name)["score"] >= best["cut"]).mean() for name in samples]
    assert best["significance"] == pytest.approx(passing[0] / (2.5 + np.sqrt(300 * passing[1])))
    highest = (norm.sf(cuts, 2) / (2.5 + np.sqrt(300 * norm.sf(cuts)))).max()
    assert best["significance"] == pytest.approx(highest, abs=3 * best["significance_error"])


def test_the_signal_efficiency_can_be_made_flat():
    """y tells the classes apart, and follows the decay time in the signal alone."""
    samples = {}
    for seed, name in enumerate(["signal", "background"]):
        x, y, time = np.random.default_rng(seed).normal(size=(3, 3000))
        samples[name] = {
            "x": x + 1.5 * (seed == 0),
            "y": 0.5 * y + time + 1 if seed == 0 else y,
            "time": time,
        }
    train = {"steps": 200, "decorrelate": {"time": {"signal": 40}}}
    run = hepnn.train(
        {
            "samples": samples,
            "inputs": ["x", "y", "time"],
            "model": {"hidden": [16]},
            "train": train,
            "split": {"test": 0.4},
        },
        "run",
    )
    found = run.metrics["decorrelation"]
    distances = [found[side]["shapes"]["time, signal"]["distance"] for side in ("with", "without")]
    assert distances[0] < 0.12 < 0.25 < distances[1]
    assert found["with"]["auc"] > 0.75
    assert run.metrics["sculpting"]["time"]["class"] == "signal"
