"""From the score to a result: bins, fits, reweighting and sWeights.

Usage: analysis.py [bins] [coverage] [many] [cabinetry] [reweighting] [sweights]
"""

import json
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import uproot
from harness import heading, peer_modules, row
from scipy.integrate import quad
from scipy.stats import multivariate_normal, norm

import hepnn
from hepnn.evaluation import auc
from hepnn.fits.fit import inferred
from hepnn.fits.inference import Profile
from hepnn.fits.likelihood import likelihood_of

QUICK = {"model": {"hidden": [8]}, "train": {"steps": 100}}


def trained(workflow):
    with mock.patch("hepnn.runs.train.write_report"):
        return hepnn.train(workflow, folder / "run", overwrite=True)


def fitted(run):
    with mock.patch("hepnn.fits.fit.write_fit_report"):
        return run.fit(overwrite=True).metrics


def seconds(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def unbinned(shift, signal, background):
    def density(x):
        s, b = signal * norm.pdf(x, shift), background * norm.pdf(x)
        return 2 * ((s + b) * np.log1p(s / b) - s)

    return np.sqrt(quad(density, -8, 12)[0])


def bins():
    """10 signal events over 300, in two unit Gaussians."""
    sizes = (2000, 20_000, 200_000)
    heading("Expected over unbinned significance: mean and highest of 5", "Shift", *sizes)
    for shift in (1, 2, 3):
        cells = []
        for events in sizes:
            ratios = []
            for random in map(np.random.default_rng, range(5)):
                samples = {
                    name: {
                        "arrays": {"x": random.normal(x, 1, events)},
                        "scale_factors": n / events,
                    }
                    for name, x, n in (("signal", shift, 10), ("background", 0, 300))
                }
                workflow = {"samples": samples, "inputs": ["x"], "templates": {"variable": "x"}}
                found = fitted(trained(workflow | QUICK))["expected_significance"]
                ratios.append(found / unbinned(shift, 10, 300))
            cells.append(f"{np.mean(ratios):.3f}, {max(ratios):.3f}")
        row(shift, *cells)


def analysis(datasets, variations, events=5000):
    """Ten processes, two regions of ten bins. A tenth of the variations change an input."""
    random, samples = np.random.default_rng(0), {}
    for k in range(datasets):
        columns = dict(zip("xy", random.normal(1.5 * (k == 0), 1, (2, events)), strict=True))
        with uproot.recreate(path := folder / f"{datasets}-{k}.root") as file:
            file.mktree("Events", columns | {"event": np.arange(events) + k * events})
        kind = {"process": f"p{k % 9}", "label": "background"} if k else {"label": "signal"}
        samples[f"d{k}"] = {
            "files": str(path),
            "scale_factors": 0.5 / datasets if k else 0.01,
            **kind,
        }
    varied = {}
    for k, (side, sign) in product(range(variations // 2), (("Up", 1), ("Down", -1))):
        shift = f"{sign * 0.02} * sin({1 + k / 20} * y + {k})"
        varied[f"v{k}{side}"] = (
            {"multiply": f"1 + {shift}"} if k % 10 else {"replace": {"x": f"x + {shift}"}}
        )
    templates = {"bins": 10, "regions": {"low": "y < 0.5", "high": "y >= 0.5"}}
    return {
        "samples": samples,
        "inputs": ["x", "y"],
        "variations": varied,
        "templates": templates,
    } | QUICK


def workspace(run):
    return json.loads((run.templates(overwrite=True).path / "workspace.json").read_text())


def infer(content):
    with likelihood_of(content) as likelihood:
        return inferred(likelihood, False)[0]


def many():
    heading(
        "Seconds, with 5,000 events in each dataset",
        "Datasets",
        "Variations",
        "train",
        "templates",
        "The fits alone",
        "fit",
    )
    for size in ((15, 24), (30, 24), (60, 24), (60, 50), (60, 100)):
        run, training = seconds(
            lambda x: hepnn.train(x, folder / "run", overwrite=True), analysis(*size)
        )
        content, filling = seconds(workspace, run)
        times = training, filling, seconds(infer, content)[1], seconds(run.fit)[1]
        row(*size, *(f"{x:.1f}" for x in times))


def coverage():
    heading("Toys whose interval holds the true μ, of 1,000", "μ", "68.3%", "95.4%")
    random = np.random.default_rng(0)
    with likelihood_of(workspace(trained(analysis(10, 8)))) as likelihood:
        config = likelihood.config
        widths = np.concatenate([config.param_set(name).width() for name in config.auxdata_order])
        for strength in (0.3, 1, 3):
            truth = likelihood.at_strength(likelihood.nominal, strength)
            counts, constraints = np.split(likelihood.expected(truth), [config.nmaindata])
            toys = (
                np.r_[random.poisson(counts), random.normal(constraints, widths)]
                for _ in range(1000)
            )
            distances = np.array(
                [Profile(likelihood, toy, truth).distance(strength) for toy in toys]
            )
            row(strength, *(f"{np.mean(distances < x):.1%}" for x in (1, 2)))


def cabinetry():
    """Its ranking refits every parameter four times, so it is left out of the peer's time. On pyhf's
    torch back end it is slower than on NumPy."""
    sys.path.append(str(peer_modules("cabinetry", "cabinetry==0.6.0", "iminuit", "tabulate")))
    import cabinetry as peer

    heading("One workspace of 12 variations", "Tool", "Significance", "Limit", "Bands", "Seconds")
    content = workspace(trained(analysis(10, 12)))
    found, taken = seconds(infer, content)
    numbers = found["expected_significance"], found["expected_limit_bands"]

    def show(name, significance, limits, taken):
        row(name, f"{significance:.3f}", f"{limits[2]:.4f}", np.round(limits, 3), f"{taken:.1f}")

    show("hepnn, with the ranking", *numbers, taken)
    model, data = peer.model_utils.model_and_data(content)
    start = time.perf_counter()
    asimov = peer.model_utils.asimov_data(model, poi_value=1.0)
    significance = peer.fit.significance(model, asimov).observed_significance
    limits = peer.fit.limit(
        model, data, bracket=(0.3 * numbers[1][0], 2 * numbers[1][4])
    ).expected_limit
    show("cabinetry", significance, limits, time.perf_counter() - start)


def reweighting():
    """Two correlated Gaussians in five dimensions. The peer's best setting is chosen on the truth."""
    sys.path.append(str(peer_modules("hep_ml", "hep_ml==0.8.0")))
    from hep_ml.reweight import GBReweighter

    heading(
        "Mean absolute error of the factors, on new events", "Events", "Method", "Error", "Seconds"
    )
    original = multivariate_normal(np.zeros(5), 0.8 * np.eye(5) + 0.2, seed=1)
    target = multivariate_normal([0.3, -0.2, 0.1, 0.2, 0], 0.65 * np.eye(5) + 0.25, seed=2)
    new = original.rvs(50_000)
    ratio = target.pdf(new) / original.pdf(new)

    def columns(x):
        return dict(zip("abcde", x.T.copy(), strict=True))

    def error(factors):
        return np.abs(factors / factors.mean() - ratio).mean()

    for events in (4000, 40_000):
        first, second = original.rvs(events), target.rvs(events)
        samples = {"original": columns(first), "target": columns(second)}
        run, taken = seconds(
            trained, {"task": "reweight", "samples": samples, "inputs": list("abcde")}
        )
        row(
            events,
            "hepnn",
            f"{error(run.predictor.predict(columns(new))['reweight']):.3f}",
            f"{taken:.0f}",
        )
        trials = []
        for trees, depth, rate in ((40, 3, 0.2), (150, 4, 0.1), (150, 2, 0.1), (300, 3, 0.05)):
            peer = GBReweighter(
                trees, rate, depth, 200, gb_args={"subsample": 0.5, "random_state": 0}
            )
            taken = seconds(peer.fit, first, second)[1]
            trials.append(
                (error(peer.predict_weights(new)), f"{trees} trees of depth {depth}", taken)
            )
        best = min(trials)
        row(events, f"GBReweighter, {best[1]}", f"{best[0]:.3f}", f"{best[2]:.0f}")


def candidates(events, share, seed):
    """A mass peak on a flat background, and six inputs that are independent of the mass."""
    random = np.random.default_rng(seed)
    truth = random.random(events) < share
    mass = np.where(truth, random.normal(0, 0.1, events), random.uniform(-1, 1, events))
    shapes = np.array([norm.pdf(mass, 0, 0.1), np.full(events, 0.5)])
    shapes /= events * np.array([share, 1 - share]) @ shapes
    weights = dict(
        zip(("signal_sw", "background_sw"), np.linalg.solve(shapes @ shapes.T, shapes), strict=True)
    )
    x = random.normal(0.5 * truth, 1 - 0.2 * truth, (6, events))
    return (
        dict(zip("abcdef", x, strict=True)) | weights | {"truth": truth, "event": np.arange(events)}
    )


def sweights():
    heading(
        "AUC on 100,000 new events, by their true class",
        "Candidates",
        "Signal",
        "Truth",
        "sWeights",
        "Error of a test on as many",
    )
    for events, share in ((20_000, 0.3), (100_000, 0.3), (100_000, 0.05)):
        with uproot.recreate(path := folder / f"{events}-{share}.root") as file:
            file.mktree("Events", candidates(events, share, 0))
        new, areas = candidates(100_000, 0.5, 1), []
        for samples in (
            {"signal": {"select": "truth"}, "background": {"select": "not truth"}},
            {name: {"weight": f"{name}_sw"} for name in ("signal", "background")},
        ):
            samples = {name: own | {"files": str(path)} for name, own in samples.items()}
            run = trained({"samples": samples, "inputs": list("abcdef")})
            areas.append(f"{auc(new['truth'], run.predictor.predict(new)['score']).value:.4f}")
        row(events, f"{share:.0%}", *areas, f"{run.metrics['test']['auc_error']:.4f}")


with tempfile.TemporaryDirectory() as scratch:
    folder, parts = Path(scratch), (bins, coverage, many, cabinetry, reweighting, sweights)
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part()
