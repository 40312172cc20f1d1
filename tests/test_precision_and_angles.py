"""Inputs that float32 is too coarse for, and targets that are angles."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import hepnn
from hepnn.core.errors import InputWarning
from hepnn.evaluation import auc
from hepnn.features.kinematics import delta_phi
from hepnn.tasks.angles import angle_start

pytestmark = pytest.mark.usefixtures("no_report")
HOLD_OUT = {"split": {"test": 0.5}}
QUICK = {"model": {"hidden": [16]}, "train": {"steps": 150}, **HOLD_OUT}
MASS = 5279.123456


def candidates(count, width, seed):
    random = np.random.default_rng(seed)
    small = random.exponential(width, count)
    return {
        "small": small,
        "cos": 1 - 1e-7 * small,
        "mass": MASS + 1e-4 * small,
        "time": 1_700_000_000_000 + (1000 * small).astype(np.int64),
        "x": random.normal(size=count),
        "event": np.arange(count) + seed * count,
    }


def pointing(count=3000):
    return {"signal": candidates(count, 0.3, 0), "background": candidates(count, 1.5, 1)}


def best_auc(samples):
    small = np.concatenate([samples[name]["small"] for name in ("signal", "background")])
    return auc(np.arange(len(small)) < len(samples["signal"]["small"]), -small).value


def origins(run):
    return dict(run.predictor.description.layout.origins)


def onnx_outputs(folder, tensors):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(f"{folder}/fold0.onnx", providers=["CPUExecutionProvider"])
    return session.run(None, tensors)[0]


@pytest.mark.parametrize("name", ["cos", "mass", "time"])
def test_an_input_keeps_the_digits_that_float32_lacks(name):
    samples = pointing()
    run = hepnn.train({"samples": samples, "inputs": [name, "x"], **HOLD_OUT})
    assert list(origins(run)) == [name]
    assert run.metrics["test"]["auc"] == pytest.approx(5 / 6, abs=0.015)
    scores = [run.predictor.predict(sample)["score"] for sample in samples.values()]
    assert scores[0] == pytest.approx(run.scores("signal")["score"], abs=1e-5)
    found = auc(np.arange(6000) < 3000, np.concatenate(scores)).value
    assert found == pytest.approx(best_auc(samples), abs=0.005)


def test_only_training_samples_and_lost_digits_give_an_origin():
    samples = pointing(600)
    for seed, sample in enumerate(samples.values()):
        random = np.random.default_rng(seed)
        sample["peak"] = random.normal(5279, 10, 600)
        sample["stored"] = sample["mass"].astype(np.float32).astype(np.float64)
        sample["filled"] = np.where(sample["x"] > -1, -999.9, sample["small"])
        sample["noise"] = (0.1057 + sample["x"]) - sample["x"]
    other = samples["signal"] | {"peak": samples["signal"]["mass"]}
    samples["other"] = {"arrays": other, "use": "predict"}
    inputs = ["x", "peak", "stored", "filled", "noise"]
    assert origins(hepnn.train({"samples": samples, "inputs": inputs, **QUICK})) == {}


def test_a_rare_class_gets_its_origin_in_any_chunks(monkeypatch):
    events = candidates(6000, 1, 0)
    events["rare"] = events["event"] % 50 == 0
    events["cos"] = np.where(events["rare"], events["cos"], np.tanh(events["x"]))
    classes = {"signal": "rare", "background": "not rare"}
    workflow = {"samples": {"all": events}, "classes": classes, "inputs": ["cos"], **QUICK}
    whole = origins(hepnn.train(workflow, "whole"))
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 1000)
    assert origins(hepnn.train(workflow, "chunks")) == pytest.approx(whole, abs=2e-7)
    assert whole == pytest.approx({"cos": 1}, abs=2e-7)


def test_later_stages_and_runs_see_physical_values(monkeypatch):
    samples, drawn = pointing(1500), {}
    variations = {"same": {"replace": {"mass": "1 * mass"}}}
    workflow = {"samples": samples, "inputs": ["mass", "x"], **QUICK}
    run = hepnn.train(workflow | {"variations": variations}, "first")
    scores = run.scores("signal")
    assert np.allclose(scores["score__same"], scores["score"], atol=1e-5)
    assert run.predictor.description.ranges["mass"].low == pytest.approx(MASS, abs=1e-6)
    with pytest.warns(InputWarning, match=r"mass is outside its range in training, 5279\.123"):
        run.predictor.predict(samples["signal"] | {"mass": samples["signal"]["mass"] - 1e-4})
    original = hepnn.plots.input_shapes
    monkeypatch.setattr(
        "hepnn.plots.input_shapes", lambda *given: drawn.setdefault("inputs", original(*given))
    )
    run.report()
    low, high = drawn["inputs"].axes[0].get_xlim()
    assert MASS - 1e-4 < low < MASS < high < MASS + 2e-3
    run.templates()
    for key, value in (("start_from", "first"), ("teacher", {"run": "first"})):
        later = hepnn.train(workflow | {"train": {"steps": 100, key: value}}, key)
        assert origins(later) == origins(run)
        assert later.metrics["test"]["auc"] == pytest.approx(run.metrics["test"]["auc"], abs=0.01)


def test_an_export_takes_physical_values_of_numbers_and_attributes():
    pytest.importorskip("onnxscript")
    samples = pointing(1500)
    for sample in samples.values():
        track = {"pt": 20 + sample["x"], "eta": sample["x"], "phi": np.tanh(sample["x"])}
        for name, values in (track | {"cos": sample["cos"]}).items():
            sample[f"Track_{name}"] = ak.unflatten(values, 1)
    particles = {"tracks": {"from": "Track", "mass": 0, "attributes": ["cos"]}}
    workflow = {"samples": samples, "particles": particles, "inputs": ["time", "tracks"], **QUICK}
    run = hepnn.train(workflow | {"model": {"type": "dnn", "hidden": [16]}})
    assert list(origins(run)) == ["time", "tracks.cos"]
    run.export("out")
    manual = json.loads(Path("out/inputs.json").read_text(encoding="utf-8"))
    assert [each["dtype"] for each in manual["inputs"].values()] == ["float64", "float64"]
    own = samples["signal"]
    tracks = np.c_[20 + own["x"], own["x"], np.tanh(own["x"]), 0 * own["x"], own["cos"]]
    found = onnx_outputs("out", {"features": 1.0 * own["time"][:, None], "tracks": tracks[:, None]})
    assert found[:, 0] == pytest.approx(run.scores("signal")["score"], abs=1e-5)


def test_an_estimator_keeps_the_digits():
    samples = pointing()
    x = np.concatenate([sample["cos"] for sample in samples.values()])[:, None]
    signal = np.arange(6000) < 3000
    scores = hepnn.Classifier(hidden=[16]).fit(x, signal).predict_proba(x)[:, 1]
    assert auc(signal, scores).value == pytest.approx(best_auc(samples), abs=0.005)


def azimuths(count=4000, resolution=0.2, start=-np.pi):
    random = np.random.default_rng(0)
    true = random.uniform(start, start + 2 * np.pi, count)
    seen, pt = (
        delta_phi(true + random.normal(0, resolution, count), 0),
        random.uniform(9, 90, count),
    )
    return {
        "true": true,
        "seen": seen,
        "px": pt * np.cos(seen),
        "py": pt * np.sin(seen),
        "pt": pt,
        "x": random.normal(size=count),
        "event": np.arange(count),
    }


def regression(events, **keys):
    workflow = {"samples": {"a": events}, "inputs": ["seen", "x"], "targets": {"t": "true"}}
    return workflow | HOLD_OUT | keys


def wrapped_rms(predicted, truth):
    return np.sqrt(np.mean(delta_phi(predicted, truth) ** 2))


@pytest.mark.parametrize(
    ("start", "keys", "worst"),
    [
        (-np.pi, {}, 0.21),
        (0, {"inputs": ["px", "py"], **QUICK, "train": {"steps": 400}}, 0.22),
        (0, {"model": {"type": "bdt"}}, 0.22),
    ],
)
def test_an_azimuth_is_regressed_across_the_ends_of_its_range(start, keys, worst):
    if keys.get("model") == {"type": "bdt"}:
        pytest.importorskip("xgboost")
    events = azimuths(start=start)
    run = hepnn.train(regression(events, **keys))
    scores = run.scores("a")
    tested = np.asarray(scores["fold"]) == 0
    rms = wrapped_rms(np.asarray(scores["t"])[tested], events["true"][tested])
    assert 0.19 < rms < worst
    assert run.metrics["test"]["mse"] == pytest.approx(rms**2, rel=1e-4)
    assert run.metrics["test"]["targets"]["t"]["resolution"] == pytest.approx(rms, rel=0.01)
    predicted = hepnn.load(run).predict(events)["t"]
    assert wrapped_rms(predicted, np.asarray(scores["t"])) < 1e-5
    assert start - 1e-6 < predicted.min() < predicted.max() < start + 2 * np.pi + 1e-6


def test_a_bag_of_angles_is_averaged_on_the_circle_and_exported():
    events = azimuths()
    events["weight"] = np.where(events["event"] % 10, 1.0, -1.0)
    targets = {"t": "true", "u": "30 + 10 * x"}
    workflow = regression(events, targets=targets, train={"steps": 300})
    workflow["samples"]["a"] = {"arrays": events, "weight": "weight"}
    run = hepnn.train(
        workflow | {"model": {"hidden": [32, 32], "activation": "silu", "ensemble": 3}}
    )
    assert run.metrics["test"]["targets"]["t"]["resolution"] < 0.22
    assert run.metrics["test"]["targets"]["u"]["resolution"] < 0.5
    # So densely around the ends that the members lie on both sides of them.
    seen = delta_phi(np.pi + np.linspace(-0.2, 0.2, 400), 0)
    x = np.linspace(-0.1, 0.1, 400)
    found = run.predictor.predict({"seen": seen, "x": x, "event": np.arange(400)})
    assert np.abs(delta_phi(found["t"], seen)).max() < 0.2
    assert 0 < found["t_spread"].max() < 0.2
    run.report()
    pytest.importorskip("onnxscript")
    run.export("out")
    exported = onnx_outputs("out", {"features": np.c_[seen, x].astype(np.float32)})
    wanted = np.stack([found[name] for name in run.predictor.names], 1)
    assert exported == pytest.approx(wanted, abs=1e-4)


def test_an_angle_is_taught_and_fine_tuned():
    workflow = regression(azimuths(), inputs=["px", "py"], **QUICK)
    hepnn.train(workflow | {"train": {"steps": 400}}, "first")
    for key, value, steps in (("start_from", "first", 20), ("teacher", {"run": "first"}, 400)):
        run = hepnn.train(workflow | {"train": {"steps": steps, key: value}}, key)
        assert run.metrics["test"]["mse"] < 0.215**2
    # As many outputs, of another kind.
    other = {"targets": ["px", "py"], "train": {"steps": 20, "start_from": "first"}}
    assert "before" not in hepnn.train(workflow | other).metrics["fine_tuning"]


def test_a_target_that_only_spans_two_pi_stays_on_the_line():
    events = azimuths()
    events["seen"] = events["true"] + 0.2 * np.random.default_rng(1).normal(size=4000)
    run = hepnn.train(regression(events, **QUICK))
    assert run.predictor.description.layout.angles == ()
    assert run.metrics["test"]["mse"] < 0.21**2


@pytest.mark.parametrize("resolution", [0.02, 0.2, 0.8])
def test_the_values_tell_a_circle_from_a_line(resolution):
    events, random = azimuths(resolution=resolution), np.random.default_rng(1)
    true, rows, noise = events["true"], events["event"], list(random.normal(size=(8, 4000)))
    for names in (["seen"], ["px", "py"]):
        assert angle_start(true, [*noise, *map(events.get, names)], rows) == -np.pi
    opposite = [delta_phi(np.pi + 0.05 * true + error, 0) for error in (0, resolution * noise[0])]
    assert angle_start(opposite[0], opposite[1:], rows) == -np.pi
    line = true + random.normal(0, resolution, 4000)
    with_outliers = np.where(rows % 20, line, line[::-1])
    for inputs in ([], [line], [with_outliers], [np.abs(true), line]):
        assert angle_start(true, [*noise, *inputs], rows) is None


def test_an_expression_tells_an_angle():
    events = azimuths()
    true, define = events["true"], {"turn": "deltaPhi(a, b)"}

    def start(text, values):
        return angle_start(values, [events["x"]], events["event"], text, define)

    for text in ("jets[0].phi", "Jet.phi[0]", "p.Phi()", "turn", "TMath::ATan2(y, x)"):
        assert start(text, 0.9 * true) == -np.pi
    assert start("Jet_phi[0]", true + np.pi) == 0
    assert start("eta_phi", 0.8 * true) is None  # of a φ meson
    assert start("abs(turn)", np.abs(true)) is None
    assert start("turn", 0.01 * true) is None
    assert start("2 * p.phi", 2 * true) is None


def test_an_estimator_regresses_an_angle():
    events = azimuths(start=0)
    x, true = np.c_[events["px"], events["py"]], events["true"]
    fitted = hepnn.Regressor(hidden=[16], train={"steps": 400}).fit(x[:2000], true[:2000])
    assert wrapped_rms(fitted.predict(x[2000:]), true[2000:]) < 0.22
    assert fitted.score(x[2000:], true[2000:]) > 0.98
