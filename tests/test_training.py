"""The training loop, its optimisers, and the methods around it."""

from itertools import product
from typing import get_args

import numpy as np
import pytest
import torch
from events import blob, cli, jets, ntuple, two_blobs
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, spearmanr

import hepnn
from hepnn.models import DNN, Layout
from hepnn.models.initialisation import initialise
from hepnn.training.dense import DenseGradients
from hepnn.training.extensions.decorrelation import distance_correlation
from hepnn.training.extensions.pretraining import BoltzmannMachine, denoise
from hepnn.training.gradients import Gradients
from hepnn.training.revival import revive
from hepnn.training.trainer import Trainer
from hepnn.workflow.learning import Optimizer

pytestmark = pytest.mark.usefixtures("no_report")
HOLD_OUT = {"split": {"test": 0.3}}


def squares(events=30_000, **more):
    samples = {"v": {"generate": {"type": "vectors", "events": events}}}
    targets = {name + "2": f"{name}^2" for name in ("px", "py", "pz")}
    return {
        "samples": samples,
        "inputs": ["px", "py", "pz"],
        "targets": targets,
        **HOLD_OUT,
        **more,
    }


def chessboard(events=6000, **more):
    """No straight cut separates it."""
    table = blob(events)
    classes = {"signal": "x * y > 0", "background": "x * y <= 0"}
    return {"samples": {"all": table}, "classes": classes, "inputs": ["x", "y"], **HOLD_OUT, **more}


def trainer_of(workflow, monkeypatch):
    class Caught(Exception):
        pass

    def catch(trainer, *_):
        raise Caught(trainer)

    monkeypatch.setattr(Trainer, "run", catch)
    with pytest.raises(Caught) as caught:
        hepnn.train(workflow)
    return caught.value.args[0]


@pytest.mark.parametrize("activation", ["relu", "silu", "gelu", "tanh", "sigmoid"])
@pytest.mark.parametrize("task", ["mse", "huber", "classify"])
def test_the_gradients_by_hand_are_autograds(monkeypatch, activation, task):
    keys = {"model": {"hidden": [70, 65], "activation": activation}}
    train = {"precision": "float32", "batch_size": 300}
    workflow = chessboard(**keys) if task == "classify" else squares(3000, **keys)
    trainer = trainer_of(
        workflow | {"train": train | ({} if task == "classify" else {"loss": task})}, monkeypatch
    )
    assert isinstance(trainer.gradients, DenseGradients)
    buffer, batches = trainer.batches.between(0, 1)
    with torch.no_grad():
        ours = next(trainer.gradients.over(buffer, batches))
        reference = next(Gradients(trainer.learner).over(buffer, batches))
    torch.testing.assert_close(ours, reference)
    for matrix, layer in zip(trainer.gradients.matrices, trainer.gradients.mlp.layers, strict=True):
        torch.testing.assert_close(
            matrix.grad, torch.cat([layer.weight.grad, layer.bias.grad[:, None]], 1)
        )


def test_the_papers_recipe_is_torchs_adam(monkeypatch):
    train = {"optimizer": "adam", "learning_rate": 1e-3, "schedule": "constant", "averaging": 0}
    train |= {"weight_decay": 0, "revive": False, "batch_size": 100}
    trainer = trainer_of(
        squares(5000, model={"hidden": [9], "activation": "relu"}, train=train), monkeypatch
    )
    network, (buffer, batches) = trainer.learner.network, trainer.batches.between(0, 25)
    adam = torch.optim.Adam(network.parameters())
    for rows in map(buffer.order.take, batches):
        adam.zero_grad()
        outputs = network({"features": torch.from_numpy(buffer.table.inputs["features"][rows])})
        torch.nn.functional.mse_loss(
            outputs, trainer.gradients.targets(buffer)["truth"][rows]
        ).backward()
        adam.step()
    with torch.no_grad():
        trainer.advance(0, 25)
    torch.testing.assert_close(
        trainer.live[0][:, :-1], trainer.gradients.mlp.layers[0].weight, atol=1e-4, rtol=0
    )


