"""train.start_from."""

from pathlib import Path

import numpy as np
import pytest
from events import blob, jets, two_blobs, write
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import hepnn
from hepnn.training.seen_events import leaked_rows

pytestmark = pytest.mark.usefixtures("no_report")
FROZEN = {"steps": 2, "learning_rate": 1e-12}


def noise(seed, inputs=20, events=500):
    columns = np.random.default_rng(seed).normal(size=(inputs, events))
    return {f"x{k}": x for k, x in enumerate(columns)} | {"event": np.arange(events) + 1000 * seed}


def tuned(workflow, name="tuned", start="start", **train):
    keys = {key: x for key, x in workflow.items() if key not in ("model", "split")}
    return hepnn.train(keys | {"train": {"start_from": start} | train}, name)


@pytest.mark.parametrize("split", [{"folds": 4}, {"test": 0.3}])
def test_networks_that_learned_noise_by_heart_leak_none_of_it(split):
    samples = {"signal": noise(1), "background": noise(2)}
    workflow = {"samples": samples, "inputs": [f"x{k}" for k in range(20)]}
    by_heart = {"model": {"hidden": [64, 64]}, "train": {"epochs": 30, "weight_decay": 0}}
    start = hepnn.train(workflow | by_heart | {"split": split | {"validation": 0}}, "start")
    assert start.metrics["overtraining"]["train"]["auc"] > 0.99
    reversed_rows = {
        name: {key: x[::-1] for key, x in own.items()} for name, own in reversed(samples.items())
    }
    run = tuned(workflow | {"samples": reversed_rows}, steps=5)
    assert run.metrics["overtraining"]["train"]["auc"] > 0.95
    assert run.metrics["test"]["auc"] == pytest.approx(
        0.5, abs=3 * run.metrics["test"]["auc_error"]
    )
    assert run.scores("signal")["fold"][::-1].tolist() == start.scores("signal")["fold"].tolist()


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"model": {"hidden": [8], "ensemble": 2}},
        {"model": {"hidden": [8]}, "targets": {"t": "100 + 5 * x"}, "train": {"steps": 300}},
        {"model": {"type": "autoencoder", "latent": 1, "write_latent": True}},
        {
            "samples": {"signal": jets(200, 80, 1), "background": jets(200, 40, 2)},
            "inputs": ["Jet"],
            "model": {"nodes": 4},
        },
    ],
)
def test_each_network_starts_as_the_earlier_one_of_its_fold(keys):
    workflow = two_blobs(**{"model": {}, "train": {"steps": 20}} | keys)
    start = hepnn.train(workflow, "start")
    cut = "count(Jet) < 4" if "inputs" in keys else "x > 0.5"  # which would change the scalings
    run = tuned(workflow | {"select": cut, "task": start.metrics["task"]}, **FROZEN)
    ours, theirs = run.scores("signal"), start.scores("signal")
    for name in run.predictor.names:
        np.testing.assert_allclose(
            ours[name][ours["selected"]], theirs[name][ours["selected"]], rtol=1e-4, atol=1e-5
        )
    assert run.metrics["fine_tuning"]["before"] == pytest.approx(
        run.metrics["fine_tuning"]["after"], rel=1e-3
    )
    if "samples" not in keys:
        assert (
            hepnn.train(run.path / "workflow.yaml", "again").metrics["test"] == run.metrics["test"]
        )


