"""A run inside other programs: ONNX Runtime, coffea, ROOT, Dask and plugins."""

import importlib.util
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from events import REPOSITORY, blob, cli, jets, ntuple, root_macro, two_blobs, write
from exports import assert_old_runtimes_agree, assert_the_header_agrees

import hepnn
from hepnn.core.inputs import batch
from hepnn.export.networks import export
from hepnn.inference.predict import predict

EXAMPLES = REPOSITORY / "examples"
SMALL = {"hidden": [8]}
NETWORKS = {
    "dnn": {"type": "dnn", "nodes": 8, "members": 2},
    "bag": {"type": "dnn", "ensemble": 2, "activation": "prelu", **SMALL},
    "siamese": {"type": "siamese", "particle_hidden": [8], **SMALL},
    "interaction": {"type": "interaction", "nodes": 8, "depth": 1, **SMALL},
    "crowded": {"type": "interaction", "nodes": 8, "depth": 1, **SMALL},
    "lstm": {"type": "lstm", "nodes": 8, "bidirectional": True, **SMALL},
    "cnn": {"type": "cnn", "filters": [4], "pixels": 8, **SMALL},
    "autoencoder": {"type": "autoencoder", "latent": 2, "write_latent": True, **SMALL},
    "bdt": {"type": "bdt", "trees": 10, "depth": 3},
}
SOFIE = """Add Sub Mul Div Pow Max Min Reciprocal Sqrt Neg Exp Log Sin Cos Abs Equal Less LessOrEqual
    Greater GreaterOrEqual Not Where Cast Concat Constant Erf Expand Gather Gemm MatMul Identity
    ReduceMean ReduceSum Relu Reshape Squeeze Unsqueeze Flatten Shape Sigmoid Slice Softmax Split
    Tanh Tile Transpose"""

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore:Missing cross-reference"),
]


def nano(name, seed, mean, events=300):
    branches = jets(events, 80 - 40 * seed, seed, mean)
    ids = {"run": np.ones(events, np.uint32), "luminosityBlock": np.ones(events, np.uint32)}
    jet = ak.zip({key[4:]: x for key, x in branches.items() if key.startswith("Jet_")})
    met = {"MET_pt": 50 * branches["rho"], "MET_phi": np.linspace(-3, 3, events)}
    return write(
        name,
        {
            "Jet": jet,
            "rho": branches["rho"],
            "event": branches["event"],
            "genWeight": branches["rho"] - 0.1,
            **ids,
            **met,
        },
    )


def nano_run(model, mean=3, folds=2, name=None):
    return hepnn.train(
        {
            "samples": {"signal": nano("s.root", 0, mean), "background": nano("b.root", 1, mean)},
            "particles": {
                "jets": {"from": "Jet", "where": "pt > 25", "attributes": ["btag"], "max": mean + 3}
            },
            "select": "rho > 0.1",
            "inputs": ["jets", "MET", "rho", "Jet_pt[2]"],
            "model": model,
            "train": {} if model["type"] == "bdt" else {"steps": 20},
            "split": {"folds": folds} if folds > 1 else {"test": 0.5},
        },
        name,
    )


def nano_events(mode):
    nanoevents = pytest.importorskip("coffea.nanoevents")
    steps = {"steps_per_file": 2} if mode == "dask" else {}
    return nanoevents.NanoEventsFactory.from_root({"s.root": "Events"}, mode=mode, **steps).events()


@pytest.mark.parametrize("name", NETWORKS)
def test_every_way_of_scoring_agrees(name, cluster):
    runtime = pytest.importorskip("onnxruntime")
    folds = 2 if name in ("dnn", "bdt") else 1  # each graph takes seconds to export
    run = nano_run(NETWORKS[name], 40 if name == "crowded" else 3, folds, name)
    written, predictor = ntuple(run.path / "ntuples/signal/s.root"), run.predictor
    predict(run.path, ["s.root"], "spread", scheduler=cluster)
    results = [predictor.predict("s.root"), ntuple("spread/s.root")]
    results += [predictor.predict(nano_events(mode)) for mode in ("eager", "virtual")]
    for result in results:
        for key in (*predictor.names, "fold", "selected"):
            np.testing.assert_allclose(np.asarray(result[key]), written[key].to_numpy(), atol=1e-5)

    export(run.path, out := f"{name}_out")
    manual = json.loads(Path(out, "inputs.json").read_text())
    assert {path.name for path in Path(out).iterdir()} == {
        *(f"fold{fold}.onnx" for fold in range(folds)),
        "inputs.json",
        f"{name}.h",
    }
    rows = predictor.rows(next(predictor.open(hepnn.readers.base.Source("s.root")).chunks()))
    wanted = np.stack([written[key].to_numpy()[rows.entry] for key in manual["outputs"]], 1)
    for fold in range(folds):
        session = runtime.InferenceSession(f"{out}/fold{fold}.onnx")
        own = np.flatnonzero(written.fold.to_numpy()[rows.entry] == fold)
        for part in (own, own[:1]):
            np.testing.assert_allclose(
                session.run(None, batch(rows.inputs, part))[0],
                wanted[part],
                atol=1e-5,
                rtol=1e-5,
            )
        vectors = {
            key: np.array(x, np.float32) for key, x in manual["test_vectors"]["inputs"].items()
        }
        np.testing.assert_allclose(
            session.run(None, vectors)[0],
            manual["test_vectors"]["outputs"][fold],
            atol=1e-5,
            rtol=1e-5,
        )
    assert str(REPOSITORY).encode() not in Path(out, "fold0.onnx").read_bytes()
    assert_old_runtimes_agree(out)
    assert_the_header_agrees(run, "s.root", written)


