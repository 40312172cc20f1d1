"""The rules of docs/physics.md."""

import json
from pathlib import Path

import awkward as ak
import hist
import numpy as np
import pytest
import torch
import uproot
from events import QUICK, blob, ntuple, two_blobs, write
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.core.columns import Numbers
from hepnn.core.layout import Layout
from hepnn.datasets.training_set import TrainingSet
from hepnn.evaluation import auc
from hepnn.events.folds import content_keys, id_keys, mix
from hepnn.events.table import Table
from hepnn.export.features import write_features
from hepnn.models.dnn import DNN
from hepnn.models.scorer import Scorer
from hepnn.training import losses
from hepnn.training.trainer import Trainer
from hepnn.workflow.learning import Train

pytestmark = pytest.mark.usefixtures("no_report")


def test_the_fold_hash_never_changes():
    assert mix(np.zeros(1, np.uint64))[0] == 0xE220A8397B1DCDAF  # SplitMix64's first output
    assert (
        id_keys([Numbers([1]), Numbers([2**63 + 5])], 1)[0]
        == mix(mix(np.uint64([1])) ^ np.uint64(2**63 + 5))[0]
    )
    assert content_keys([Numbers([1.0])], 1)[0] == mix(mix(np.uint64([0x3F800000])))[0]


@given(st.lists(st.integers(0, 2**24), min_size=1))
def test_keys_ignore_the_storage_type(numbers):
    for hashed in (id_keys, content_keys):
        keys = [
            hashed([Numbers(np.array(numbers, kind))], len(numbers)).tolist()
            for kind in ("i4", "u8", "f4", "f8")
        ]
        assert all(key == keys[0] for key in keys)


@pytest.mark.parametrize("with_id", [True, False])
def test_noise_has_no_separation_even_if_memorised(with_id):
    random = np.random.default_rng(0)
    tables = [{f"x{i}": random.normal(size=1500) for i in range(12)} for _ in range(2)]
    tables = [table | ({"event": np.arange(1500)} if with_id else {}) for table in tables]
    workflow = {
        "samples": dict(zip(["signal", "b"], tables, strict=True)),
        "inputs": [f"x{i}" for i in range(12)],
        "model": {"hidden": [64, 64]},
        "train": {"steps": 400},
        "split": {"validation": 0},
    }
    run = hepnn.train(workflow)
    assert run.metrics["overtraining"]["train"]["auc"] > 0.95
    scores = [ntuple(run.path / f"ntuples/{name}/{name}.root").score for name in ("signal", "b")]
    area = auc(np.arange(3000) < 1500, np.concatenate(scores))
    assert area.value == pytest.approx(0.5, abs=3 * area.error)
    assert area.value == pytest.approx(run.metrics["test"]["auc"])
    assert any("overtrained" in text for text in run.metrics["warnings"])

    order = random.permutation(1500)[:700]
    again = hepnn.load(run.path).predict({name: x[order] for name, x in tables[0].items()})
    np.testing.assert_allclose(again["score"], scores[0][order], atol=1e-5)


def test_nothing_of_the_test_fold_reaches_its_network():
    signal, background = blob(shift=1, seed=1), blob(seed=2)
    workflow = {
        "samples": {"signal": signal, "b": background},
        "inputs": ["x", "y"],
        "train": {"steps": 20},
    }
    first = hepnn.train(workflow, "first")
    signal["x"] = np.where(
        first.predictor.predict(signal)["fold"] == 1, np.float32(1e6), signal["x"]
    )
    hepnn.train(workflow, "second")
    same = [
        Path(f"first/model/fold{k}.safetensors").read_bytes()
        == Path(f"second/model/fold{k}.safetensors").read_bytes()
        for k in range(3)
    ]
    assert same == [False, True, False]


def test_an_epoch_sees_each_event_once(monkeypatch):
    epochs = []

    def first_epoch(trainer, *more, run=Trainer.run):
        buffer, places = trainer.batches.between(0, trainer.batches.per_epoch)
        rows = buffer.order[np.concatenate(places)]
        epochs.append(sorted(rows) == list(trainer.events.rows))
        return run(trainer, *more)

    monkeypatch.setattr(Trainer, "run", first_epoch)
    hepnn.train(two_blobs())
    assert epochs == [True] * 3