def test_a_large_epoch_takes_each_event_once_in_a_new_order(monkeypatch):
    trainer = trainer_of(squares(200_003, model={"hidden": [4]}), monkeypatch)
    steps, orders = trainer.batches.per_epoch, []
    for first in (0, steps):
        parts = [
            trainer.batches.between(a, b)
            for a, b in ((first, first + 7), (first + 7, first + steps))
        ]
        orders.append(np.concatenate([buffer.order[p] for buffer, places in parts for p in places]))
        assert np.array_equal(np.sort(orders[-1]), trainer.events.rows)
    assert abs(np.corrcoef(*orders)[0, 1]) < 0.02
    assert abs(np.corrcoef(orders[0][1:], orders[0][:-1])[0, 1]) < 0.02


def test_the_default_recipe_comes_near_equal_segments():
    run = hepnn.train(squares(model={"hidden": [24], "activation": "relu"}, train={"steps": 5000}))
    equal_segments = (12**0.5 / 9) ** 4 / 180 / 0.8  # eight kinks on each axis
    assert run.metrics["validation"]["loss"] < 1.6 * equal_segments
    assert run.metrics["folds"][0]["history"]["revived"] > 0


@given(st.integers(0, 10**6))
def test_revival_wakes_dead_nodes_and_keeps_the_function(seed):
    random = torch.Generator().manual_seed(seed)
    first, second = torch.randn(12, 4, generator=random), torch.randn(2, 13, generator=random)
    first[:3, -1] = -100
    x = torch.cat([torch.randn(3, 2000, generator=random), torch.ones(1, 2000)])

    def outputs():
        return second[:, :-1] @ (first @ x).relu() + second[:, -1:]

    before = outputs()
    assert revive([first, second], torch.relu_, x, 0) >= 3
    assert ((first @ x).amax(1) > 0).all()
    assert (outputs() - before).std() < 0.1 * before.std()


@pytest.mark.parametrize("optimizer", get_args(Optimizer))
def test_each_optimiser_works_untuned(optimizer):
    train = {"train": {"optimizer": optimizer}}
    run = hepnn.train(chessboard(model={"hidden": [32, 32]}, **train), "classes")
    assert run.metrics["test"]["auc"] > 0.99
    run = hepnn.train(
        squares(4000, model={"hidden": [32, 32]}, train=train["train"] | {"steps": 500}), "squares"
    )
    assert run.metrics["validation"]["loss"] < 0.01


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "prelu", "silu"])
def test_each_activation_learns(activation):
    run = hepnn.train(
        chessboard(model={"hidden": [32], "activation": activation}, train={"steps": 1500})
    )
    assert run.metrics["test"]["auc"] > 0.98
    slopes = [
        m.weight.item()
        for m in run.predictor.model.scorers[0].modules()
        if isinstance(m, torch.nn.PReLU)
    ]
    assert [abs(slope - 0.25) > 0.05 for slope in slopes] == [True] * (activation == "prelu")


@pytest.mark.parametrize(
    ("scheme", "activation"),
    [("he", "relu"), *product(["glorot", "lecun", "orthogonal"], ["tanh"])],
)
def test_initial_weights_keep_the_variance(scheme, activation):
    torch.manual_seed(0)
    network = DNN(Layout(tuple(map(str, range(256)))), 256, hidden=[256] * 8, activation=activation)
    x = {"features": 0.05 * torch.randn(500, 256)}
    assert network(x).std(0).mean() < 0.002  # torch's own let the signal die away
    initialise(network, scheme)
    assert 0.5 < network(x).square().mean().sqrt() / 0.05 < 2.5


