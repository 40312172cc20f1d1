"""How many rows pass through the networks after training: for variations, and for importance."""

import awkward as ak
import numpy as np
import pytest
import uproot
from events import blob, jets, ntuple, two_blobs, write

import hepnn
from hepnn.core.inputs import channels_of, particle_lists, same_rows
from hepnn.core.layout import FEATURES
from hepnn.evaluation.classification import auc_with_influence
from hepnn.evaluation.importance import Part, Shuffling, shuffled
from hepnn.fits.templates import templates
from hepnn.inference.friends import DIGESTS
from hepnn.models.scorer import FoldNetworks

pytestmark = pytest.mark.usefixtures("no_report")
EVENTS = 900
HARD = "where(Jet_pt > 150, 1.1 * Jet_pt, where(abs(Jet_pt - 30) < 1, 60 - Jet_pt, Jet_pt))"


@pytest.fixture
def scored(monkeypatch):
    """The number of rows in each call of the networks."""
    calls, plain = [], FoldNetworks.scores_by

    def counted(self, fold, inputs, rows):
        calls.append(len(rows))
        return plain(self, fold, inputs, rows)

    monkeypatch.setattr(FoldNetworks, "scores_by", counted)
    return calls


@pytest.fixture
def no_evaluation(monkeypatch):
    monkeypatch.setattr("hepnn.runs.train.evaluate", lambda *_: {"task": "classify", "test": {}})
    monkeypatch.setattr(
        "hepnn.runs.train.with_control_plots", lambda _, found, *more: (found, None)
    )


def events(seed):
    table, random = jets(EVENTS, 30 + 10 * seed, seed), np.random.default_rng(seed)
    table["rho"][::3] = np.nan
    return table | {"cells": random.random((EVENTS, 3, 3)).astype(np.float32)}


def varied(table):
    """As `HARD` does: a few jets change, and a few cross the cut at 30 in either direction."""
    pt = ak.values_astype(table["Jet_pt"], np.float64)
    return table | {"Jet_pt": ak.where(pt > 150, 1.1 * pt, ak.where(abs(pt - 30) < 1, 60 - pt, pt))}


def analysis(**more):
    return {
        "samples": {"signal": write("s.root", events(1)), "b": write("b.root", events(2))},
        "particles": {"jets": {"from": "Jet", "where": "pt > 30", "attributes": ["btag"]}},
        "select": "count(jets) >= 2",
        "inputs": ["jets", "rho", "cells"],
        "split": {"folds": 2},
        "model": {"hidden": [8]},
        "train": {"steps": 30},
        **more,
    }


def changed_rows(table, each):
    """Which events, or jets, the variation has to score, and which it leaves."""
    before, after = (ak.values_astype(t["Jet_pt"], np.float32) for t in (table, varied(table)))
    was, now = (ak.sum(pt > 30, axis=1) >= 2 for pt in (before, after))
    if each:
        same = was & now & (before > 30) & (before == after)
        return ak.flatten(now & (after > 30) & ~same), ak.flatten(same)
    same = was & ak.all((before == after) | ((before <= 30) & (after <= 30)), axis=1)
    return now & ~same, now & same


def flat(values):
    return ak.to_numpy(ak.ravel(values))


@pytest.mark.usefixtures("no_evaluation")
@pytest.mark.parametrize("kind", ["plain", "each", "streamed", "points", "bag", "hold-out"])
def test_only_changed_rows_are_scored_again(kind, scored, monkeypatch):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 50)  # four chunks or more
    variations = {"hard": {"replace": {"Jet_pt": HARD}}, "rate": {"scale_factors": 1.1}}
    more = {
        "each": {"each": {"jet": "jets"}, "inputs": ["jet", "rho"]},
        "streamed": {"memory": 1e-4},
        "bag": {"model": {"hidden": [8], "ensemble": 2}},
        "hold-out": {"split": {"test": 0.4}},
    }
    workflow = analysis(variations=variations, **more.get(kind, {}))
    if kind == "points":
        workflow["samples"] = {
            f"m{mass}": {"files": file, "label": "signal", "parameters": {"mass": mass}}
            for mass, file in ((1, "s.root"), (2, write("t.root", events(3))))
        } | {"b": "b.root"}
    run = hepnn.train(workflow)
    total, expected, each = sum(scored), 0, kind == "each"
    for path in run.path.glob("ntuples/*/*.root"):
        table, stored = events(" sbt".index(path.stem)), ntuple(path)
        changed, same = map(np.asarray, changed_rows(table, each))
        entering = flat(stored.selected__hard).astype(int) - flat(stored.selected)
        assert set(entering) == {-1, 0, 1}
        assert 0 < changed.sum() < same.sum()
        expected += (flat(stored.selected).sum() + changed.sum()) * (1 + (kind == "points"))
        plain = run.predictor.predict(write("varied.root", varied(table)))
        for name in run.predictor.names:
            nominal, hard = flat(stored[name]), flat(stored[f"{name}__hard"])
            assert flat(stored[f"{name}__rate"]).tobytes() == nominal.tobytes()
            assert hard[same].tobytes() == nominal[same].tobytes()
            np.testing.assert_allclose(hard, flat(plain[name]), atol=2e-6)
    assert total == expected