def test_a_hold_out_marks_its_training_events_and_keeps_the_yield():
    run = hepnn.train(two_blobs(split={"test": 300, "validation": 100}))
    folds = np.concatenate(
        [ntuple(path).fold.to_numpy() for path in run.path.glob("ntuples/*/*.root")]
    )
    assert [(folds == 0).sum(), (folds == -1).sum()] == [300, 900]
    assert run.metrics["test"]["events"] == 300
    assert run.metrics["folds"][0]["validation_events"] == 100
    best = run.metrics["test"]["best_cut"]
    assert best["signal"] / best["signal_efficiency"] == pytest.approx(600)


def test_a_test_sample_means_one_network():
    workflow = two_blobs()
    workflow["samples"] |= {
        f"other_{name}": {"arrays": blob(200, shift, seed), "use": "test", "label": name}
        for name, shift, seed in (("signal", 0, 3), ("background", 1, 4))
    }
    run = hepnn.train(workflow)
    assert (len(run.metrics["folds"]), run.metrics["test"]["events"]) == (1, 400)
    assert run.metrics["test"]["auc"] < 0.3  # the test samples are swapped
    assert set(run.predictor.predict("s.root")["fold"]) == {-1}


def test_the_score_is_the_signed_density_ratio():
    random, events = np.random.default_rng(5), 200_000
    x, other = random.random((2, events))
    sign = np.where(random.random(events) < 0.4 * x, -1.0, 1.0)
    samples = {
        "signal": {"arrays": {"x": x, "w": sign}, "weight": "w"},
        "b": {"arrays": {"x": other[::2]}, "weight": 7},
    }
    keys = {"inputs": ["x"], "split": {"test": 1 / 3}, "model": {"members": 2, "nodes": 32}}
    run = hepnn.train({"samples": samples, **keys})
    grid = np.linspace(0.03, 0.97, 200)
    density = (1 - 0.8 * grid) / 0.6
    assert (
        np.abs(run.predictor.predict({"x": grid})["score"] - density / (density + 1)).max() < 0.03
    )


def test_the_score_follows_a_dip_that_negative_weights_make():
    random, events = np.random.default_rng(5), 200_000
    x = np.r_[random.normal(0, 1, events), random.normal(1, 0.5, 30_000)]
    samples = {
        "signal": {"arrays": {"x": x, "w": np.repeat([1, -1], [events, 30_000])}, "weight": "w"},
        "b": {"arrays": {"x": random.normal(0, 1, events)}, "weight": 7},
    }
    keys = {"inputs": ["x"], "split": {"test": 2 / 3}, "model": {"members": 2, "nodes": 32}}
    run = hepnn.train({"samples": samples, **keys})
    grid = np.linspace(-2, 2, 200)
    ratio = (200 - 60 * np.exp(grid**2 / 2 - 2 * (grid - 1) ** 2)) / 170
    assert np.abs(run.predictor.predict({"x": grid})["score"] - ratio / (ratio + 1)).max() < 0.03


def test_a_lone_negative_weight_cannot_run_away():
    far, weight = torch.tensor([[[-1e4], [1e4]]]), -torch.ones(2)
    table = Table(values={"targets": np.array([[0.0], [1.0]])})
    events = TrainingSet(table, np.arange(2), np.arange(0), 2, 0, signed=True)
    given = Scorer(DNN(Layout(("x",)), 1), True), events, Train(loss="mse")
    assert losses.CrossEntropy(*given)(far, torch.tensor([0, 1]), weight).min() > -4
    assert losses.Distance(*given)(far, torch.zeros(2, 1), weight).min() >= -1


