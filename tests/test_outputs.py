"""Runs, reports, ntuples and the Python API."""

import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from events import (
    QUICK,
    REPOSITORY,
    blob,
    cli,
    jets,
    ntuple,
    root_macro,
    root_program,
    two_blobs,
    write,
)

import hepnn
from hepnn import plots
from hepnn.evaluation import roc_curve
from hepnn.workflow.reference import reference_page
from hepnn.workflow.report import Style


def test_the_quick_start():
    workflow = REPOSITORY / "workflows/quickstart.yaml"
    status, text, _ = cli("check", workflow)
    assert (status, "count(muons) == 2" in text) == (0, True)
    status, text, error = cli("train", workflow)
    assert (status, error) == (0, "")
    assert float(re.search(r"Test AUC: (\S+)", text)[1]) > 0.93
    run = Path("runs/quickstart")
    page = (run / "report.html").read_text(encoding="utf-8")
    assert (
        page.count("<img")
        == len(list(run.glob("plots/*.png")))
        == len(list(run.glob("plots/*.pdf")))
        == 8
    )
    assert not re.search(r'(src|href)="(?!data:)', page)

    source = REPOSITORY / "data-samples/resonance.root"
    assert cli("predict", run, source, "--output", "scored")[0] == 0
    trained, scored = (
        ntuple(run / "ntuples/resonance/resonance.root"),
        ntuple("scored/resonance.root"),
    )
    assert trained.fields == ["score", "selected", "fold", "weight", "event"]
    assert ak.sum(trained.weight) == pytest.approx(100)
    assert ak.all(np.isnan(trained.score) != trained.selected)
    np.testing.assert_allclose(scored.score, trained.score, atol=1e-6)
    assert uproot.open("scored/resonance.root")["source"] == f"{source}:Events"
    assert uproot.open("scored/resonance.root").classname_of("hepnn") == "TTree"


@pytest.mark.parametrize(
    ("name", "target", "worst"),
    [("invariant_mass", "mass", 3), ("parent_momentum", "parent_px", 4)],
)
def test_the_regressions(name, target, worst):
    run = hepnn.train(
        REPOSITORY / f"workflows/{name}.yaml", overrides=["split.test=0.2", "train.steps=1000"]
    )
    assert run.metrics["test"]["targets"][target]["resolution"] < worst
    assert (run.path / f"plots/residuals_{target}.png").exists()


def test_many_classes_and_text_that_looks_like_code():
    names = ["<script>alert(1)", "$\\frac{", "_τ→μ"]
    samples = {
        f"s{i}": {"arrays": blob(shift=3 * i, seed=i), "label": name}
        for i, name in enumerate(names)
    }
    samples["data"] = {"arrays": blob(seed=9), "use": "data"}
    keys = {"inputs": ["x"], "spectators": ["y"], "report": {"style": "cms", "label": "$x^"}}
    run = hepnn.train({"samples": samples, **keys})
    assert "<script>" not in (run.path / "report.html").read_text(encoding="utf-8")
    result = ntuple(run.path / "ntuples/s1/s1.root")
    assert result.fields[:4] == [
        "score_script_alert_1",
        "score_frac",
        "score_τ_μ",
        "predicted_class",
    ]
    np.testing.assert_allclose(sum(result[name] for name in result.fields[:3]), 1, atol=1e-5)
    assert ak.mean(result.predicted_class == 1) == pytest.approx(
        run.metrics["test"]["confusion"][1][1]
    )
    assert run.metrics["test"]["confusion"][1][1] == pytest.approx(0.866, abs=0.05)  # within 1.5σ


@pytest.mark.parametrize("experiment", get_args(Style))
def test_styles_label_the_figure(experiment):
    with plots.style(experiment, "Preliminary", 59.7, 13):
        figure = plots.roc({"s": roc_curve([1, 0, 1, 0], [4, 3, 2, 1])})
        figure.canvas.draw()
    texts = " ".join(text.get_text() for axes in figure.axes for text in axes.texts)
    assert all(word in texts for word in (experiment.replace("plain", ""), "Preliminary", "13 TeV"))


def test_blinded_data_leaves_no_trace():
    def pixels(data):
        with plots.style():
            figure = plots.score_yields(
                {"b": (np.linspace(0, 1, 99), np.ones(99))}, {}, np.array(data), 0.5
            )
            figure.canvas.draw()
            return bytes(figure.canvas.buffer_rgba())

    assert pixels([0.1]) == pixels([0.1, 0.51, 0.99, 1.0])
    assert pixels([0.1]) != pixels([0.1, 0.3])