@pytest.mark.usefixtures("no_evaluation")
@pytest.mark.parametrize("memory", [1, 1e-4])
def test_another_tree_takes_the_scores_of_its_unchanged_events(memory, scored, monkeypatch):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 50)  # four chunks or more
    workflow = analysis(variations={"hard": {"tree": "Hard"}}, memory=memory)
    kept, tables = np.arange(EVENTS) % 7 > 0, {"signal": events(1), "b": events(2)}
    skims = {n: {key: x[kept] for key, x in varied(t).items()} for n, t in tables.items()}
    for name, table in tables.items():
        file = write(f"{name}.root", table, Hard=skims[name])
        workflow["samples"][name] = {"files": file, "tree": "Events"}
    run = hepnn.train(workflow)
    total, expected = sum(scored), 0
    for name, table in tables.items():
        changed, same = (np.asarray(x)[kept] for x in changed_rows(table, False))
        nominal = ntuple(run.path / f"ntuples/{name}/{name}.root")
        hard = flat(ntuple(run.path / f"ntuples/{name}/{name}__hard.root").score__hard)
        assert hard[same].tobytes() == flat(nominal.score)[kept][same].tobytes()
        np.testing.assert_allclose(hard, run.predictor.predict(skims[name])["score"], atol=2e-6)
        expected += flat(nominal.selected).sum() + changed.sum()
    assert total == expected


def test_templates_check_only_the_changed_rows_of_a_variation(scored):
    variations = {"tail": {"replace": {"x": "where(x > 2, x + 1, x)"}}}
    run = hepnn.train(two_blobs(variations=variations))
    for path in run.path.glob("ntuples/*/*.root"):
        with uproot.update(path) as file:
            file[DIGESTS] = '{"": 0, "tail": 0}'
    scored.clear()
    templates(run.path)
    assert sum(scored) == 1200 + sum((blob(600, *own)["x"] > 2).sum() for own in ((1, 1), (0, 2)))


def lists(*rows):
    values = np.array([x for row in rows for x in row], np.float32)
    return particle_lists(np.stack([values, -values], 1), np.cumsum([0, *map(len, rows)]))


def test_rows_are_compared_bit_by_bit():
    images = np.zeros((6, 2, 2), np.float32)
    first = {"jets": lists([1, 2], [], [np.nan], [1, 2], [0], [1]), "image": images}
    second = {"jets": lists([1, 2], [], [np.nan], [1], [-0.0], [1]), "image": images.copy()}
    second["image"][5, 1, 1] = 1e-30
    rows = np.arange(6)
    assert same_rows(first, rows, second, rows).tolist() == [True] * 3 + [False] * 3


def test_a_shuffled_component_keeps_the_lengths_the_order_and_the_rest():
    own = {"jets": lists([9, 8], [], [7], [6, 5, 4])}
    result, donors = shuffled(own, {"jets": lists([], [30, 20], [10], [])}, Part("jets", 0))
    assert result["jets"].counts.tolist() == [2, 0, 1, 3]
    assert channels_of(result["jets"]).T.tolist() == [
        [30, 20, 10, 6, 5, 4],
        [-9, -8, -7, -6, -5, -4],
    ]
    assert donors[[0, 2]].tolist() == [1, 2]