def test_new_outputs_get_a_new_layer():
    workflow = two_blobs(train={"steps": 200})
    hepnn.train(workflow, "start")
    samples = dict(zip(("higgs", "signal"), workflow["samples"].values(), strict=True))
    swapped = tuned(
        workflow | {"samples": {"other": "s.root", "signal": "b.root"}, "signal": "other"},
        "swapped",
        steps=200,
    )
    three = tuned(workflow | {"samples": samples | {"third": blob(600, -1, 5)}}, "three", steps=200)
    regression = tuned(
        workflow | {"targets": {"t": "50 + x + y"}}, "regression", steps=400, learning_rate=0.01
    )
    assert swapped.metrics["test"]["auc"] == pytest.approx(norm.cdf(1), abs=0.03)
    assert three.metrics["test"]["auc"] > 0.75
    assert regression.metrics["test"]["mse"] < 0.05
    assert swapped.metrics["fine_tuning"]["before"]["auc"] > 0.8  # the same files are the signal
    assert "before" not in three.metrics["fine_tuning"]
    assert "before" not in regression.metrics["fine_tuning"]
    inverted = tuned(
        workflow | {"samples": {"sig": "b.root", "bkg": "s.root"}}, "inverted", steps=200
    )
    assert (
        inverted.metrics["fine_tuning"]["before"]["auc"]
        < 0.2
        < 0.8
        < inverted.metrics["test"]["auc"]
    )
    in_mev = tuned(
        workflow | {"targets": {"t": "1000 * (50 + x + y)"}}, "mev", "regression", steps=400
    )
    assert in_mev.metrics["test"]["mse"] < 0.05e6


def test_what_a_hold_out_trained_on_never_tests_a_later_run():
    hepnn.train(two_blobs(split={"test": 0.3}), "start")
    others = {
        "signal": write("s2.root", blob(600, 1, 3)),
        "background": write("b2.root", blob(600, 0, 4)),
    }
    scored = {"old": {"files": "s.root", "use": "predict"}}
    second = tuned(two_blobs(samples=others | scored), "second", steps=2)
    assert (
        second.scores("old")["fold"].tolist()
        == hepnn.Run("start").scores("signal")["fold"].tolist()
    )
    tuned(two_blobs(samples=others), "third", steps=2)
    tests = {
        name: {"files": f"{name[0]}.root", "use": "test", "label": label}
        for name, label in (("s", "signal"), ("b", "background"))
    }
    with pytest.raises(hepnn.HepnnError, match="trained on these files"):
        tuned(two_blobs(samples=others | tests), "fourth", "third", steps=2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"inputs": ["y", "x"]}, "in its order: x, y"),
        ({"model": {"hidden": [9]}}, r"which has hidden: \[8\]"),
        ({"split": {"folds": 5}}, "folds and event id"),
        ({"split": {"event_id": "event + 1"}}, "folds and event id"),
        ({"train": {"start_from": "start", "pretrain": True}}, "would replace the weights"),
        ({"train": {"start_from": "nowhere"}}, "isn't a finished run"),
        (
            {
                "samples": {
                    n: blob(seed=k) | {"x": 1000 * blob(seed=k)["x"]} for k, n in enumerate("sb")
                }
            },
            "1,000 times",
        ),
    ],
)
def test_refusals(keys, message):
    hepnn.train(two_blobs(), "start")
    with pytest.raises(hepnn.HepnnError, match=message):
        hepnn.train(two_blobs(**{"train": {"start_from": "start"}} | keys))


def test_the_starting_run_is_never_replaced_and_none_is_a_random_start():
    start = hepnn.train(two_blobs(), "start")
    with pytest.raises(hepnn.HepnnError, match="would replace the input"):
        hepnn.train(two_blobs(), "start", overrides={"train.start_from": "start"}, overwrite=True)
    assert (
        hepnn.train(two_blobs(), overrides={"train.start_from": "None"}).metrics["test"]
        == start.metrics["test"]
    )


def as_tests(samples):
    return {
        f"test_{name}": {"arrays": own, "use": "test", "label": name}
        for name, own in samples.items()
    }


def changed(samples, change):
    return {name: {key: change(key, x) for key, x in own.items()} for name, own in samples.items()}


