"""The workspace in pyhf, with its plain defaults, against closed forms."""

import json
import math
from pathlib import Path
from statistics import NormalDist

import hist
import numpy as np
import pytest
from events import QUICK, blob, ntuple, two_blobs, write

import hepnn
from hepnn.fits.templates import templates
from hepnn.workflow.nuisances import nuisances
from hepnn.writers.templates import Channel
from hepnn.writers.workspace import Workspace

pyhf = pytest.importorskip("pyhf")


def write_workspace(channels, signals, path, parameters=None):
    names = (v for c in channels.values() for own in c.processes.values() for v in own if v)
    Workspace(channels, signals, parameters or nuisances(list(dict.fromkeys(names)))).write(path)


def template(values, variances=None):
    filled = hist.Hist.new.Reg(len(values), 0, 1, flow=False).Weight()
    filled[...] = np.c_[values, np.abs(values) if variances is None else variances]
    return filled


def exact(values):
    return template(values, np.zeros(len(values)))


def workspace(signal, *backgrounds, data=None):
    """Each process is a histogram, or {variation: histogram}."""
    processes = {"s": signal} | {f"b{k}": own for k, own in enumerate(backgrounds)}
    processes = {k: own if isinstance(own, dict) else {"": own} for k, own in processes.items()}
    channel = Channel(processes, None if data is None else template(data))
    write_workspace({"all": channel}, {"s"}, Path("workspace.json"))
    return opened("workspace.json")


def opened(path):
    space = pyhf.Workspace(json.loads(Path(path).read_text()))
    model = space.model()
    return model, space.data(model)


def expected(model, **values):
    point = np.ones(model.config.npars) * model.config.suggested_init()
    for name, value in values.items():
        point[model.config.par_slice(name)] = value
    return model.expected_actualdata(point)


def cls(strength, model, data):
    return float(pyhf.infer.hypotest(strength, data, model))


def asimov_cls(chi):
    """Of the background alone, where the signal is `chi` standard deviations."""
    return math.erfc(chi / 2**0.5)


def significance(model):
    data = np.r_[expected(model, mu=1), model.config.auxdata]
    return -NormalDist().inv_cdf(float(pyhf.infer.hypotest(0, data, model, test_stat="q0")))


@pytest.mark.parametrize("size", [0.01, 1, 100, 1000, 100_000])
def test_the_limit_in_events_does_not_follow_the_size_of_the_signal(size):
    model, data = workspace(template([size], [size**2 / 1e4]), template([100], [900]))
    assert cls(62 / size, model, data) == pytest.approx(asimov_cls(62 / 1000**0.5), rel=0.02)
    assert model.config.suggested_bounds()[model.config.poi_index][1] > 200 / size


@pytest.mark.parametrize("size", [1, 1000, 100_000])
def test_an_excess_is_fitted_whatever_the_size_of_the_signal(size):
    model, data = workspace(exact([size]), template([100], [900]), data=[400])
    fitted = pyhf.infer.mle.fit(data, model)[model.config.poi_index]
    assert fitted * size == pytest.approx(300, rel=0.01)


def test_a_negative_or_empty_process_keeps_the_total_and_its_error():
    model, data = workspace(
        exact([50, 0]), template([120, 7], [500, 7]), template([-20, 0], [400, 0])
    )
    assert expected(model, mu=0) == pytest.approx([100, 7])
    assert cls(62 / 50, model, data) == pytest.approx(0.05, rel=0.02)


@pytest.mark.parametrize("weight", [0.1, 1, 5])
def test_a_bin_without_background_is_as_uncertain_as_no_simulated_event(weight):
    model, data = workspace(exact([0, 6]), template([50 * weight, 0], [50 * weight**2, 0]))
    on_off = (2 * 6 * math.log(1 + 1 / weight)) ** 0.5
    assert significance(model) == pytest.approx(on_off, rel=0.03)
    assert cls(1, model, data) == pytest.approx(asimov_cls(12**0.5), rel=0.15)


def test_data_where_nothing_is_predicted_does_not_move_the_signal():
    model, data = workspace(exact([10, 0]), template([100, 0]), data=[110, 4])
    fitted, value = pyhf.infer.mle.fit(data, model, return_fitted_val=True)
    assert np.isfinite(value)
    assert fitted[model.config.poi_index] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("up", "down"),
    [([105, 52], [96, 49]), ([160, 80], [40, 20]), ([100, 95], [100, 10]), ([30, 5], [40, 12])],
    ids=["small", "rate", "shape", "one-sided"],
)
def test_the_model_gives_each_template_at_one_sigma_and_stays_positive(up, down):
    background = {"": template([100, 50]), "xUp": template(up), "xDown": template(down)}
    model, _ = workspace(exact([1, 5]), background)
    for pull, values in ((0, [100, 50]), (1, up), (-1, down)):
        assert expected(model, mu=0, x=pull) == pytest.approx(values)
    assert min(expected(model, mu=0, x=pull).min() for pull in np.linspace(-5, 5, 101)) > 0


@pytest.mark.parametrize("names", ["JER__1up JER__1down", "jerup jerdown", "muUp muDown"])
def test_a_pair_is_one_parameter_beside_the_signal_strength(names):
    up, down = names.split()
    background = {"": exact([1e4]), up: exact([1.01e4]), down: exact([0.99e4])}
    model, data = workspace(exact([100]), background)
    assert len([name for name in model.config.parameters if "staterror" not in name]) == 2
    assert cls(1.96 * 2**0.5, model, data) == pytest.approx(0.05, rel=0.03)


