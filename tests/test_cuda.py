"""On a GPU: each model gives what the CPU gives with its weights, and a seed repeats."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from events import jets, ntuple, write

import hepnn
from hepnn.models.catalogue import MODELS

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.usefixtures("no_report"),
]
CASES = {name: {"type": name} for name in MODELS.entries if name != "assigner"} | {
    "perceptron": {"hidden": [64, 64]},
    "crowded": {"type": "interaction"},
    "dropout": {"type": "siamese", "dropout": 0.2},
}


def workflow(name):
    mean = 40 if name == "crowded" else 4
    samples = {
        label: write(f"{label}.root", jets(1500, scale, seed, mean))
        for seed, (label, scale) in enumerate({"signal": 60, "background": 30}.items())
    }
    return {
        "samples": samples,
        "particles": {"jets": {"from": "Jet", "attributes": ["btag"]}},
        "inputs": ["jets", "rho"],
        "model": CASES[name],
        "train": {"device": "cuda"} | ({} if name == "bdt" else {"steps": 60}),
        "split": {"folds": 2},
    }


@pytest.mark.parametrize("name", CASES)
def test_the_cpu_and_an_export_give_the_gpus_scores(name):
    runtime = pytest.importorskip("onnxruntime")
    run = hepnn.train(workflow(name), "run")
    assert name == "autoencoder" or run.metrics["test"]["auc"] > 0.72
    written, again = ntuple("run/ntuples/signal/signal.root"), run.predictor.predict("signal.root")
    for key in run.predictor.names:
        np.testing.assert_allclose(np.asarray(again[key]), written[key], atol=1e-5, rtol=1e-5)
    run.export("onnx")
    vectors = json.loads(Path("onnx/inputs.json").read_text())["test_vectors"]
    inputs = {key: np.array(x, np.float32) for key, x in vectors["inputs"].items()}
    exported = runtime.InferenceSession("onnx/fold0.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(exported, vectors["outputs"][0], atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_a_seed_repeats(name):
    first, second = (hepnn.train(workflow(name), folder).scores("signal") for folder in "ab")
    for key in first:
        np.testing.assert_array_equal(first[key], second[key])
