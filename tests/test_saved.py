"""Models and runs that released versions saved open, and score the same.

`PYTHONPATH=tests python tests/test_saved.py` saves those that are missing.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import uproot
from decays import assigning, two_parents
from events import cli, jets, ntuple, write

import hepnn
from hepnn.training.description import FORMAT

SAVED = Path(__file__).parent / "saved"
RUNS = "runs-" + hepnn.__version__.rpartition(".")[0]
HERE = "$HERE"  # stands for the folder of the input files, since a run names them in full
EVENTS = 200
SMALL = {"hidden": [4]}
MODELS = {
    "dnn": {"type": "dnn", "nodes": 4, "members": 2, "features": "polar"},
    "plain": {"type": "dnn", **SMALL},
    "siamese": {"type": "siamese", "particle_hidden": [4], **SMALL},
    "interaction": {"type": "interaction", "nodes": 4, "depth": 1, **SMALL},
    "crowded": {"type": "interaction", "nodes": 4, "depth": 1, **SMALL},
    "lstm": {"type": "lstm", "nodes": 4, "bidirectional": True, **SMALL},
    "cnn": {"type": "cnn", "filters": [4], "pixels": 8, **SMALL},
    "autoencoder": {"type": "autoencoder", "latent": 2, "write_latent": True, **SMALL},
    "bdt": {"type": "bdt", "trees": 8, "depth": 3},
    "bag": {"type": "dnn", "ensemble": 2, "activation": "prelu", "features": "polar", **SMALL},
}


@pytest.mark.parametrize(
    "folder", sorted(SAVED.glob("format*/*")), ids=lambda path: "-".join(path.parts[-2:])
)
def test_a_saved_model_scores_as_it_did(folder):
    recorded = json.loads((folder / "recorded.json").read_text())
    result = hepnn.load(folder).predict(recorded["events"])
    assert result["fold"].tolist() == recorded["fold"]
    for name in recorded.keys() - {"events"}:
        np.testing.assert_allclose(result[name], recorded[name], atol=1e-5)


def moved(run, target, old, new):
    shutil.copytree(run, target, ignore=shutil.ignore_patterns("plots", "report.html"))
    for path in [*target.rglob("*.json"), *target.glob("*.yaml")]:
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    return target


@pytest.mark.parametrize(
    "folder", sorted(SAVED.glob("runs-*/*")), ids=lambda path: "-".join(path.parts[-2:])
)
def test_a_saved_run_is_scored_evaluated_compared_and_filled(folder, tmp_path):
    shutil.copytree(SAVED / "inputs", tmp_path, dirs_exist_ok=True)
    run = moved(folder, tmp_path / "run", HERE, str(tmp_path))
    for friend in (friends := list(run.glob("ntuples/*/*.root"))):
        stored, result = ntuple(friend), hepnn.load(run).predict(friend.name)
        for name, values in result.items():
            np.testing.assert_allclose(values, stored[name], atol=1e-5)
    assert len(friends) == 2
    opened = hepnn.Run(run)
    assert len(opened.scores("b")["fold"]) == EVENTS
    assert opened.evaluate()["test"]["auc"] == pytest.approx(
        opened.metrics["test"]["auc"], abs=1e-3
    )
    if folder.name == "dnn":
        assert "Test AUC" in opened.report().read_text(encoding="utf-8")
    assert cli("compare", run, "--output", "compared")[0] == 0
    assert json.loads(Path("compared/metrics.json").read_bytes())["runs"] == {
        "run": json.loads((run / "metrics.json").read_bytes())["test"]
    }
    assert cli("templates", run)[0] == 0
    histograms = uproot.open(run / "templates/templates.root").values(filter_classname="TH1*")
    assert sum(h.values(flow=True).sum() for h in histograms) == 2 * EVENTS


def test_the_current_format_and_version_are_recorded():
    assert {path.name for path in (SAVED / RUNS).iterdir()} == set(MODELS)
    assert {path.name for path in (SAVED / f"format{FORMAT}").iterdir()} == {*MODELS, "assigner"}


def save(name, scratch):
    mean = 28 if name == "crowded" else 2
    tables = [jets(EVENTS, scale, seed, mean) for seed, scale in enumerate((80, 40))]
    if name == "plain":  # its folds come from the inputs' branches
        tables = [{key: x for key, x in table.items() if key != "event"} for table in tables]
    samples = {}
    for sample, table in zip("sb", tables, strict=True):
        path = (
            SAVED / "inputs" / f"{sample}_{name if name in ('plain', 'crowded') else 'jets'}.root"
        )
        samples[sample] = shutil.copy(path if path.exists() else write(path, table), scratch)
    workflow = {
        "samples": samples,
        "particles": {"jets": {"from": "Jet", "attributes": ["btag"], "max": mean + 1}},
        "inputs": ["jets", "rho"],
        "model": MODELS[name],
        "train": {} if name == "bdt" else {"steps": 60},
        "split": {"folds": 2},
    }
    if name == "autoencoder":
        samples["s"] = {"files": samples["s"], "use": "test"}
    else:
        workflow["signal"] = "s"
    run = hepnn.train(workflow, Path(scratch, "run"))
    moved(run.path, SAVED / RUNS / name, scratch, HERE)
    save_model(name, run, tables[0], scratch)


def save_model(name, run, table, scratch):
    if not (folder := SAVED / f"format{FORMAT}" / name).exists():
        moved(run.path / "model", folder, scratch, HERE)
        events = {key: x[:6].tolist() for key, x in table.items()}
        result = {key: x.tolist() for key, x in run.predictor.predict(events).items()}
        (folder / "recorded.json").write_text(json.dumps({"events": events, **result}))


if __name__ == "__main__":
    for name in MODELS:
        if not (SAVED / RUNS / name).exists():
            with tempfile.TemporaryDirectory() as scratch:
                save(name, scratch)
    with tempfile.TemporaryDirectory() as scratch:
        table = two_parents(EVENTS)
        workflow = assigning(table, steps=60, model={"nodes": 4, "depth": 1})
        save_model("assigner", hepnn.train(workflow, Path(scratch, "run")), table, scratch)
