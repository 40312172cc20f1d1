"""Classes, samples and targets whose names differ only in a sign."""

import pytest
from events import blob, ntuple, write

import hepnn
from hepnn.core.names import branch_names

BRIEF = {"inputs": ["x", "y"], "model": {"hidden": [4]}, "train": {"steps": 2}}


def test_signs_are_spelled_only_where_they_tell_names_apart():
    names = branch_names(["W+", "W-", "Z+jets", "D*", "D", "Z'"])
    assert list(names.values()) == ["W_plus", "W_minus", "Z_jets", "D_star", "D", "Z"]


@pytest.mark.usefixtures("no_report")
def test_classes_of_either_charge_train():
    samples = {name: blob(200, i, i + 1) for i, name in enumerate(["W+", "W-", "Z+jets"])}
    run = hepnn.train({"samples": samples, **BRIEF}, "run")
    assert hepnn.load("run").names[:3] == ["score_W_plus", "score_W_minus", "score_Z_jets"]
    assert run.metrics["classes"] == list(samples)
    assert len(run.scores("W+")["score_W_minus"]) == 200


@pytest.mark.usefixtures("no_report")
def test_processes_of_either_charge_get_their_own_templates():
    samples = {name: write(f"{i}.root", blob(200, i, i + 1)) for i, name in enumerate(["W+", "W-"])}
    hepnn.train({"samples": samples, "signal": "W+", **BRIEF}, "run")
    (channel,) = hepnn.Run("run").templates().channels.values()
    assert {name: own[""].sum().value for name, own in channel.processes.items()} == {
        "W_plus": 200,
        "W_minus": 200,
    }


def test_targets_and_branches_of_either_charge_are_written():
    events = blob(5) | {"K+": [1] * 5, "K-": [2] * 5}
    workflow = {"samples": {"s": events}, "inputs": ["x+y", "x-y"], "keep": ["K+", "K-"]}
    (path,) = hepnn.write_features(workflow | {"targets": {"W+": "3", "W-": "4"}}, "out")
    first = ntuple(path)[0]
    assert [first[f"{p}_{sign}"] for p in "KW" for sign in ("plus", "minus")] == [1, 2, 3, 4]
    assert first.x_minus_y == pytest.approx(events["x"][0] - events["y"][0])