@pytest.mark.parametrize(
    ("source", "total"),
    [
        (None, 130),
        (50, 50),
        ("events", 6),
        ("meta/sum", 18),
        ("cutflow[2]", 80),
        ("cutflow[all]", 200),
    ],
)
def test_normalisation(source, total):
    for name, runs in (("a", [10.0, 20.0]), ("b", [100.0])):
        events = {"x": [1.0, -1.0, 1.0], "w": [2.0, 2.0, -1.0], "sf": [0.5, 3.0, 3.0]}
        write(f"{name}.root", events, Runs={"genEventSumw": runs}, meta={"sum": [9.0]})
        with uproot.update(f"{name}.root") as file:
            file["cutflow"] = (
                hist.Hist.new.StrCat(["all", "some"])
                .Double()
                .fill(["all", "some"], weight=[100, 40])
            )
    sample = {
        "files": "?.root",
        "tree": "Events",
        "weight": "w",
        "scale_factors": "sf",
        "cross_section": 0.5,
        "sum_of_weights": source,
    }
    write_features(
        {"luminosity": 4, "samples": {"s": sample}, "inputs": ["x"], "select": ["x > 0"]}, "out"
    )
    assert ntuple("out/s/a.root").weight.tolist() == pytest.approx(
        np.array([1, 6, -3]) * 2000 / total
    )


def test_the_cut_flow_accounts_for_every_entry():
    events = blob(w=np.tile([2.0, -1.0], 300))
    events["y"][:50] = np.nan
    workflow = {
        "samples": {"s": {"arrays": events, "weight": "w"}},
        "select": ["y > -9"],
        "inputs": ["x", "y"],
        **QUICK,
    }
    run = hepnn.train(workflow | {"classes": {"early": "event < 200", "signal": "event >= 400"}})
    flow = [
        (line["events"], line["missing"], line["yield"]) for line in run.metrics["cutflow"]["s"]
    ]
    assert flow == [(600, 0, 300), (550, 50, 275), (350, 0, 175)]
    assert run.metrics["classes"] == ["signal", "early"]


def test_a_missing_input_is_a_flag():
    signal = blob(5000, seed=1)
    signal["y"][::2] = -999
    for number, model in enumerate([{}, {"hidden": [16]}]):
        workflow = {
            "samples": {"signal": signal, "b": blob(5000, seed=2)},
            "inputs": ["x", "y"],
            "missing": [-999],
            "model": model,
        }
        scores = hepnn.train(
            workflow | {"train": {"steps": 120}}, f"run{number}"
        ).predictor.predict(signal)["score"]
        assert scores[::2].mean() > 0.8
        assert scores[1::2].mean() == pytest.approx(1 / 3, abs=0.06)


def test_large_event_numbers_stay_exact():
    numbers = np.arange(600, dtype=np.uint64) + np.uint64(2**63 + 1)
    workflow = two_blobs(keep=["event"])
    write("s.root", blob(shift=1) | {"event": numbers})
    result = ntuple(hepnn.train(workflow).path / "ntuples/signal/s.root")
    assert result.event.tolist() == numbers.tolist()
    assert np.bincount(result.fold.to_numpy()).min() > 150


def test_the_resolved_workflow_replays_a_timed_run():
    first = hepnn.train(two_blobs(train={"max_time": 1, "seed": 3}), "first")
    second = hepnn.train("first/workflow.yaml", "second")
    other = hepnn.train("first/workflow.yaml", "other", overrides=["train.seed=4"])
    scores = [ntuple(run.path / "ntuples/signal/s.root").score for run in (first, second, other)]
    assert ak.all(scores[0] == scores[1])
    assert not ak.all(scores[0] == scores[2])
    assert json.loads(Path("first/metrics.json").read_text()) == first.metrics


def test_reweighting_hides_a_spectrum():
    samples = {"signal": blob(6000, 0.8, 1), "b": blob(6000, 0, 2)}
    workflow = {
        "samples": samples,
        "inputs": ["x", "y"],
        "model": {"hidden": [16]},
        "train": {"reweight": ["x"]},
    }
    importance = hepnn.train(workflow).metrics["importance"]
    assert abs(importance["x"]["loss"]) < 0.02
    assert importance["y"]["loss"] > 0.15
