"""A run's outputs as the branches of a second workflow."""

import pickle
import shutil

import numpy as np
import pytest
from decays import assigning, two_parents
from events import QUICK, ntuple, write

import hepnn
from hepnn.core.errors import HepnnError

pytestmark = pytest.mark.usefixtures("no_report")


def noise(seed, ids=True):
    random = np.random.default_rng(seed)
    columns = {f"x{k}": random.normal(size=300) for k in range(12)}
    return columns | ({"event": np.arange(300) + 1000 * seed} if ids else {})


def memorising(ids=True, **more):
    """Two classes that don't differ, and a network that learns its events by heart."""
    return {
        "samples": {
            "signal": write("s.root", noise(1, ids)),
            "background": write("b.root", noise(2, ids)),
        },
        "inputs": [f"x{k}" for k in range(12)],
        "model": {"hidden": [64]},
        "train": {"steps": 150, "weight_decay": 0},
        "split": {"folds": 2, "validation": 0},
    } | more


@pytest.mark.parametrize("ids", [True, False])
def test_what_the_first_run_learned_by_heart_doesnt_reach_the_second(ids):
    first = hepnn.train(memorising(ids), "first")
    assert first.metrics["overtraining"]["train"]["auc"] > 0.75
    second = memorising(ids, from_runs={"first": "first"}, inputs=["first_score"], **QUICK)
    # Without an id, this variation would move half the events to the network that knows them.
    second |= {"variations": {"up": {"replace": {"x0": "x0 + 1e-6"}}}, "split": {"folds": 3}}
    run = hepnn.train(second | {"keep": ["first_score"]}, "second")
    assert abs(run.metrics["test"]["auc"] - 0.5) < 0.07
    written = ntuple("second/ntuples/signal/s.root")
    np.testing.assert_allclose(written.first_score, first.scores("signal")["score"], atol=1e-5)
    np.testing.assert_allclose(written.score__up, written.score, atol=1e-4)


def test_found_parents_are_particles_and_the_second_run_stands_alone():
    hepnn.train(assigning(write("s.root", two_parents(1500)), 40), "reco")
    samples = {"signal": "s.root", "background": write("b.root", two_parents(1500, 1, mass=140))}
    workflow = {"samples": samples, "from_runs": {"reco": "reco"}, **QUICK}
    workflow |= {"inputs": ["(reco_h1 + reco_h2).mass", "reco_h1_mass", "reco_h2.probability"]}
    run = hepnn.train(workflow, "second", overrides={"train.steps": 200})
    assert run.metrics["test"]["auc"] > 0.62
    assert len(hepnn.write_features(workflow, "features")) == 2
    shutil.rmtree("reco")
    again = pickle.loads(pickle.dumps(hepnn.load("second"))).predict("b.root")
    np.testing.assert_allclose(again["score"], run.scores("background")["score"], atol=1e-5)
    hepnn.Run("second").report()


def test_a_retrained_first_run_isnt_served_from_the_cache():
    second = memorising(
        from_runs={"first": "first"}, inputs=["first_score"], keep=["first_score"], **QUICK
    )
    for seed in (0, 1):
        first = hepnn.train(
            memorising(**QUICK), "first", overrides={"train.seed": seed}, overwrite=True
        )
        kept = hepnn.train(second, "second", overwrite=True).scores("signal")["first_score"]
        np.testing.assert_allclose(kept, first.scores("signal")["score"], atol=1e-6)


def test_refusals():
    hepnn.train(memorising(**QUICK, split={"test": 0.3}), "held")
    hepnn.train(memorising(**QUICK), "first")
    second = memorising(from_runs={"first": "first"}, inputs=["first_score"], **QUICK)
    for changes, message in [
        ({"from_runs.first": "held"}, "has one network"),
        ({"from_runs.first": "nowhere"}, "isn't a finished run"),
        ({"samples.signal": {"files": "s.root", "rename": {"x0": "first_score"}}}, "already"),
    ]:
        with pytest.raises(HepnnError, match=message):
            hepnn.train(second, "second", overrides=changes)
    with pytest.raises(HepnnError):
        hepnn.train(second, "first", overwrite=True)
    assert hepnn.load("first").description.selection.from_runs == {}


@pytest.mark.parametrize("ids", [True, False])
def test_events_that_were_renumbered_or_recalibrated_are_refused(ids):
    hepnn.train(memorising(ids, **QUICK), "first")
    changed = noise(1, ids)
    changed["event" if ids else "x0"] = changed["event"] + 7 if ids else 1.0001 * changed["x0"]
    second = memorising(ids, from_runs={"first": "first"}, inputs=["first_score"], **QUICK)
    second["samples"]["signal"] = write("again.root", changed)
    with pytest.raises(HepnnError, match="with a network that trained on them"):
        hepnn.train(second, "second")


def test_inputs_unlike_those_of_the_first_run_are_reported():
    hepnn.train(memorising(**QUICK), "first")
    second = memorising(from_runs={"first": "first"}, inputs=["first_score"], **QUICK)
    second["samples"]["signal"] = write("far.root", noise(5) | {"x3": np.full(300, 40.0)})
    run = hepnn.train(second, "second")
    assert any("for the run 'first'" in text and "x3" in text for text in run.metrics["warnings"])
    with pytest.warns(hepnn.InputWarning, match="For the run 'first'.*x3"):
        run.predictor.predict("far.root")