@pytest.mark.parametrize("model", [{}, {"hidden": [4], "activation": "silu"}])
def test_a_dnn_needs_only_sofies_operators(model):
    onnx = pytest.importorskip("onnx")
    hepnn.train(two_blobs(model=model, inputs=["x", "log(y)"], split={"test": 0.2}), "run")
    assert cli("export", "run", "-o", "onnx")[0] == 0
    assert {node.op_type for node in onnx.load("onnx/fold0.onnx").graph.node} <= set(SOFIE.split())
    assert "--overwrite" in cli("export", "run", "-o", "onnx")[2]


def test_an_export_that_disagrees_is_not_published(monkeypatch):
    pytest.importorskip("onnxruntime")
    hepnn.train(two_blobs(split={"test": 0.2}), "run")
    monkeypatch.setattr(
        "hepnn.export.networks._outputs", lambda _, batch: np.full((len(batch["features"]), 1), 2)
    )
    with pytest.raises(hepnn.HepnnError, match="differs"):
        export("run", "onnx")
    assert not list(Path("onnx").iterdir())


def test_the_root_examples():
    run = nano_run(NETWORKS["dnn"])
    path = run.path / "ntuples/signal/s.root"
    written, events = ntuple(path), uproot.open("s.root:Events")["event"].array(library="np")
    body = f'gROOT->ProcessLine(".L {EXAMPLES}/yield_above.C");\n gInterpreter->Declare("#include \\"{EXAMPLES}/fold.h\\"");\n'
    body += f'gROOT->ProcessLine("yield_above(\\"s.root\\", \\"{path}\\", 0.5)");\n'
    body += "".join(
        f'gROOT->ProcessLine("std::cout << hepnn_fold({{1, 1, {e}}}, 2) << std::endl;");\n'
        for e in events[:20]
    )
    count, total, *folds = map(float, root_macro(body))
    assert count == ak.sum(written.score > 0.5) > 0
    assert total == pytest.approx(ak.sum(written.weight[written.score > 0.5]))
    assert folds == written.fold[:20].tolist()


def test_the_coffea_processor(monkeypatch):
    processor = pytest.importorskip("coffea.processor")
    run = nano_run(NETWORKS["dnn"])
    monkeypatch.syspath_prepend(EXAMPLES)
    example = importlib.import_module("coffea_processor")
    loads, load = [], hepnn.inference.predictor.load_model
    monkeypatch.setattr(
        "hepnn.inference.predictor.load_model", lambda path: loads.append(path) or load(path)
    )
    filled = example.main(
        run.path, ["s.root"], processor.IterativeExecutor(status=False), chunksize=50
    )
    assert len(loads) == 2  # once to begin with, and once for all six chunks
    written, weights = (
        ntuple(run.path / "ntuples/signal/s.root"),
        uproot.open("s.root:Events")["genWeight"].array(),
    )
    wanted = np.histogram(
        written.score[written.selected].to_numpy(),
        20,
        (0, 1),
        weights=weights[written.selected].to_numpy(),
    )[0]
    np.testing.assert_allclose(filled.values(), wanted)
    empty = run.predictor.predict(nano_events("virtual")[:0])
    assert {name: len(x) for name, x in empty.items()} == {"score": 0, "selected": 0, "fold": 0}


@pytest.mark.filterwarnings("ignore:You have set steps_per_file")
def test_lazy_events_stay_lazy_and_read_only_what_is_needed():
    dask_awkward = pytest.importorskip("dask_awkward")
    run = nano_run(NETWORKS["interaction"])
    result = run.predictor.predict(nano_events("dask"))
    (needed,) = dask_awkward.necessary_columns(result["score"]).values()
    assert {"Jet_pt", "event"} <= needed
    assert "genWeight" not in needed
    wanted = ntuple(run.path / "ntuples/signal/s.root").score.to_numpy()
    np.testing.assert_allclose(
        result["score"].compute(scheduler="sync").to_numpy(), wanted, atol=1e-5
    )


def test_a_predictor_pickles_small_and_notices_another_model():
    run = hepnn.train(two_blobs(), "run")
    pickled = pickle.dumps(run.predictor)
    assert len(pickled) < 1000
    hepnn.train(two_blobs(train={"steps": 5}), "run", overwrite=True)
    with pytest.raises(hepnn.HepnnError, match="has changed"):
        pickle.loads(pickled)
    again = pickle.dumps(hepnn.load("run"))
    assert pickle.loads(again) is pickle.loads(again)


def test_an_installed_plugin():
    source = shutil.copytree(EXAMPLES / "plugin", "plugin")
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "site",
        f"./{source}",
    ]
    subprocess.run(install, check=True, capture_output=True)
    for name, spread in (("s", 2), ("b", 20)):
        pt = 100 + spread * blob(2000)["x"]
        table = {"a_pt": pt, "a_phi": pt * 0, "b_pt": 200 - pt, "b_phi": pt * 0}
        table = {key: x.tolist() for key, x in table.items()} | {"event": list(range(2000))}
        Path(f"{name}.json").write_text(json.dumps(table))
    Path("w.yaml").write_text(
        'samples: {signal: s.json, b: b.json}\ninputs: ["pt_balance(a, b)"]\nmodel: {type: polynomial, degree: 4}\n'
    )
    script = "import hepnn; print(hepnn.train('w.yaml').metrics['test']['auc'], hepnn.load('runs/w').model.scorers[0].network.degree)"
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": "site"},
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    area, degree = map(float, done.stdout.split())
    assert (area, degree) == (pytest.approx(2 / np.pi * np.arctan(10), abs=0.03), 4)
    assert "unknown model 'polynomial'" in cli("predict", "runs/w", "s.json", "-o", "out")[2]
