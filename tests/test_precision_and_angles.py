"""Inputs that float32 is too coarse for, and targets that are angles."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import hepnn
from hepnn.core.errors import InputWarning
from hepnn.evaluation import auc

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