def noise(**train):
    samples = {
        name: {f"x{k}": c for k, c in enumerate(np.random.default_rng(seed).normal(size=(20, 300)))}
        for seed, name in enumerate("sb")
    }
    model = {"hidden": [64, 64], "dropout": train.pop("dropout", 0)}
    train = {"epochs": 40, "weight_decay": 0, "patience": 40} | train
    return {
        "samples": samples,
        "inputs": list(samples["s"]),
        "model": model,
        "train": train,
        **HOLD_OUT,
    }


def test_regularisers_keep_a_network_from_learning_noise():
    def history(name, **train):
        return hepnn.train(noise(**train), name).metrics["folds"][0]["history"]

    free = history("free")
    assert free["training"][-1] < 0.05 < 1.5 < free["validation"][-1]
    assert history("decay", weight_decay=20)["validation"][-1] < 0.9
    assert history("dropout", dropout=0.8)["training"][-1] > 0.2
    stopped = history("stopped", patience=3)
    assert len(stopped["epoch"]) == stopped["best"] + 4 < 15


def test_a_diverging_run_recovers():
    run = hepnn.train(
        squares(
            4000,
            model={"hidden": [16, 16]},
            train={"optimizer": "adam", "learning_rate": 100, "steps": 1500},
        )
    )
    assert run.metrics["folds"][0]["history"]["recoveries"] > 0
    assert run.metrics["validation"]["loss"] < 1.1
    assert "diverged" in run.metrics["warnings"][0]
    assert all(p.isfinite().all() for p in run.predictor.model.scorers[0].parameters())


def test_a_schedule_that_the_clock_cut_short_replays(monkeypatch):
    monkeypatch.setattr("hepnn.training.fitting.affordable_steps", lambda *_: (600, 1e-3))
    run = hepnn.train(
        squares(3000, model={"hidden": [8]}, train={"max_time": 0.002}, split={"folds": 2}), "timed"
    )
    assert [fold["history"]["steps"] for fold in run.metrics["folds"]] == [301, 301]
    again = hepnn.train(run.path / "workflow.yaml", "again")
    assert again.metrics["folds"] == run.metrics["folds"]


def test_a_bag_gives_its_members_mean_and_spread():
    run = hepnn.train(
        two_blobs(model={"hidden": [16], "ensemble": 6}, train={"steps": 150}, **HOLD_OUT)
    )
    points = np.array([[0.5, 0.5], [6, -5]], np.float32)
    result = run.predictor.predict({"x": points[:, 0], "y": points[:, 1], "event": np.arange(2)})
    members = run.predictor.model.scorers[0].members
    each = np.array(
        [m({"features": torch.from_numpy(points)}).detach()[:, 0].numpy() for m in members]
    )
    np.testing.assert_allclose(result["score"], each.mean(0), atol=1e-6)
    np.testing.assert_allclose(result["score_spread"], each.std(0, ddof=1), atol=1e-6)
    assert result["score_spread"][1] > 2 * result["score_spread"][0]  # far from any event
    assert "score_spread" in ntuple(run.path / "ntuples/signal/s.root").fields


def test_a_bags_validation_loss_is_that_of_its_mean():
    run = hepnn.train(
        squares(
            6000,
            model={"hidden": [8], "ensemble": 4},
            train={"steps": 200},
            split={"test": 0.3, "validation": 0.4},
        )
    )
    variance = 4 / 45 * 1e8  # of the square of a number that is uniform within ±100
    assert run.metrics["validation"]["loss"] == pytest.approx(
        run.metrics["test"]["mse"] / variance, rel=0.12
    )
    assert run.metrics["validation"]["loss"] < 0.8 * min(
        run.metrics["folds"][0]["history"]["validation"]
    )


def test_a_bootstrap_has_poisson_weights(monkeypatch):
    events = trainer_of(squares(model={"hidden": [4], "ensemble": 2}), monkeypatch).events
    weights = events.table.values["training_weight"][events.rows]
    assert [weights.mean(), weights.var(), (weights == 0).mean()] == pytest.approx(
        [1, 1, np.exp(-1)], abs=0.04
    )


