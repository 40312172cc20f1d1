"""train.start_from."""

import numpy as np
import pytest
from events import blob, jets, two_blobs, write
from scipy.stats import norm

import hepnn

pytestmark = pytest.mark.usefixtures("no_report")
FROZEN = {"steps": 2, "learning_rate": 1e-12}


def tuned(workflow, name="tuned", start="start", **train):
    keys = {key: x for key, x in workflow.items() if key not in ("model", "split")}
    return hepnn.train(keys | {"train": {"start_from": start} | train}, name)


@pytest.mark.parametrize("split", [{"folds": 4}, {"test": 0.3}])
def test_networks_that_learned_noise_by_heart_leak_none_of_it(split):
    def noise(seed):
        columns = np.random.default_rng(seed).normal(size=(20, 500))
        return {f"x{k}": x for k, x in enumerate(columns)} | {"event": np.arange(500) + 1000 * seed}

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
        {"model": {"hidden": [8]}, "targets": {"t": "100 + 5 * x"}},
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
    assert [list(run.metrics["fine_tuning"]) for run in (swapped, three, regression)] == [
        ["after"]
    ] * 3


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
