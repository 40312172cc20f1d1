"""`hepnn fit`: against pyhf's own inference, closed forms and toys."""

import json
from pathlib import Path

import numpy as np
import pytest
import uproot
from events import QUICK, blob, cli, write
from scipy.integrate import quad
from scipy.stats import norm

import hepnn
from hepnn.core.errors import HepnnError
from hepnn.evaluation import asimov
from hepnn.fits.fit import inferred
from hepnn.fits.inference import Profile
from hepnn.fits.likelihood import likelihood_of
from hepnn.writers.datacard import write_datacard
from hepnn.writers.templates import Channel, as_histogram
from hepnn.writers.workspace import Workspace

pyhf = pytest.importorskip("pyhf")
pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("hepnn.fits.fit.write_fit_report", lambda *_: None)


def template(*values, error=0.02):
    return as_histogram(
        np.arange(len(values) + 1), np.array(values), np.square(error * np.array(values))
    )


def model(data=None, floating=()):
    background = {
        "": template(300, 80, 20),
        "tiltUp": template(295, 84, 23),
        "tiltDown": template(304, 77, 18),
    }
    processes = {
        "s": {"": template(3, 9, 14), "lumi": template(3.3, 9.9, 15.4)},
        "b": background | {"lumi": template(330, 88, 22)},
    }
    parameters = {"tilt": {"up": "tiltUp", "down": "tiltDown"}, "lumi": {"up": "lumi"}}
    channel = Channel(processes, data and template(*data))
    return Workspace({"all": channel}, {"s"}, parameters, {"lumi": 1.1}, floating).content


@pytest.mark.parametrize("data", [(310, 95, 38), (305, 70, 14)], ids=["excess", "deficit"])
def test_the_results_are_those_of_pyhf(data):
    with likelihood_of(content := model(data)) as likelihood:
        found, _ = inferred(likelihood, True)
    assert pyhf.tensorlib.name == "numpy"
    space = pyhf.Workspace(content)
    pdf = space.model()
    seen = space.data(pdf)
    assert pyhf.infer.hypotest(found["observed_limit"], seen, pdf) == pytest.approx(0.05, abs=1e-3)
    for band, limit in enumerate(found["expected_limit_bands"]):
        expected = pyhf.infer.hypotest(limit, seen, pdf, return_expected_set=True)[1]
        assert expected[band] == pytest.approx(0.05, abs=1e-3)
    p_values = pyhf.infer.hypotest(0, seen, pdf, test_stat="q0", return_expected=True)
    assert [found[f"{x}_significance"] for x in ("observed", "expected")] == pytest.approx(
        norm.isf(p_values), abs=0.02
    )


@pytest.mark.parametrize("size", [1e-3, 1, 1e4])
def test_a_count_with_an_uncertain_background_has_its_closed_form(size):
    processes = {"s": {"": template(size * 1e3, error=0)}, "b": {"": template(1e6, error=0.001)}}
    with likelihood_of(Workspace({"all": Channel(processes)}, {"s"}, {}).content) as likelihood:
        found, _ = inferred(likelihood, False)
    error = np.sqrt(2e6) / (size * 1e3)
    assert found["expected_limit"] == pytest.approx(1.96 * error, rel=0.005)
    assert "observed_limit" not in found
    if size == 1:
        assert found["expected_significance"] == pytest.approx(1 / error, rel=0.002)
        assert found["ranking"][0]["impact_up"] == pytest.approx(-1, rel=0.01)


def test_the_interval_covers_in_toys():
    random, covered = np.random.default_rng(0), []
    with likelihood_of(model()) as likelihood:
        truth = likelihood.at_strength(likelihood.nominal, 1.5)
        mean = likelihood.expected(truth)
        order = likelihood.config.auxdata_order
        widths = np.concatenate([likelihood.config.param_set(name).width() for name in order])
        for _ in range(150):
            data = np.r_[random.poisson(mean[:3]), random.normal(mean[3:], widths)]
            covered.append(Profile(likelihood, data, truth).distance(1.5) < 1)
    assert np.mean(covered) == pytest.approx(0.683, abs=2.5 * 0.038)