def curve(events, seed, off=0.0):
    """Six numbers on a two-dimensional surface."""
    a, b, *rest = np.random.default_rng(seed).uniform(-1, 1, (3, events))
    columns = [a, b, a * b + off * rest[0], a * a, np.sin(2 * b), a - b]
    return {f"x{k}": c for k, c in enumerate(columns)} | {"event": np.arange(events)}


def test_an_autoencoder_flags_what_it_never_saw():
    samples = {
        "usual": curve(4000, 0),
        "odd": {"arrays": curve(500, 1, 1), "use": "test"},
        "same": {"arrays": curve(500, 2), "use": "test"},
    }
    model = {"type": "autoencoder", "latent": 2, "write_latent": True}
    run = hepnn.train({"samples": samples, "inputs": [f"x{k}" for k in range(6)], "model": model})
    test = run.metrics["test"]
    assert test["mse"] < 0.003
    assert test["classes"]["odd alone"]["auc"] > 0.95
    assert test["classes"]["same alone"]["auc"] == pytest.approx(0.5, abs=0.05)
    result = ntuple(run.path / "ntuples/usual/usual.root")
    assert result.fields[:3] == ["reconstruction_error", "latent_0", "latent_1"]
    assert set(result.fold.tolist()) == {0, 1, 2}
    assert np.mean(result.reconstruction_error) == pytest.approx(test["mse"], rel=1e-3)


def test_a_sparse_code_is_sparse():
    model = {"latent": 40, "sparsity": 0.05, "write_latent": True}
    workflow = {
        "samples": {"a": curve(4000, 0)},
        "inputs": [f"x{k}" for k in range(6)],
        "task": "reconstruct",
    }
    run = hepnn.train(workflow | {"model": model, **HOLD_OUT})
    result = run.predictor.predict(curve(1000, 5))
    code = np.array([result[f"latent_{k}"] for k in range(40)])
    assert code.mean() < 0.07
    assert (code < 0.1).mean() > 0.8
    assert result["reconstruction_error"].mean() < 0.05


@pytest.mark.parametrize("binary", [True, False])
def test_a_boltzmann_machine_raises_the_likelihood(binary):
    """The partition function is a sum over all states, or an integral over a grid."""
    torch.manual_seed(0)
    if binary:
        states = torch.tensor(list(product([0.0, 1.0], repeat=6)))
        patterns = torch.tensor([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [1, 0, 1, 0, 1, 0.0]])
        data = (patterns[torch.randint(3, (256,))] - (torch.rand(256, 6) < 0.03).float()).abs()
    else:
        states = torch.cartesian_prod(*[torch.linspace(-9, 9, 91)] * 2)
        data = torch.randn(256, 2) + 2.5 * (2 * torch.randint(2, (256, 1)) - 1)
    machine = BoltzmannMachine(torch.nn.Linear(data.shape[1], 6), binary, True)

    def likelihood():
        return (
            -machine.free_energy(data).mean() - (-machine.free_energy(states)).logsumexp(0)
        ).item()

    before = likelihood()
    machine.fit((data for _ in range(1500)), 1500)
    assert likelihood() > before + 1.5
    assert not binary or likelihood() > -2.6  # independent bits reach −3.8, and the truth −1.9


def test_an_autoencoded_layer_keeps_what_matters():
    torch.manual_seed(0)
    data = torch.randn(2000, 2) @ torch.randn(2, 30) + 0.5 * torch.randn(2000, 30)
    layer = torch.nn.Linear(30, 2)

    def unexplained():
        code = torch.nn.functional.pad(layer(data).detach(), (0, 1), value=1)
        return (code @ torch.linalg.lstsq(code, data).solution - data).square().mean()

    least = torch.linalg.svdvals(data - data.mean(0))[2:].square().sum() / data.numel()
    assert unexplained() > 1.2 * least
    denoise(layer, torch.nn.Identity(), (data[:512] for _ in range(800)), 800)
    assert unexplained() < 1.03 * least


