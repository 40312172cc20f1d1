"""The default networks on toys whose best answer is known."""

import numpy as np
import pytest
import torch
from events import QUICK, blob, jets, write
from safetensors.torch import load_file
from scipy.stats import norm
from test_models import built, example

import hepnn
from hepnn.evaluation import auc
from hepnn.models import CNN, DNN, Image, Interaction, Layout, multiplicity, pretrained
from hepnn.models.codes import CodeEmbedding
from hepnn.models.patterns import find_patterns
from hepnn.models.scaling import Standardise


def fitted(signal, background, **options):
    x, y = np.r_[signal, background], np.arange(len(signal) + len(background)) < len(signal)
    weight = 1 / np.where(y, len(signal), len(background))  # as in a workflow's score
    model = hepnn.Classifier(random_state=0, **options).fit(x, y, sample_weight=weight)
    return lambda x: model.predict_proba(x)[:, 1]


def held_out_auc(x, y, **options):
    cut = 2 * len(y) // 3
    score = fitted(x[:cut][y[:cut]], x[:cut][~y[:cut]], **options)
    return auc(y[cut:], score(x[cut:])).value


def test_a_rare_signal_keeps_its_order_in_the_tail():
    random = np.random.default_rng(0)
    score = fitted(random.normal(5, 1, (200, 1)), random.normal(0, 1, (200_000, 1)))
    # The cut that keeps 70% of the signal leaves 4e-6 of the background.
    cut, x = norm.ppf(0.3, 5), np.linspace(-6, 9, 3001)[:, None]
    passing = score(x) >= score(np.array([[cut]]))
    assert norm.pdf(x[passing, 0]).sum() * 0.005 < 6e-6
    assert norm.pdf(x[passing, 0], 5).sum() * 0.005 == pytest.approx(0.7, abs=0.01)


@pytest.mark.parametrize("background", [1000, 500_000])
def test_more_background_does_not_hurt(background):
    random = np.random.default_rng(1)
    score = fitted(random.normal(1, 1, (50, 4)), random.normal(0, 1, (background, 4)))
    signal = np.arange(10_000) < 5000
    assert (
        auc(signal, score(random.normal(signal[:, None], 1, (10_000, 4)))).value > 0.885
    )  # best: 0.921


@pytest.mark.parametrize("model", [{}, {"hidden": [16]}])
def test_a_flag_of_a_very_rare_signal_is_used(model):
    random = np.random.default_rng(2)
    signal, background = (np.c_[random.normal(size=n), np.full(n, n == 16)] for n in (16, 300_000))
    score = fitted(signal, background, model=model)
    assert score(np.array([[0.0, 1]])) > 0.8 > 0.2 > score(np.array([[0.0, 0]]))


def test_outliers_do_not_flatten_an_input_of_a_regression():
    random = np.random.default_rng(3)
    x = random.uniform(1, 3, (6000, 2))
    y = x[:, 0] ** 2 * 0.5 + x[:, 1] + random.normal(0, 0.1, 6000)
    x[:3, 0] = 1e4
    model = hepnn.Regressor(random_state=0).fit(x[:5000], y[:5000])
    assert np.mean((model.predict(x[5000:]) - y[5000:]) ** 2) < 0.013  # the noise alone: 0.010


def test_each_value_of_a_code_is_learned_and_a_new_one_is_harmless():
    random = np.random.default_rng(4)
    shares, code = random.beta(3, 3, 300), random.integers(300, size=20_000)
    x, y = np.c_[7 * code, random.normal(size=20_000)], random.random(20_000) < shares[code]
    score = fitted(x[:14_000][y[:14_000]], x[:14_000][~y[:14_000]])
    best = auc(y[14_000:], shares[code[14_000:]]).value
    assert auc(y[14_000:], score(x[14_000:])).value > best - 0.035
    assert abs(score(np.array([[1001, 0], [np.nan, 0]])) - 0.5).max() < 0.25


@pytest.mark.parametrize("seed", range(5))
def test_neither_counts_nor_noise_are_taken_for_codes_or_patterns(seed):
    random = torch.Generator().manual_seed(seed)
    labels = (torch.rand(8000, generator=random) < 0.5 / 3**seed).long()
    counts = torch.poisson((20.0 + 4 * labels)[:, None].expand(-1, 6), generator=random)
    codes = CodeEmbedding(3)
    codes.find(counts, labels)
    assert not len(codes.columns)
    assert not find_patterns(torch.randint(32, (12, 8000), generator=random), labels.float(), 32)


