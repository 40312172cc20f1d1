"""Data against simulation: what is drawn, what is hidden, and the χ²."""

import numpy as np
import pytest
from events import QUICK, blob, jets, write

import hepnn
from hepnn import plots
from hepnn.core.errors import HepnnError
from hepnn.evaluation.agreement import shape_chi_square
from hepnn.plots.stacks import Stack, data_against_stack


@pytest.fixture
def drawn(monkeypatch):
    """The stacks by their variable and region. Nothing is rendered."""
    stacks = {}

    def spy(stack, name, note, log):
        stacks[name, note.partition(",")[0] if note[:1] != "χ" else ""] = stack

    monkeypatch.setattr("hepnn.fits.control_plots.data_against_stack", spy)
    monkeypatch.setattr("hepnn.report.page.save_picture", lambda *_: None)
    monkeypatch.setattr("hepnn.report.page.write_page", lambda *_: None)
    return stacks


def search(data, **more):
    def events(count, shift, seed):
        return blob(count, shift, seed, m=np.random.default_rng(seed + 50).uniform(0, 10, count))

    samples = {
        "signal": {"arrays": events(600, 3, 1), "scale_factors": 0.01},
        "a": {"arrays": events(2000, 0, 2), "scale_factors": 0.2, "process": "background"},
        "b": {"arrays": events(1000, 0, 3), "scale_factors": 0.1, "process": "background"},
        "data": {"arrays": data, "use": "data"},
    }
    return {"samples": samples, "inputs": ["x", "y"], "spectators": "m", **QUICK, **more}


def collisions(count=500, shift=0.0, seed=9, low=0, high=10):
    return blob(count, shift, seed, m=np.random.default_rng(seed).uniform(low, high, count))


def test_the_stack_the_band_and_the_data_are_the_sums_of_the_ntuples(drawn):
    data = collisions()
    data["y"] += 0.5
    variations = {
        "rate": {"normalisation": 1.1, "samples": "a"},
        "tilt": {"multiply": "1 + 0.1 * (m > 5)"},
    }
    report = {"blind": False, "plots": {"m": [0, 5, 10]}}
    workflow = search(
        data, report=report, variations=variations, templates={"regions": {"tight": "score > 0.2"}}
    )
    run = hepnn.train(workflow, "run")
    assert {name for name, _ in drawn} == {"score", "x", "y", "m"}
    counts = [np.histogram(workflow["samples"][n]["arrays"]["m"], [0, 5, 10])[0] for n in "ab"]
    stack, total = drawn["m", ""], 0.2 * counts[0] + 0.1 * counts[1]
    assert stack.stacked["background"] == pytest.approx(total)
    rate = (1.1 - 1 / 1.1) / 2 * 0.2 * counts[0]
    variance = 0.04 * counts[0] + 0.01 * counts[1] + rate**2 + (0.1 * total * [0, 1]) ** 2
    assert stack.error == pytest.approx(np.sqrt(variance))
    assert stack.data.tolist() == np.histogram(data["m"], [0, 5, 10])[0].tolist()
    assert drawn["m", "tight"].data.sum() == (run.scores("data")["score"] > 0.2).sum()
    assert run.metrics["data_against_simulation"][0]["variable"] == "y"
    assert any("doesn't describe the data's y" in text for text in run.metrics["warnings"])


def test_nothing_that_is_drawn_or_stored_shows_what_is_blinded(drawn):
    usual, seen = collisions(), []
    extra = [collisions(10, 4, 11), collisions(10, 0, 12, 4.1, 5.9)]
    for data in (usual, {key: np.concatenate([x[key] for x in (usual, *extra)]) for key in usual}):
        workflow = search(
            data, report={"blind": "4 < m < 6"}, templates={"regions": {"window": "4 < m < 6"}}
        )
        run = hepnn.train(workflow, "run", overwrite=True)
        shown = {key: None if x.data is None else x.data.tolist() for key, x in drawn.items()}
        seen.append((shown, run.metrics["data_against_simulation"]))
    assert seen[0] == seen[1]
    assert seen[0][0]["x", "window"] is None
    assert sum(seen[0][0]["x", ""]) == pytest.approx(drawn["x", ""].total.sum(), abs=40)
    assert drawn["x", ""].total.sum() + drawn["x", ""].blinded.sum() == pytest.approx(500)