def test_the_datacard_holds_the_numbers_of_the_workspace():
    write_datacard(content := model((310, 95, 38), ["b"]), {"all": [0, 1, 2, 3]}, Path())
    lines = [
        line.split() for line in Path("datacard.txt").read_text().splitlines() if line[0] != "-"
    ]
    assert lines == [
        line.split()
        for line in """imax 1
            jmax 1
            kmax *
            shapes * * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS__$SYSTEMATIC
            bin all
            observation 443
            bin all all
            process s b
            process 0 1
            rate 26 400
            lumi lnN 1.1 1.1
            tilt shape - 1
            norm_b rateParam all b 1 [0,10]
            * autoMCStats 0""".splitlines()
    ]
    pdf, shapes = pyhf.Workspace(content).model(), uproot.open("shapes.root")
    for side, pull in (("Up", 1), ("Down", -1)):
        point = np.array(pdf.config.suggested_init(), float)
        point[[pdf.config.poi_index, pdf.config.par_slice("tilt").start]] = 0, pull
        assert shapes[f"all/b__tilt{side}"].values() == pytest.approx(
            pdf.expected_actualdata(point)
        )
    assert shapes["all/b"].errors() == pytest.approx([6, 1.6, 0.4])


def gaussians(events, seed=0, shift=2.0, **more):
    samples = {
        "signal": {
            "files": write("s.root", blob(events, shift, 2 * seed + 1)),
            "scale_factors": 10 / events,
        },
        "background": {
            "files": write("b.root", blob(events, 0, 2 * seed)),
            "scale_factors": 300 / events,
        },
    }
    return {"samples": samples, "inputs": ["x"], **QUICK, **more}


def density(x):
    signal, background = 10 * norm.pdf(x, 2), 300 * norm.pdf(x)
    return 2 * ((signal + background) * np.log1p(signal / background) - signal)


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize(("events", "least"), [(60_000, 0.9), (1000, 0.6)])
def test_automatic_bins_come_near_the_unbinned_significance_and_do_not_pass_it(events, least):
    best = np.sqrt(quad(density, -8, 10)[0])
    run = hepnn.train(gaussians(events, templates={"variable": "x"}), "run")
    found = run.fit().metrics
    assert (
        least * best
        < found["expected_significance"]
        < found["expected_significance_without_nuisances"]
        < 1.02 * best
    )
    edges = np.r_[-np.inf, found["regions"]["all"]["edges"][1:-1], np.inf]
    true = np.linalg.norm(asimov(10 * np.diff(norm.cdf(edges, 2)), 300 * np.diff(norm.cdf(edges))))
    assert found["expected_significance"] < 1.05 * true
    background = uproot.open("run/fit/templates.root")["all/background"]
    assert (background.values() ** 2 / background.variances() > 24.99).all()


def with_data(data, **more):
    workflow = gaussians(2000, **more)
    workflow["samples"]["data"] = {"files": write("d.root", data), "use": "data"}
    return workflow


@pytest.mark.usefixtures("no_plots")
def test_a_floating_background_takes_its_size_from_the_open_sidebands():
    data = blob(600, seed=8)
    regions = {
        "window": "y > 1",
        "sideband": {"select": "y <= 1", "variable": "x", "bins": [-9, -1, 0, 9]},
    }
    workflow = with_data(
        data, templates={"regions": regions, "floating": "background"}, report={"blind": "y > 1"}
    )
    run = hepnn.train(workflow, "run")
    channels, scores = run.templates().channels, run.scores("data")["score"]
    assert channels["window"].data is None
    opened = (data["y"] <= 1) & (scores < run.metrics["blinded_from"]["score"])
    seen = channels["sideband"].data.values() - channels["sideband"].blinded
    assert seen == pytest.approx(np.histogram(data["x"][opened], [-9, -1, 0, 9])[0])
    blinded = run.fit().metrics
    assert not [key for key in blinded if key.startswith("observed")]
    whole = run.fit(overrides={"report.blind": False}, overwrite=True).metrics
    for found, tolerance in ((blinded, 0.4), (whole, 0.15)):
        factor = next(own["value"] for own in found["ranking"] if own["name"] == "norm_background")
        assert factor == pytest.approx(2, abs=tolerance)
    assert whole["observed_significance"] < 2.5