@pytest.mark.parametrize("method", ["autoencoder", "rbm"])
def test_pretraining_uses_unlabelled_events_but_never_the_test_folds(method):
    def first_network(name, unlabelled):
        workflow = two_blobs(
            train={"steps": 10, "pretrain": {"method": method, "steps": 30, "samples": ["data"]}}
        )
        workflow["samples"]["data"] = {"arrays": unlabelled, "use": "data"}
        run = hepnn.train(workflow, name)
        fold = ntuple(run.path / "ntuples/data/data.root").fold.to_numpy()
        return (run.path / "model/fold0.safetensors").read_bytes(), fold

    data = blob(seed=5)
    weights, fold = first_network("a", data)
    assert first_network("b", data | {"x": data["x"] + 3 * (fold == 0)})[0] == weights
    assert first_network("c", data | {"x": data["x"] + 3 * (fold == 1)})[0] != weights


def test_a_student_follows_its_teacher():
    """The teacher never saw y, so a student that ignores y has it from the teacher."""
    workflow = two_blobs(train={"steps": 300})
    teacher = hepnn.train(
        workflow | {"inputs": ["x"], "model": {"hidden": [64]}, "split": {"folds": 2}}, "teacher"
    )
    student = hepnn.train(
        workflow
        | {
            "train": {"steps": 300, "teacher": {"run": "teacher", "truth": 0}},
            "split": {"validation": 0},
        },
        "student",
    )
    ours, theirs = (ntuple(run.path / "ntuples/signal/s.root") for run in (student, teacher))
    assert ours.fold.tolist() == theirs.fold.tolist()
    assert np.abs(ours.score - theirs.score).to_numpy().mean() < 0.01
    compared = student.metrics["distillation"]
    assert compared["teacher"]["auc"] == pytest.approx(teacher.metrics["test"]["auc"])
    assert compared["student"]["parameters"] == 33 < compared["teacher"]["parameters"]
    assert compared["student"]["latency"] > compared["student"]["time_per_event"] > 0
    with pytest.raises(hepnn.HepnnError, match="teacher's folds"):
        hepnn.train(workflow | {"train": {"teacher": "teacher"}, "split": {"folds": 3}}, "other")


def test_a_streamed_student_validates_on_the_count_that_was_asked_for():
    samples = {"signal": blob(6000, 1, 1), "background": blob(6000, 0, 2)}
    workflow = {"samples": samples, "inputs": ["x", "y"], "model": {"hidden": [4]}}
    hepnn.train(workflow | {"train": {"steps": 5}, "split": {"folds": 2}}, "teacher")
    streamed = {"memory": 1e-4, "split": {"validation": 2000}}
    student = hepnn.train(workflow | streamed | {"train": {"steps": 5, "teacher": "teacher"}})
    assert student.metrics["events_in_memory"] < 12_000
    for fold in student.metrics["folds"]:
        assert fold["validation_events"] == pytest.approx(2000, abs=150)


def test_the_distance_correlation_of_gaussians():
    """Székely, Rizzo and Bakirov give its closed form."""
    x, z = torch.randn(2, 3000, generator=torch.Generator().manual_seed(0))
    for rho in (0, 0.5, 0.9):
        top = (
            rho * np.arcsin(rho)
            + (1 - rho**2) ** 0.5
            - rho * np.arcsin(rho / 2)
            - (4 - rho**2) ** 0.5
            + 1
        )
        found = distance_correlation(x, rho * x + (1 - rho**2) ** 0.5 * z, torch.ones(3000))
        assert found.item() == pytest.approx(top / (1 + np.pi / 3 - 3**0.5), abs=0.03)
    # Weights that keep only the independent half of a mixture
    mixed, kept = torch.cat([x[:1500], z[1500:]]), (torch.arange(3000) >= 1500).float()
    assert abs(distance_correlation(x, mixed, kept)) < 0.003
    small = [
        distance_correlation(a, b, torch.ones(100))
        for a, b in zip(x.view(30, -1), z.view(30, -1), strict=True)
    ]
    assert abs(np.mean(small)) < 0.008