OLD, NEW = ({"signal": noise(k), "background": noise(k + 1)} for k in (1, 3))
LEAKS = {
    "tested now": ({"samples": OLD | as_tests(NEW)}, {"samples": NEW | as_tests(OLD)}),
    "tested after a hold-out": ({"split": {"test": 0.3}}, {"samples": NEW | as_tests(OLD)}),
    "numbered again": (
        {},
        {"samples": changed(OLD, lambda key, x: x[::-1] if key == "event" else x)},
    ),
    "another id": (
        {"define": {"id": "event"}, "split": {"event_id": "id"}},
        {"define": {"id": "event + 1"}},
    ),
    "no id, calibrated again and rounded": (
        {"samples": changed(OLD, lambda key, x: 0 * x if key == "event" else x)},
        {
            "samples": changed(
                OLD, lambda key, x: 0 * x if key == "event" else np.round(1.02 * x, 2)
            )
        },
    ),
    "a tenth of them": (
        {},
        {
            "define": {"x": "x0"},
            "select": "x > 1.3",
            "samples": changed(OLD, lambda key, x: x + (key == "event")),
        },
    ),
}


@pytest.mark.parametrize("key", ["start_from", "teacher"])
@pytest.mark.parametrize("case", LEAKS)
def test_events_that_the_earlier_run_saw_are_recognised_by_their_inputs(case, key):
    workflow = {"samples": OLD, "inputs": [f"x{k}" for k in range(20)], "model": {"hidden": [4]}}
    hepnn.train(workflow | LEAKS[case][0] | {"train": {"steps": 2}}, "start")
    workflow |= {"inputs": ["x0"]} if key == "teacher" else {}
    with pytest.raises(hepnn.HepnnError, match="has trained on events of this sample"):
        hepnn.train(workflow | LEAKS[case][1] | {"train": {key: "start", "steps": 2}})


@given(
    st.integers(0, 1000),
    st.integers(2, 8),
    st.sampled_from([30, 300, 10_000]),
    st.sampled_from([1, 2, 7]),
    st.sampled_from([0, 1, 4]),
)
def test_other_events_are_not_taken_for_them(seed, inputs, events, decimals, shift):
    random = np.random.default_rng(seed)
    mixing = np.eye(inputs) + seed % 2 * 5  # nearly one quantity, several times
    old, new = (random.lognormal(0, 0.7, (count, inputs)) @ mixing for count in (2000, events))
    noted = np.c_[old, np.full(2000, -1)].round(decimals)
    assert not len(leaked_rows(noted, (new + shift).round(decimals), np.zeros(events)))


def test_a_chain_remembers_and_predict_marks_what_it_trained_on():
    files = {name: write(f"{name}.root", own) for name, own in OLD.items()}
    workflow = {"inputs": [f"x{k}" for k in range(20)], "train": {"steps": 2}}
    tests = as_tests({"signal": noise(5), "background": noise(6)})
    hepnn.train(workflow | {"samples": files | tests, "model": {"hidden": [4]}}, "start")
    second = tuned(workflow | {"samples": NEW | tests}, "second", steps=2)
    assert set(second.predictor.predict("signal.root")["fold"]) == {-1}
    with pytest.raises(hepnn.HepnnError, match="has trained on events"):
        tuned(workflow | {"samples": NEW | as_tests(OLD)}, "third", "second", steps=2)
    Path("second/model/events.safetensors").unlink()
    unchecked = tuned(workflow | {"samples": NEW | as_tests(OLD)}, "third", "second", steps=2)
    assert "the test metrics are too good" in unchecked.metrics["warnings"][0]


def test_the_comparison_has_the_headlines_number():
    samples = {
        f"m{k}": {"arrays": blob(600, k, k), "label": "signal", "parameters": {"m": k}}
        for k in (1, 3)
    }
    workflow = two_blobs(samples=samples | {"background": blob(1200)})
    hepnn.train(workflow, "start")
    metrics = tuned(workflow, steps=30).metrics
    assert metrics["fine_tuning"]["after"] == {
        key: metrics["test"][key] for key in ("auc", "auc_error")
    }