@pytest.mark.usefixtures("no_report")
def test_root_reads_ntuples_as_friends():
    empty = {name: values[:0] for name, values in blob().items()}
    files = [
        write("in/0/f.root", empty),
        write("in/1/f.root", blob(seed=1, shift=1)),
        write("in/2/f.root", empty),
        write("in/3/f.root", blob(70, 1, 3)),
    ]
    workflow = two_blobs(select=["x > 0"], keep=["event"])
    workflow["samples"]["signal"] = files
    run = hepnn.train(workflow)
    outputs = sorted(run.path.glob("ntuples/signal/*.root"))
    assert [path.name for path in outputs] == [f"f_{i}.root" for i in range(4)]
    for target, parts in (("inputs.root", files), ("friends.root", outputs)):
        subprocess.run([root_program("hadd"), target, *parts], check=True, capture_output=True)
    counts = ["", "Events.event == hepnn.event", "selected == (x > 0)", "score > 0.5"]
    calls = "".join(f'cout << t->GetEntries("{cut}") << endl;' for cut in counts)
    opened = 'auto t = TFile::Open("{}")->Get<TTree>("Events"); t->AddFriend("hepnn", "{}");'
    words = root_macro(
        "".join(
            f"{{ {opened.format(*pair)} {calls} }}"
            for pair in [("inputs.root", "friends.root"), (files[0], outputs[0])]
        )
    )
    scores = ak.concatenate([ntuple(path).score for path in outputs])
    assert list(map(int, words)) == [670, 670, 670, ak.sum(scores > 0.5), 0, 0, 0, 0]
    np.testing.assert_array_equal(ntuple("friends.root").score, scores)


@pytest.mark.usefixtures("no_report")
def test_files_that_differ():
    old = blob(seed=3, shift=1)
    files = [
        write("new.root", blob(seed=1, shift=1, trigger=np.ones(600, bool))),
        write("old.root", {"X": old["x"], "y": old["y"], "event": old["event"]}),
        write("bare.root", {"other": np.zeros(0)}),
    ]
    workflow = two_blobs(keep=["event"])
    workflow["samples"]["signal"] = {
        "files": files,
        "rename": {"X": "x"},
        "defaults": {"trigger": False},
        "select": "trigger || x > 1",
    }
    run = hepnn.train(workflow)
    assert run.metrics["samples"]["signal"]["events"] == 600 + (old["x"] > 1).sum()
    assert ntuple(run.path / "ntuples/signal/bare.root").fields == [
        "score",
        "selected",
        "fold",
        "weight",
        "event",
    ]
    np.testing.assert_array_equal(
        run.predictor.predict("old.root")["score"], run.predictor.predict(old)["score"]
    )


@pytest.mark.usefixtures("no_report")
def test_the_predictor_takes_any_table_and_reads_its_files_once():
    events = jets(seed=1)
    workflow = {
        "samples": {"s": events, "b": jets(seed=2, scale=20)},
        "inputs": ["sum(Jet).mass", "Jet_pt[0]", "rho"],
        **QUICK,
    }
    predictor = hepnn.load(hepnn.train(workflow).path)
    Path("runs").rename("gone")
    zipped = ak.Array(
        {
            "Jet": ak.zip({k[4:]: v for k, v in events.items() if "Jet" in k}),
            "rho": events["rho"],
            "event": events["event"],
        }
    )
    frame = pd.DataFrame({name: list(ak.to_list(values)) for name, values in events.items()})
    expected = predictor.predict(events)["score"]
    for table in (ak.Array(events), zipped, frame, write("e.root", events)):
        np.testing.assert_allclose(predictor.predict(table)["score"], expected, atol=1e-6)
    assert len(predictor.predict(zipped[:0])["score"]) == 0
    with pytest.raises(hepnn.HepnnError, match="fold is a hash of 'event'"):
        predictor.predict(zipped[["Jet", "rho"]])


SCRIPT = """
import random, warnings, matplotlib, numpy as np, torch
torch.manual_seed(1); torch.set_num_threads(1)
def state():
    return (dict.copy(matplotlib.rcParams), torch.get_rng_state().tolist(), torch.get_num_threads(),
            str(np.random.get_state()), random.getstate(), np.geterr(), torch.is_grad_enabled())
import matplotlib.pyplot
before = state()
import hepnn
x = np.random.default_rng(0).normal(size=(2, 300))
samples = {"s": {"x": x[0]}, "b": {"x": x[1]}}
run = hepnn.train({"samples": samples, "inputs": "x", "train": {"steps": 2}})
hepnn.load(run.path).predict({"x": x[0]})
assert state() == before and not matplotlib.pyplot.get_fignums()
"""


def test_the_callers_global_state_is_left_alone():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_help_imports_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hepnn", "--help"],
        capture_output=True,
        text=True,
    )
    assert "predict" in done.stdout
    assert not re.search(r"\b(numpy|torch|pydantic|uproot)\b", done.stderr)


def test_the_reference_page_is_current():
    assert (REPOSITORY / "docs/workflow.md").read_text(encoding="utf-8") == reference_page() + "\n"