def test_decorrelation_flattens_the_background_and_reports_its_cost():
    samples = {"signal": blob(8000, 1, 1), "background": blob(8000, 0, 2)}
    workflow = {"samples": samples, "inputs": ["x", "y"], "model": {"hidden": [16]}, **HOLD_OUT}
    run = hepnn.train(workflow | {"train": {"decorrelate": {"y": 3}}})
    compared = run.metrics["decorrelation"]
    assert compared["without"]["auc"] == pytest.approx(norm.cdf(1), abs=0.02)
    assert compared["with"]["auc"] == pytest.approx(norm.cdf(0.5**0.5), abs=0.03)  # x alone
    assert (
        compared["with"]["shapes"]["y"]["distance"]
        < 0.1
        < 0.4
        < compared["without"]["shapes"]["y"]["distance"]
    )
    assert compared["cost"] == pytest.approx(compared["without"]["auc"] - compared["with"]["auc"])


def test_the_trees_score_as_in_xgboost():
    xgboost = pytest.importorskip("xgboost")
    from hepnn.models import BDT
    from hepnn.models.bdt import copy_trees

    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 4)).round(1).astype(np.float32)
    y = np.c_[x[:, 0] * x[:, 1], x[:, 2] > 0]
    x[random.random(x.shape) < 0.1] = np.nan
    booster = xgboost.train(
        {"max_depth": 5, "base_score": 0, "gamma": 0.3}, xgboost.DMatrix(x, y), 70
    )
    copy_trees(booster, trees := BDT(Layout(tuple("abcd")), 2, depth=5))
    np.testing.assert_allclose(
        trees({"features": torch.from_numpy(x)}), booster.predict(xgboost.DMatrix(x)), atol=2e-5
    )


def test_a_bdt_has_the_same_folds_and_signed_weights():
    pytest.importorskip("xgboost")
    signal, random = blob(20_000, seed=1), np.random.default_rng(0)
    signal["w"] = np.where((signal["x"] > 0) & (random.random(20_000) < 0.3), -1.0, 1.0)
    samples = {"signal": {"arrays": signal, "weight": "w"}, "b": blob(20_000, seed=2)}
    workflow = {"samples": samples, "inputs": ["x"]}
    trees = hepnn.train(workflow | {"model": "bdt"}, "trees").predictor.predict(signal)
    network = hepnn.train(workflow | {"train": {"steps": 2}}, "network").predictor.predict(signal)
    assert trees["fold"].tolist() == network["fold"].tolist()
    for side, density in ((signal["x"] < -0.2, 1 / 0.7), (signal["x"] > 0.2, 0.4 / 0.7)):
        assert trees["score"][side].mean() == pytest.approx(density / (density + 1), abs=0.03)


def test_a_bdt_regresses_and_tells_many_classes():
    pytest.importorskip("xgboost")
    assert (
        hepnn.train(squares(3000, model={"type": "bdt", "trees": 200}), "a").metrics["validation"][
            "loss"
        ]
        < 0.01
    )
    samples = {
        name: jets(500, scale, seed)
        for seed, (name, scale) in enumerate(zip("abc", (5, 40, 300), strict=True))
    }
    run = hepnn.train({"samples": samples, "inputs": ["Jet"], "model": "bdt", **HOLD_OUT}, "b")
    assert run.metrics["test"]["auc"] > 0.9