def test_a_few_useful_inputs_are_found_among_hundreds():
    random = np.random.default_rng(5)
    y, x = random.random(6000) < 0.5, random.normal(size=(6000, 420))
    x[:, :4] += 0.7 * y[:, None]
    assert held_out_auc(x, y) > 0.8  # the best is 0.839


@pytest.mark.parametrize("cells", [8, 11])
def test_a_checkerboard_is_learned(cells):
    random = np.random.default_rng(6)
    x = random.random((15_000, 4))
    y = ((x[:, 1:3] * cells).astype(int).sum(1) % 2 == 1) ^ (random.random(15_000) < 0.1)
    assert held_out_auc(x, y) > 0.88  # the best is 0.9


def test_a_narrow_ratio_is_resolved():
    random = np.random.default_rng(7)
    p, y = 20 + random.exponential(40, 15_000), random.random(15_000) < 0.5
    assert (
        held_out_auc(np.c_[p, p * random.normal(1, np.where(y, 0.005, 0.02))], y) > 0.825
    )  # 0.844


def test_a_long_tail_of_an_input_stays_linear_in_a_regression():
    x, scaling = torch.randn(5000, 1, generator=torch.Generator().manual_seed(0)), Standardise(1)
    scaling.calibrate(x := (2.5 * x).exp())
    torch.testing.assert_close(scaling(x), (x - x.mean()) / x.std(correction=0))


def test_a_variation_leaves_a_missing_value_missing():
    tables = [blob(300, shift, shift) for shift in (2, 0)]
    for table in tables:
        table["x"][::2] = -999
    samples = dict(zip(("signal", "b"), tables, strict=True))
    keys = {"missing": [-999], "variations": {"scale": {"replace": {"x": "1.01 * x"}}}}
    scores = hepnn.train({"samples": samples, "inputs": ["x", "y"], **keys, **QUICK}).scores("b")
    same = np.asarray(scores["score"] == scores["score__scale"])
    assert same[::2].all()
    assert not same[1::2].all()


@pytest.mark.parametrize("size", [4, 14, 60])
@pytest.mark.parametrize("packed", [True, False])
def test_splitting_a_batch_by_multiplicity_changes_no_score_or_gradient(size, packed, monkeypatch):
    layout, batch = example(size, rows=70)
    network, results = built(Interaction, layout, batch, nodes=8, message=4, packed=packed), []
    for call in (0, 10**9):
        monkeypatch.setattr(multiplicity, "CALL", call)
        network.zero_grad()
        (scores := network(batch)).sum().backward()
        results.append([scores, *(p.grad for p in network.parameters())])
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


def test_a_dnn_scores_the_same_without_the_empty_columns():
    layout, batch = example(9, rows=200)
    network = built(DNN, layout, batch)
    short = {name: x[1::10] for name, x in batch.items()}  # one jet each
    with torch.inference_mode():
        skipping = network(short)
    torch.testing.assert_close(skipping, network(short), atol=1e-5, rtol=0)


def test_a_narrow_image_has_the_right_gradient_in_bfloat16():
    batch, gradients = {"features": torch.zeros(64, 0), "strip": torch.rand(64, 16, 2)}, []
    network = built(CNN, Layout(images=(Image("strip", 16, 2),)), batch)
    for mixed in (False, True):
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, mixed):
            network(batch).sum().backward()
        gradients.append([p.grad.clone() for p in network.parameters()])
    for exact, rounded in zip(*gradients, strict=True):
        assert (exact - rounded).norm() <= 0.2 * exact.norm()


def with_jets(**train):
    return {
        "samples": {"signal": write("s.root", jets(300, 60, 1)), "b": write("b.root", jets(300))},
        "particles": {"jets": {"from": "Jet", "attributes": ["btag"]}},
        "inputs": ["jets", "rho"],
        "train": train,
    }


@pytest.mark.parametrize(
    ("train", "model", "starts"),
    [({}, {}, True), ({"start_from": "None"}, {}, False), ({}, {"depth": 2}, False)],
)
def test_the_default_particle_network_starts_pretrained(train, model, starts):
    fold = next(iter(hepnn.folds(with_jets(**train) | {"model": model})))
    name = "body.blocks.0.own.weight"
    assert (
        torch.equal(fold.network.state_dict()[name], load_file(pretrained.WEIGHTS)[name]) == starts
    )


def test_a_random_start_is_kept_in_the_run(tmp_path):
    for start, expected in ((None, True), ("none", False)):
        run = hepnn.train(with_jets(steps=2, start_from=start), tmp_path / str(expected))
        assert run.metrics["model"]["pretrained"] is expected
    assert "start_from: none" in (run.path / "workflow.yaml").read_text()