def test_each_jet_is_counted_and_a_spectator_that_data_lacks_is_left_out(drawn):
    samples = {
        "signal": write("s.root", jets(200, 60, 1) | {"truth": np.arange(200.0)}),
        "background": write("b.root", jets(200, 40, 2) | {"truth": np.arange(200.0)}),
        "data": {"files": write("d.root", data := jets(150, 40, 3)), "use": "data"},
    }
    keys = {
        "particles": {"jets": {"from": "Jet", "where": "pt > 30", "sort": "eta"}},
        "each": {"jet": "jets"},
    }
    report = {"blind": False, "plots": {"jet.btag": [0, 0.5, 1]}}
    hepnn.train(
        {
            "samples": samples,
            **keys,
            "inputs": ["jet.pt"],
            "spectators": "truth",
            "report": report,
            **QUICK,
        },
        "run",
    )
    tags = np.concatenate(data["Jet_btag"][data["Jet_pt"] > 30].tolist())
    assert {name for name, _ in drawn} == {"score", "jet.pt", "jet.btag"}
    assert drawn["jet.btag", ""].data.tolist() == np.histogram(tags, [0, 0.5, 1])[0].tolist()


@pytest.mark.parametrize("weighted", [False, True])
def test_the_p_value_is_flat_where_only_the_total_is_wrong(weighted):
    random, mean, values = np.random.default_rng(0), 400 * np.exp(-np.arange(20) / 3), []
    for _ in range(500):
        simulated = random.poisson(5 * mean)
        counts = [
            random.poisson(1.3 * mean * share) for share in ((0.5, 0.5) if weighted else (1, 0))
        ]
        weights = np.array([1.5, 0.5] if weighted else [1, 1])
        found = shape_chi_square(
            weights @ counts, weights**2 @ counts, simulated / 5, np.diag(simulated / 25)
        )
        values.append(found["p_value"])
    assert np.mean(np.array(values) < 0.05) == pytest.approx(0.05, abs=0.03)
    assert np.mean(values) == pytest.approx(0.5, abs=0.05)


def texts(figure):
    return [each.get_text() for each in figure.findobj(lambda x: hasattr(x, "get_text"))]


def test_only_labels_are_mathtext_and_only_plots_without_data_say_simulation():
    processes = {f"${k}$": np.array([k + 1.0, 2]) for k in range(60)}
    stack = Stack(np.arange(3), processes, np.ones(2))
    with plots.style("CMS", "Preliminary", labels={"m": "$m_H$", "$59$": "top"}, simulation=True):
        alone = texts(data_against_stack(stack, "m"))
        stack.data = np.array([1800.0, 100])
        figure = data_against_stack(stack, "m")
    assert {"$m_H$", "top", r"\$58\$", "Other", "Simulation Preliminary"} <= set(alone)
    assert "Preliminary" in texts(figure)
    assert len(figure.axes[0].get_legend().get_texts()) == 10


@pytest.mark.parametrize(
    ("report", "words"),
    [
        ({"labels": {"x": r"$\nothing$"}}, "can't draw"),
        ({"plots": "mm"}, "mm"),
        ({"blind": "mm > 1"}, "mm"),
    ],
)
def test_a_mistake_in_the_report_shows_before_the_training(report, words):
    with pytest.raises(HepnnError, match=words):
        hepnn.check(search(collisions(), report=report))


def test_a_plot_that_cannot_be_drawn_fails_a_check_and_not_the_training(drawn):
    workflow = search(collisions(), report={"plots": "m"})
    del workflow["samples"]["data"]
    workflow["variations"] = {"pdf": {"rms": ["1", "1 / (m > 0.01)"]}}
    checks = {each["name"]: each for each in hepnn.train(workflow).metrics["checks"]}
    assert "finite weights" in checks["Control plots"]["text"]
    assert not drawn