def test_train_share_sets_the_mixture_and_leaves_the_yields():
    samples = {
        "common": {"arrays": blob(4000, 3, 1), "label": "signal", "weight": 1000},
        "rare": {"arrays": blob(4000, -3, 2), "label": "signal", "train_share": 0.25},
        "background": {"generate": {"type": "vectors", "events": 8000, "ranges": {"x": [-6, 6]}}},
    }
    run = hepnn.train(
        {"samples": samples, "inputs": ["x"], "model": {"hidden": [32, 32]}, **HOLD_OUT}
    )
    scores = run.predictor.predict({"x": np.array([3.0, -3.0]), "event": np.arange(2)})["score"]
    density = np.array([0.75, 0.25]) * norm.pdf(0)
    assert scores == pytest.approx(density / (density + 1 / 12), abs=0.05)
    assert [run.metrics["samples"][name]["yield"] for name in ("common", "rare")] == [4e6, 4000]


def test_a_parameterised_network_scores_each_hypothesis():
    samples = {
        f"m{mass}": {
            "arrays": blob(3000, mass, 5 + seed),
            "label": "signal",
            "parameters": {"mass": mass},
            "weight": weight,
        }
        for seed, (mass, weight) in enumerate([(-1.5, 1), (1, 1000)])
    } | {"background": blob(6000)}
    run = hepnn.train(
        {"samples": samples, "inputs": ["x"], "model": {"hidden": [32, 32]}, **HOLD_OUT}
    )
    x = np.linspace(-1.5, 1.5, 7)
    result = run.predictor.predict({"x": x, "event": np.arange(7)})
    for name, mass in (("score_mass_m1p5", -1.5), ("score_mass_1", 1)):
        ratio = np.exp(mass * x - mass**2 / 2)
        assert result[name] == pytest.approx(ratio / (1 + ratio), abs=0.07)
        area = run.metrics["test"]["classes"][f"mass = {mass}"]["auc"]
        assert area == pytest.approx(norm.cdf(abs(mass) / 2**0.5), abs=0.025)
    written = ntuple(run.path / "ntuples/background/background.root")
    assert spearmanr(written.score_mass_m1p5, written.score_mass_1)[0] < -0.9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": {"pretrain": "rbm"}, "model": {}}, "multilayer perceptron"),
        ({"train": {"pretrain": {"samples": ["signal"]}}}, "isn't an unlabelled sample"),
        ({"train": {"teacher": "nowhere"}}, "isn't a finished run"),
        ({"model": {"type": "bdt"}}, "takes no 'steps'"),
        ({"task": "classify", "model": {"type": "autoencoder"}}, "reconstructs"),
        ({"model": {"type": "autoencoder", "latent": 2}}, "can copy"),
        ({"preset": "papr", "presets": {"paper": {}}}, "Did you mean 'paper'"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(hepnn.HepnnError, match=message):
        hepnn.train(two_blobs(**keys))


def test_an_azimuth_is_found_however_deep_it_is_defined():
    keys = {
        "samples": {"a": jets(300)},
        "select": "count(Jet) > 1",
        "inputs": ["Jet"],
        "train": {"steps": 2},
    }
    define = {"a": "Jet[0].phi", "b": "2 * a", "c": "delta_phi(Jet[0].phi, Jet[1].phi)"}
    for target, kind in (("b + 1", "dnn"), ("c", "interaction")):
        run = hepnn.train(keys | {"define": define, "targets": {"t": target}}, kind)
        assert run.metrics["model"]["type"] == kind
    assert cli("compare", "dnn", "interaction")[0] == 0


def test_a_decorrelated_bag_is_compared_with_a_bag():
    workflow = chessboard(model={"hidden": [3], "ensemble": 5})
    plain = hepnn.train(workflow | {"train": {"steps": 60}}, "plain")
    run = hepnn.train(workflow | {"train": {"steps": 60, "decorrelate": {"y": 3}}})
    without = run.metrics["decorrelation"]["without"]["auc"]
    assert without == pytest.approx(plain.metrics["test"]["auc"], abs=1e-6)