def test_the_command_writes_its_files_and_a_comparison_ranks_by_them():
    for name, inputs in (("weak", "y"), ("strong", "x")):
        hepnn.train(
            with_data(blob(300, seed=8), inputs=[inputs, "x * y"][: 1 + (name == "strong")]), name
        )
    status, text, errors = cli(
        "fit", "strong", "--set", "report.blind=false", "--set", "report.style=CMS"
    )
    assert (status, errors) == (0, "")
    assert "Observed significance" in text
    drawn = {path.stem for path in Path("strong/fit/plots").glob("*.png")}
    assert drawn == {"limit", "likelihood", "ranking", "prefit_all", "postfit_all"}
    with pytest.raises(HepnnError, match="--overwrite"):
        hepnn.Run("strong").fit()
    table = hepnn.compare(["weak", "strong"])
    significance = json.loads(Path("strong/fit/fit.json").read_text())["expected_significance"]
    assert [(row[0], row[4]) for row in table.rows] == [
        ("strong", f"{significance:.3g}"),
        ("weak", "–"),
    ]
    Path("strong/fit/mine.txt").write_text("notes")
    hepnn.train("weak/workflow.yaml", "strong", overwrite=True)
    assert [path.name for path in Path("strong/fit").rglob("*") if path.is_file()] == ["mine.txt"]


def test_a_signal_that_only_the_templates_name_is_blinded():
    workflow = with_data(blob(300, seed=8), report={"blind": "y > 1"})
    workflow["samples"]["new"] = {"files": write("n.root", blob(500, -0.5, 5)), "use": "predict"}
    later = hepnn.train(workflow, "later").templates(overrides={"templates.signal": "new"})
    assert later.channels["all"].data is None
    run = hepnn.train(workflow | {"templates": {"signal": "new"}}, "run")
    hidden = run.scores("new")["score"] >= run.metrics["blinded_from"]["score"]
    assert hidden.mean() >= 0.9


def test_a_window_that_hides_nothing_opens_no_data():
    run = hepnn.train(with_data(blob(300, seed=8), report={"blind": "y > 1000"}), "run")
    assert "data_against_simulation" not in run.metrics
    assert any("Are its units right?" in text for text in run.metrics["warnings"])
    with pytest.raises(HepnnError, match="Are its units right"):
        run.templates()


def test_several_rows_of_an_event_are_not_fitted_as_events():
    workflow = gaussians(900)
    for name, shift in (("s", 2), ("b", 0)):
        write(f"{name}.root", blob(900, shift, shift + 1) | {"event": np.arange(900) // 3})
    with pytest.raises(HepnnError, match="about 3 rows of each event"):
        hepnn.train(workflow, "run").fit()


def test_a_normalisation_of_part_of_a_process_has_its_inverse_below():
    channel = Channel({"b": {"": template(2000), "year": template(1200 + 1.5 * 800)}})
    sides = channel.yields({"b"}, {"year": {"up": "year"}}, {"year": 1.5}).varied["year"]
    assert sides.ravel() == pytest.approx([2400, 1200 + 800 / 1.5])


def test_sidebands_count_beside_a_signal_with_a_cross_section():
    workflow = gaussians(500, luminosity=1)
    workflow["samples"]["signal"] = {
        "files": "s.root",
        "cross_section": 0.01,
        "sum_of_weights": 500,
    }
    workflow["samples"]["background"] |= {"collisions": True, "weight": 1}
    run = hepnn.train(workflow, "run")
    assert run.metrics["test"]["best_cut"]["significance"] > 1
    assert [c.result for c in run.templates().checks if c.name == "Yields"] == ["passed"]
