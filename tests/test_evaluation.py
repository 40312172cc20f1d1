import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from hepnn.evaluation import (
    asimov,
    auc,
    best_cut,
    confusion_matrix,
    kolmogorov_smirnov,
    mean_auc,
    residual_summary,
    roc_curve,
)


@given(
    st.lists(
        st.tuples(st.booleans(), st.integers(0, 4), st.sampled_from([-0.5, 0.5, 1, 3])), min_size=2
    )
)
def test_signed_auc_with_ties_is_the_sum_over_pairs(events):
    label, score, weight = map(np.array, zip(*events, strict=True))
    assume(weight[label].sum() > 0 and weight[~label].sum() > 0)
    wins = (np.sign(score[label][:, None] - score[~label]) + 1) / 2
    expected = weight[label] @ wins @ weight[~label] / weight[label].sum() / weight[~label].sum()
    assert auc(label, score, weight).value == pytest.approx(expected)


def toy(seed, events=4000):
    random = np.random.default_rng(seed)
    label = random.random(events) < 0.3
    return (
        label,
        random.normal(label),
        random.exponential(size=events) * random.choice([-1, 1], events, p=[0.1, 0.9]),
    )


def test_against_scikit_learn():
    label, score, weight = toy(0)
    assert auc(label, score, abs(weight)).value == pytest.approx(
        roc_auc_score(label, score, sample_weight=abs(weight))
    )
    random = np.random.default_rng(0)
    classes, shares = random.integers(0, 3, 500), random.dirichlet([1, 1, 1], 500)
    assert mean_auc(classes, shares).value == pytest.approx(
        roc_auc_score(classes, shares, multi_class="ovr")
    )


@pytest.mark.parametrize(
    ("figure", "truth"),
    [
        (auc, stats.norm.cdf(1 / math.sqrt(2))),
        (lambda *events: roc_curve(*events).background_efficiency(0.5), stats.norm.sf(1)),
        (lambda _, x, w: residual_summary(0, x - _, w)["resolution"], 1),
        (lambda _, x, w: residual_summary(0, x - _, w)["bias"], 0),
    ],
)
def test_errors_match_the_spread_of_toys(figure, truth):
    values, errors = np.array([figure(*toy(seed)) for seed in range(300)]).T
    assert values.mean() == pytest.approx(truth, abs=4 * values.std() / math.sqrt(300))
    assert errors.mean() == pytest.approx(values.std(), rel=0.13)


def test_asimov():
    assert asimov(10, 10) == pytest.approx(math.sqrt(2 * (20 * math.log(2) - 10)))
    assert asimov(1, 1e4, 0.01) == pytest.approx(1 / math.sqrt(2e4), rel=1e-3)


def test_a_useless_score_gains_no_significance():
    gains = []
    for seed in range(40):
        label, _, weight = toy(seed)
        noise = np.random.default_rng(seed + 100).random(len(label))
        weight = weight * np.where(label, 0.01, 1)
        gains.append(
            best_cut(label, noise, weight).significance.value
            / asimov(weight[label].sum(), weight[~label].sum())
        )
    assert np.mean(gains) <= 1


def test_kolmogorov_smirnov_against_scipy():
    first, second = np.random.default_rng(1).normal([[0], [0.06]], 1, (2, 3000))
    theirs = stats.ks_2samp(first, second)
    assert kolmogorov_smirnov(first, second) == pytest.approx(
        (theirs.statistic, theirs.pvalue), rel=0.02
    )


def test_confusion_keeps_the_sign():
    matrix = confusion_matrix([0, 0, 0, 1], [0, 1, 1, 1], 2, [3, 2, -1, 5])
    assert [[cell.value for cell in row] for row in matrix] == [[0.75, 0.25], [0, 1]]


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=2, max_size=40))
def test_single_precision_scores_rank_as_double_ones_do(scores):
    signal, weights = np.arange(len(scores)) % 2, np.arange(len(scores)) + 1.0
    single, double = (roc_curve(signal, np.array(scores, kind), weights) for kind in ("f4", "f8"))
    assert single.thresholds[1:].tolist() == sorted(set(scores), reverse=True)
    assert single.signal.weight.tolist() == double.signal.weight.tolist()
    assert single.auc == double.auc
