"""A Run, callbacks, progress, the estimators and a loop of one's own."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from events import QUICK, blob, cli, jets, two_blobs, write
from scipy.stats import norm
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import hepnn
from hepnn.evaluation import auc

pytestmark = pytest.mark.usefixtures("no_report")


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*.*")
    }


def test_a_run_gives_its_scores_in_the_order_of_its_files():
    parts = {"z/a.root": blob(300, 1, 1), "empty.root": blob(0), "a/a.root": blob(200, 1, 3)}
    workflow = two_blobs(select="x > 0", keep=["x"], variations={"up": {"replace": {"x": "x + 1"}}})
    workflow["samples"]["signal"] = [write(path, table) for path, table in parts.items()]
    hepnn.train(workflow, "run")
    hepnn.predict("run", "b.root", "run/ntuples/signal")
    shutil.move("run", "moved")
    scores, x = (
        hepnn.Run("moved").scores("signal"),
        np.concatenate([part["x"] for part in parts.values()]),
    )
    assert scores["x"].tolist() == x.tolist()
    assert (np.isfinite(scores["score"]) == (x > 0)).all()
    assert (scores["selected__up"] == (x > -1)).all()
    with pytest.raises(hepnn.HepnnError, match="Did you mean 'signal'"):
        hepnn.Run("moved").scores("sigal")


CASES = {
    "hold-out": {"split": {"test": 100}, "spectators": ["y"]},
    "streamed": {"memory": 2e-5},
    "decorrelated": {"train": {"steps": 30, "decorrelate": "y", "max_time": 60}},
    "regression": {"targets": {"t": "x * y"}, "model": {"hidden": [4], "ensemble": 2}},
    "jets": {
        "samples": {"signal": jets(200, 80, 1), "background": jets(200, 40, 2)},
        "particles": {"jets": "Jet"},
        "each": {"jet": "jets"},
        "inputs": ["jet"],
    },
}


@pytest.mark.parametrize("case", CASES)
def test_evaluating_again_gives_the_same_metrics(case):
    run = hepnn.train(two_blobs(**CASES[case]))
    assert run.evaluate() == run.metrics


def test_a_report_is_drawn_again_and_nothing_else_changes():
    run = hepnn.train(two_blobs(), "run")
    before = contents("run")
    status, text, _ = cli(
        "report", "run", "--set", "report.yields=[10, 100]", "--set", "report.style=CMS"
    )
    expected = hepnn.train(two_blobs(report={"yields": [10, 100]}), "other").metrics["test"][
        "best_cut"
    ]
    assert status == 0
    assert f"at the best cut: {expected['significance']:.2f}"[:-1] in text
    assert run.evaluate({"report.yields": [10, 100]})["test"]["best_cut"] == expected
    after = contents("run")
    assert {name for name in before if before[name] != after[name]} == {"files.json"}
    assert b"metrics.json has the training" in after["report.html"]
    assert "&lt;html" in run._repr_html_()

    Path("run/plots/mine.png").write_bytes(b"mine")
    run.report()
    assert run.plots["roc"]._repr_png_() != after["plots/roc.png"]
    assert Path("run/plots/mine.png").read_bytes() == b"mine"
    assert {
        entry["path"] for entry in json.loads(Path("run/files.json").read_text())["files"]
    } == after.keys() - {"files.json"}
    run.plots["roc"].path.write_bytes(b"edited")
    assert "roc.png is in the way" in cli("report", "run")[2]
    assert run.plots["roc"]._repr_png_() == b"edited"


def test_a_run_is_not_evaluated_on_other_events():
    run = hepnn.train(two_blobs(), "run")
    with pytest.raises(hepnn.HepnnError, match="can change only 'report'"):
        run.report({"select": "x > 0"})
    write("s.root", blob(shift=1.01, seed=1))
    with pytest.raises(hepnn.HepnnError, match="has changed since the run"):
        run.report()
    hepnn.train(two_blobs(inputs=["x"]), "run", overwrite=True)
    with pytest.raises(hepnn.HepnnError, match="replaced by another run"):
        run.scores("signal")


def test_a_run_from_arrays_needs_them_to_be_evaluated_again():
    samples = {"signal_62.5": blob(shift=1, seed=1), "background": blob(seed=2)}
    run = hepnn.train({"samples": samples, "inputs": ["x"], **QUICK}, "run")
    assert "samples=" in cli("report", "run")[2]
    assert hepnn.Run("run", samples).evaluate() == run.metrics
    assert run.templates().channels["all"].processes["background"][""].sum().value == 600


@pytest.mark.parametrize(
    "call",
    [
        lambda: hepnn.train(3),
        lambda: hepnn.train(two_blobs(), overrides={"train.epoch": 5}),
        lambda: hepnn.train(two_blobs(), callbacks=print),
        lambda: hepnn.train(two_blobs(task="regres")),
        lambda: hepnn.Workflow(samples={}),
        lambda: hepnn.Workflow.model_validate({"samples": {"a": "a.root"}, "inptus": []}),
        lambda: hepnn.Run("nowhere"),
        lambda: hepnn.inspect("nothing.root"),
        lambda: hepnn.compare([]),
        lambda: hepnn.register_model(print),
        lambda: hepnn.register_task("mine")(dict),
        lambda: hepnn.Classifier(epochs=-1).fit([[0], [1]], [0, 1]),
        lambda: hepnn.Regressor().fit([[0], [np.inf]], [0, 1]),
    ],
)
def test_every_refusal_is_a_hepnn_error(call):
    with pytest.raises(hepnn.HepnnError):
        call()


def test_overrides_in_every_form():
    forms = [
        {"train.steps": 3},
        ["train.steps=3"],
        "train.steps=3",
        {"train": {"steps": 3}},
        {"train.steps": np.int64(3)},
    ]
    merged = hepnn.train(
        two_blobs(), overrides={"train": {"seed": 3}, "define.scale": np.float32(2)}
    )
    assert merged.metrics["folds"][0]["history"]["steps"] == QUICK["train"]["steps"]
    runs = [hepnn.train(two_blobs(), str(k), overrides=form) for k, form in enumerate(forms)]
    assert [run.metrics["folds"][0]["history"]["steps"] for run in runs] == [3] * len(forms)


@pytest.mark.parametrize("model", [{"hidden": [8]}, {"type": "bdt", "trees": 20}])
def test_callbacks_see_every_validation_and_can_stop(model):
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    seen = []

    def watch(validation):
        seen.append(validation)
        if validation.fold == 1 and validation.epoch >= 2:
            validation.stop()
        return True  # which means nothing

    workflow = two_blobs(model=model, train={} if "trees" in model else {"epochs": 8})
    folds = hepnn.train(workflow, callbacks=[watch, hepnn.TensorBoard("logs")]).metrics["folds"]
    plain = hepnn.train(workflow, "plain").metrics["folds"]
    assert [folds[0], folds[2]] == [plain[0], plain[2]]
    assert len(folds[1]["history"]["epoch"]) == 2
    for k, fold in enumerate(folds):
        assert [v.validation_loss for v in seen if v.fold == k] == fold["history"]["validation"]
        logged = accumulator.EventAccumulator(f"logs/fold{k}").Reload().Scalars("loss/validation")
        assert [point.value for point in logged] == pytest.approx(fold["history"]["validation"])


def test_progress_shows_in_a_terminal_or_on_request(capsys, monkeypatch):
    hepnn.train(two_blobs(), "quiet")
    assert capsys.readouterr() == ("", "")
    hepnn.train(two_blobs(), "logged", progress=True)
    assert "\nTraining\n" in capsys.readouterr().err
    reading, writing = os.openpty()
    with os.fdopen(writing, "w") as terminal:
        monkeypatch.setattr("sys.stderr", terminal)
        hepnn.check(two_blobs())
        assert b"Checking files" in os.read(reading, 4000)
    os.close(reading)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["Classifier", "Regressor"])
def test_the_estimators_pass_scikit_learns_checks(name):
    estimator = getattr(hepnn, name)(hidden=[16], train={"steps": 60, "precision": "float32"})
    excused = {
        "check_sample_weight_equivalence_on_dense_data": "a weight of 2 isn't two rows of a batch",
        "check_methods_subset_invariance": "it allows 1e-7, which is float32's rounding",
        "check_methods_sample_order_invariance": "the same",
    }
    check_estimator(estimator, expected_failed_checks=excused)


def test_the_classifiers_probabilities_follow_the_signed_weights():
    random = np.random.default_rng(0)
    y = np.where(random.random(30_000) < 0.5, "signal", "background")
    x = random.normal(y == "signal", 1)[:, None]
    weight = np.where(y == "signal", np.where(random.random(len(y)) < 0.1, -0.25, 0.25), 1)
    fitted = pickle.loads(
        pickle.dumps(hepnn.Classifier(hidden=[16]).fit(x, y, sample_weight=weight))
    )
    grid = np.linspace(-1, 2, 7)
    odds = 0.2 * np.exp(grid - 0.5)
    assert fitted.classes_.tolist() == ["background", "signal"]
    assert fitted.predict_proba(grid[:, None])[:, 1] == pytest.approx(odds / (1 + odds), abs=0.03)


def test_the_estimators_work_in_pipelines_searches_and_cross_validation():
    x = np.random.default_rng(0).normal(size=(1500, 2))
    hepnn.register_model("line")(lambda inputs, outputs: torch.nn.Linear(inputs, outputs))
    pipeline = make_pipeline(StandardScaler(), hepnn.Classifier())
    grid = {"classifier__model": ["line", {"hidden": [32]}]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2).fit(x, x[:, 0] * x[:, 1] > 0)
    assert search.cv_results_["mean_test_score"] == pytest.approx([0.5, 1], abs=0.06)
    line = hepnn.Regressor("line", learning_rate=0.05, train={"steps": 200})
    assert cross_val_score(line, x, 1000 + x @ [[1, 2], [3, 4]], cv=2).min() > 0.999
    assert pickle.loads(pickle.dumps(line.fit(x, x[:, 0]))).predict(x[:3]) == pytest.approx(
        x[:3, 0], abs=0.02
    )


@pytest.mark.parametrize("memory", [1, 1e-4])
def test_a_loop_of_ones_own_has_the_runs_folds_and_learns(memory):
    samples = {
        "background": blob(4000, 0, 2),
        "signal": {"arrays": blob(2000, 1, 1), "weight": 0.5},
    }
    workflow = {"samples": samples, "inputs": ["x", "y"], "memory": memory, **QUICK}
    scores = hepnn.train(workflow).scores("signal")
    for fold in list(hepnn.folds(workflow)):
        optimizer, seen = torch.optim.Adam(fold.network.parameters(), 0.02), []
        for inputs, truth, weight in fold.training(64):
            losses = torch.nn.functional.binary_cross_entropy_with_logits(
                fold.network(inputs), truth, reduction="none"
            )
            optimizer.zero_grad()
            (weight * losses[:, 0]).mean().backward()
            optimizer.step()
            seen += inputs["features"][:, 0].tolist()
        ((inputs, truth, weight),) = fold.test()
        own = samples["signal"]["arrays"]["x"][scores["fold"] == fold.number]
        assert not set(seen) & set(own.tolist())
        assert len(set(seen)) == pytest.approx(6000 * 2 / 3 * 0.9, rel=0.05)
        assert weight[truth[:, 0] == 1].sum() == pytest.approx(0.5 * len(own), rel=0.15)
        area = auc(truth[:, 0].numpy(), fold.scorer(inputs)[:, 0].detach().numpy(), weight.numpy())
        assert area.value == pytest.approx(norm.cdf(1), abs=3.5 * area.error)


def test_the_estimators_keep_the_digits_beside_a_large_offset():
    x = np.random.default_rng(0).normal(size=(1000, 1))
    assert (
        hepnn.Classifier(hidden=[4]).fit(x + 1.7e9, x[:, 0] > 0).score(x + 1.7e9, x[:, 0] > 0) > 0.9
    )
    assert hepnn.Regressor(hidden=[4]).fit(x, 1.7e9 + x[:, 0]).score(x, 1.7e9 + x[:, 0]) > 0.99