def test_importance_names_the_components_that_vary():
    def sample(seed):
        table, random = jets(2000, 40, seed), np.random.default_rng(seed)
        met = {"MET_pt": random.exponential(40, 2000), "MET_phi": random.uniform(-3, 3, 2000)}
        changes = {"Jet_btag": table["Jet_btag"] ** seed, "Jet_mass": 0 * table["Jet_mass"]}
        return table | met | changes

    workflow = {
        "samples": {"signal": sample(1), "b": sample(4)},
        "particles": {"jets": {"from": "Jet", "attributes": ["btag"]}, "met": {"from": "MET"}},
        "inputs": ["jets", "met", "met.pt"],
        "model": {"hidden": [16], "nodes": 8, "depth": 1},
        "train": {"steps": 100},
    }
    found = hepnn.train(workflow).metrics["importance"]
    assert set(list(found)[:2]) == {"jets", "jets.btag"}
    assert set(list(found)[2:]) == {
        *("jets.pt", "jets.eta", "jets.phi"),
        *("met", "met.pt", "met.pt in met", "met.phi"),
    }
    assert found["jets.btag"]["loss"] > 0.2 > 10 * abs(found["jets.eta"]["loss"])


def test_many_columns_are_evaluated_for_a_tenth_of_the_training(scored):
    def sample(seed, count):
        random = np.random.default_rng(seed)
        columns = {f"x{k}": x for k, x in enumerate(random.normal(size=(300, count)))}
        for name, shift in {"x7": 2, "x150": 1.5, "x299": 1}.items() if seed == 1 else ():
            columns[name] += shift
        return columns | {"event": np.arange(count) + 10**6 * seed}

    workflow = {
        "samples": {"signal": sample(1, 300), "b": sample(2, 3000)},
        "inputs": [f"x{k}" for k in range(300)],
        "model": {"hidden": [8]},
        "train": {"steps": 150, "batch_size": 512, "patience": 1000},
        "split": {"folds": 2},
    }
    run = hepnn.train(workflow)
    found = run.metrics["importance"]
    assert (sum(scored) - 3300) / 3 < 0.1 * 2 * 150 * 512
    assert list(found)[:3] == ["x7", "x150", "x299"]
    assert found["x7"]["loss"] > 5 * found["x7"]["loss_error"]
    assert len(found) == 300
    assert all(entry["loss_error"] > 0 for entry in found.values())
    assert run.evaluate()["importance"] == found


def test_importance_finds_the_few_events_that_carry_the_weight(monkeypatch):
    """Of the background's weight, 90% is in the 1% of its events that differ in x."""
    heavy = np.arange(3000) % 100 == 0
    weight = np.where(heavy, 900, np.where(np.arange(3000) % 7, 1.0, -1.0))
    background = blob(3000, 0, 2, w=weight)
    background["x"] -= 5 * heavy
    samples = {"signal": blob(3000, 0, 1), "b": {"arrays": background, "weight": "w"}}
    run = hepnn.train(two_blobs(train={"steps": 100}) | {"samples": samples})
    monkeypatch.setattr("hepnn.runs.importance.MOST_ROWS", 100)
    few, many = run.evaluate()["importance"]["x"], run.metrics["importance"]["x"]
    assert few["rows"] == 100 < many["rows"]
    assert few["loss"] == pytest.approx(many["loss"], abs=3 * few["loss_error"])
    assert few["loss"] > 4 * few["loss_error"]


def test_the_checks_score_no_row_twice(scored, monkeypatch):
    monkeypatch.setattr("hepnn.runs.evaluation.importance", lambda *_: {})
    hepnn.train(two_blobs(split={"folds": 3}))
    assert sum(scored) <= 3 * 1200
    scored.clear()
    samples = {
        f"m{mass}": {"arrays": blob(600, mass, mass), "label": "signal", "parameters": {"m": mass}}
        for mass in (1, 2)
    }
    workflow = two_blobs(split={"test": 0.5}) | {"samples": samples | {"b": blob()}}
    hepnn.train(workflow, "points")
    assert sum(scored) == 2 * 1800


@pytest.mark.parametrize(("rows", "shift"), [(40, 1.0), (40, 0.2), (600, 1.0), (600, 0.2)])
def test_the_error_of_an_importance_covers_its_spread(rows, shift):
    random, label, found = np.random.default_rng(0), np.arange(rows) % 2, []
    for _ in range(200):
        x = random.normal(size=(rows, 2)) + np.outer(label == 0, [shift, 1])

        def score(inputs, _=None):
            return inputs[FEATURES] @ np.array([[shift], [1]])

        shuffling = Shuffling({FEATURES: x}, np.arange(rows), random.choice(rows, rows), None)
        effects = shuffling.effects(
            {"x": Part(FEATURES, 0)},
            score({FEATURES: x}),
            score,
            lambda scores: auc_with_influence(label, scores, np.ones(rows)),
        )
        found.append(effects["x"].loss)
    values, errors = np.transpose(found)
    assert 0.7 < np.std(values) / np.sqrt(np.mean(errors**2)) < 1.15
