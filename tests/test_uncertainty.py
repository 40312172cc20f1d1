"""`train.uncertainty`, on toys whose resolution is known."""

import numpy as np
import pytest
from events import write

import hepnn
from hepnn.core.errors import HepnnError
from hepnn.training.uncertainty import _quantile


def toy(events, noise="normal", **train):
    """The resolution goes from 0.1 to 1 along u."""
    random = np.random.default_rng(0)
    x, u = random.uniform(-1, 1, (2, events))
    sigma = 10 ** (u / 2 - 0.5)
    y = 3 * x + sigma * getattr(random, noise)(size=events)
    branches = {"x": x, "u": u, "y": y, "event": np.arange(events)}
    return branches, {
        "samples": {"s": write("s.root", branches)},
        "inputs": ["x", "u"],
        "targets": ["y"],
        "model": {"hidden": [16]},
        "train": {"uncertainty": True, "steps": 400} | train,
        "split": {"folds": 2},
    }


@pytest.mark.parametrize(("noise", "half_width"), [("normal", 1), ("laplace", 1.148)])
def test_sigma_covers_68_percent_at_every_resolution(noise, half_width, request):
    if noise != "normal":
        request.getfixturevalue("no_report")
    events, workflow = toy(30_000, noise)
    run = hepnn.train(workflow, "run")
    found, bins = run.scores("s"), np.digitize(events["u"], np.linspace(-1, 1, 6)[1:-1])
    covered = np.abs(found["y"] - events["y"]) <= found["y_sigma"]
    assert np.abs(np.bincount(bins, covered) / np.bincount(bins) - 0.683).max() < 0.03
    ratio = found["y_sigma"] / 10 ** (events["u"] / 2 - 0.5) / half_width
    assert np.abs(np.bincount(bins, ratio) / np.bincount(bins) - 1).max() < 0.07
    assert run.metrics["test"]["targets"]["y"]["coverage"] == pytest.approx(covered.mean())
    assert run.metrics["warnings"] == []
    assert (run.path / "plots/pulls_y.png").exists() == (noise == "normal")


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    "model", [{"hidden": [8]}, {"hidden": [8], "ensemble": 2}, {"type": "bdt"}]
)
def test_the_prediction_stays_as_it_was_and_sigma_is_saved(model):
    events, workflow = toy(3000, steps=None if "type" in model else 150)
    runs = [
        hepnn.train(workflow | {"model": model}, f"run{on}", overrides={"train.uncertainty": on})
        for on in (False, True)
    ]
    plain, found = (run.scores("s") for run in runs)
    np.testing.assert_array_equal(plain["y"], found["y"])
    np.testing.assert_allclose(
        hepnn.load("runTrue").predict("s.root")["y_sigma"], found["y_sigma"], 1e-5
    )
    assert np.corrcoef(np.log(found["y_sigma"]), events["u"])[0, 1] > 0.85
    assert runs[1].metrics["test"]["targets"]["y"]["coverage"] == pytest.approx(0.683, abs=0.06)


@pytest.mark.usefixtures("no_report")
def test_an_angles_sigma_has_no_jump_and_signed_weights_count_with_their_sign():
    random = np.random.default_rng(1)
    measured = random.uniform(-np.pi, np.pi, 15_000)
    # A wide part is added and taken away again, which leaves a resolution of 0.2.
    width, weight = (
        np.resize([0.2, 0.2, 0.2, 0.8, 0.8], 15_000),
        np.resize([1.0, 1, 1, 1, -1], 15_000),
    )
    true = (measured + width * random.normal(size=15_000) + np.pi) % (2 * np.pi) - np.pi
    sample = {
        "files": write("t.root", {"m": measured, "true_phi": true, "w": weight}),
        "weight": "w",
    }
    workflow = toy(10)[1] | {"samples": {"s": sample}, "inputs": ["m"], "targets": ["true_phi"]}
    sigma = hepnn.train(workflow, "run").scores("s")["true_phi_sigma"]
    assert np.median(sigma) == pytest.approx(0.2, rel=0.1)
    assert np.median(sigma[np.abs(measured) > 3]) == pytest.approx(0.2, rel=0.3)


def test_an_estimator_refuses_it():
    with pytest.raises((HepnnError, ValueError), match="takes no 'uncertainty'"):
        hepnn.Regressor(train={"uncertainty": True}).fit(np.eye(9), np.arange(9))


def test_one_heavy_event_does_not_set_the_calibration():
    values = np.log(np.abs(np.random.default_rng(0).normal(size=400)))
    weights = np.where(values == values.min(), 300.0, 1.0)
    assert _quantile(values, weights, None).value == pytest.approx(0, abs=0.12)