def test_no_parameter_takes_the_name_of_another():
    names = ["mu", "mu_syst", "staterror_all", "staterror_all_signal", "pileup", "pileupUp"]
    model, _ = workspace(
        template([5]), {"": template([100])} | {name: template([101]) for name in names}
    )
    assert model.config.npars == len(names) + 3


@pytest.mark.parametrize("seed", range(30))
def test_sparse_histograms_give_a_finite_likelihood_and_a_fit(seed):
    model, data, total, blind = random_workspace(seed)
    low, high = np.transpose(model.config.suggested_bounds())
    random = np.random.default_rng(seed)
    for _ in range(20):
        near = np.clip(random.uniform(-1, 1, len(low)), low, high)
        point = np.choose(
            random.integers(0, 4, len(low)), [low, high, near, random.uniform(low, high)]
        )
        assert np.isfinite(model.logpdf(point, data)).all()
    assert expected(model, mu=0) == pytest.approx(total, abs=0.0031)
    _, best = pyhf.infer.mle.fit(data, model, return_fitted_val=True)
    _, no_signal = pyhf.infer.mle.fixed_poi_fit(0, data, model, return_fitted_val=True)
    assert best < no_signal + 0.02
    assert not blind or best > no_signal - 0.02


def random_workspace(seed):
    """A few simulated events with signed weights, whose variations move, lose and gain some."""
    random = np.random.default_rng(seed)
    bins = random.integers(1, 6)

    def process():
        weight, mean = 10 ** random.uniform(-1.5, 1), random.choice([0, 0.5, 3, 100], bins)
        positive, negative = random.poisson(mean), random.poisson(0.2 * np.minimum(mean, 3))
        own = {"": template(weight * (positive - negative), weight**2 * (positive + negative))}
        for name in ("aUp", "aDown", "bUp", "bDown", "lone"):
            moved = random.poisson(0.5, bins) - random.poisson(0.5, bins) * (positive > 0)
            factor = random.choice([1, 1, 0.9, 1.1, 0.02, 3])
            if random.random() < 0.7:
                own[name] = template(factor * (own[""].values() + weight * moved))
        return own

    processes = [process() for _ in range(random.integers(2, 5))]
    total = np.maximum(sum(own[""].values() for own in processes[1:]), 0)
    data = random.poisson(total + 0.5) if random.random() < 0.5 else None
    return *workspace(*processes, data=data), total, data is None


def test_a_bin_that_only_a_variation_fills(no_report):
    random, samples = np.random.default_rng(1), {}
    for name, top, factor in (("signal", 0.75, 0.04), ("background", 0.55, 1)):
        table = {"event": np.arange(800), "x": random.normal(top, 1, 800)}
        path = write(f"{name}.root", table | {"m": np.linspace(0, top, 800)})
        samples[name] = {"files": path, "scale_factors": factor}
    variations = {
        "scaleUp": {"replace": {"m": "1.1 * m"}},
        "scaleDown": {"replace": {"m": "0.9 * m"}},
    }
    keys = {"inputs": ["x"], "variations": variations, "templates": {"variable": "m"}}
    filled = templates(hepnn.train({"samples": samples, **keys, **QUICK}).path)
    background = filled.channels["all"].processes["background"]
    assert (background[""].values()[6], background["scaleUp"].values()[6]) == (0, 7)
    assert "signal but no simulated background in bin 7, 8" in " ".join(filled.warnings)
    model, data = opened(filled.path / "workspace.json")
    assert pyhf.infer.mle.fit(data, model)[model.config.poi_index] == pytest.approx(0, abs=0.01)
    assert cls(1, model, data) == pytest.approx(0.0004, rel=0.3)


def test_a_signal_too_small_for_the_minimiser_is_flagged(no_report):
    workflow = two_blobs()
    workflow["samples"]["signal"] = {"files": "s.root", "scale_factors": 1e-6}
    assert "The error on mu is about" in " ".join(templates(hepnn.train(workflow).path).warnings)


def test_templates_that_nothing_normalises_are_flagged(no_report):
    workflow = two_blobs(report={"yields": [10, 100]})
    data = {"files": write("d.root", blob(seed=3)), "use": "data"}
    workflow["samples"] = {"data": data, **workflow["samples"]}
    checks = templates(hepnn.train(workflow).path).checks
    assert [check.result for check in checks if check.name == "Yields"] == ["failed"]


def test_do_is_a_side():
    assert nuisances(["window_up", "JESup", "window_do", "JESdo"]) == {
        "window": {"up": "window_up", "down": "window_do"},
        "JES": {"up": "JESup", "down": "JESdo"},
    }


def test_a_parameterised_run_is_fitted_for_one_hypothesis(no_report):
    workflow = two_blobs()
    del workflow["samples"]["signal"]
    for mass in (3, 5):
        path = write(f"{mass}.root", blob(shift=mass - 4, seed=mass))
        workflow["samples"][f"m{mass}"] = {"files": path, "label": "s", "parameters": {"m": mass}}
    run = hepnn.train(workflow)
    with pytest.raises(hepnn.HepnnError, match=r"among m3, m5, as with --set templates\.signal"):
        templates(run.path)
    filled = templates(run.path, overrides=["templates.signal=m5"]).channels["all"].processes
    scores = ntuple(run.path / "ntuples/m5/5.root")["score_m_5"].to_numpy()
    assert filled["m5"][""].values() == pytest.approx(np.histogram(scores, 10, (0, 1))[0])
