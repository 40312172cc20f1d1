import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from events import REPOSITORY, blob, cli, two_blobs

import hepnn
from hepnn.events.plan import Plan
from hepnn.scans.trial import Trial
from hepnn.studies.relu_anatomy import Shallow, inversion, segments
from hepnn.workflow.loading import load_workflow

STUDIES = REPOSITORY / "workflows/size_study"


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr("hepnn.core.parallel.cores", lambda: 1)
    monkeypatch.setattr("hepnn.scans.scan.write_report", lambda *_: None)


def test_the_squares_study():
    changes = [
        "samples.vectors.generate.events=30000",
        "scan.trials=2",
        "scan.model.hidden=[[6], [24], [25]]",
    ]
    status, text, error = cli(
        "scan", STUDIES / "squares.yaml", *(f"--set={c}" for c in changes), "--set=scan.tolerance=2"
    )
    assert (status, error) == (0, "")
    assert "Smallest within 200% of it: 24 (171 parameters)" in text
    folder = Path("runs/squares-scan")
    small, large, _ = json.loads((folder / "metrics.json").read_text())["points"]
    assert small["loss"] > 20 * large["loss"]
    assert large["trials"][0]["loss"] != large["trials"][1]["loss"]
    assert all(20 <= sum(trial["segments"]) <= 30 for trial in large["trials"])
    assert (folder / "report.html").read_text(encoding="utf-8").count("<img") == 3
    assert load_workflow(folder / "chosen.yaml").model.hidden == [24]
    predictor = hepnn.load(folder / large["trials"][0]["folder"])
    event = {name: np.array([50.0]) for name in ("px", "py", "pz")} | {"event": np.arange(1)}
    assert predictor.predict(event)["px2"] == pytest.approx(2500, abs=250)


@pytest.mark.usefixtures("in_process")
def test_the_identity_study():
    result = hepnn.scan(STUDIES / "identity.yaml", overrides=["scan.trials=1"])
    (trial,) = result.metrics["points"][0]["trials"]
    assert max(trial["inverse_error"], trial["bias_error"]) < 1e-3


def test_the_papers_protocol_is_one_switch():
    for path in STUDIES.glob("*.yaml"):
        workflow = load_workflow(path, ["preset=paper"])
        events = sum(sample.generate.events for sample in workflow.samples.values())
        train, split = workflow.train, workflow.split
        assert events - split.test - split.validation == 1_000_000
        assert (train.optimizer, train.learning_rate, train.batch_size, train.epochs) == (
            "adam",
            1e-3,
            1000,
            5000,
        )
        assert (split.validation, workflow.scan.trials, workflow.model.activation) == (
            10_000,
            5,
            "relu",
        )


def test_the_papers_own_matrices_invert_each_other():
    network = Shallow(
        np.array([[0.711, 0.279, 0.266], [0.023, 0.494, -0.102], [-0.091, 0.354, 0.471]]),
        np.array([1.474, 1.929, 1.448]),
        np.array([[1.313, -0.182, -0.782], [-0.009, 1.754, 0.386], [0.260, -1.354, 1.682]]),
        np.array([-2.294, -1.154, -2.203]),
    )
    assert inversion(network)[0] < 0.002
    # The b that the paper prints doesn't cancel B a, which is (0.45, 3.93, 0.21).
    assert inversion(network)[1] == pytest.approx(2.775, abs=0.001)


def test_segments_count_the_bends_that_show():
    slopes, kinks, weights = np.array(
        [[1, -1, 1, 1, 1, 1.0], [0, 0.5, 0.7, 0.7, 5, 0.9], [1, 1, 1, -1, 1, 1e-4]]
    )
    network = Shallow(slopes[:, None], -slopes * kinks, weights[None], np.zeros(1))
    assert segments(network, 0, 0, -1, 1) == 3


def test_mixed_events_keep_each_particles_spectrum():
    from hepnn.export.generated import generate

    sample = {"type": "decays", "events": 2000, "seed": 1}
    paths = generate(
        {"samples": {"a": {"generate": sample}, "b": {"generate": sample | {"mixed": True}}}}, "out"
    )
    define = {"second": "Daughter[1].pt", "mass": "sum(Daughter).mass"}
    real, mixed = (hepnn.read(path, define=define) for path in paths)
    assert np.sort(real.second).tolist() == np.sort(mixed.second).tolist()
    assert np.std(real.mass) < 1e-3 < 20 < np.std(mixed.mass)


@pytest.mark.usefixtures("in_process")
def test_points_share_one_read_and_their_folds(monkeypatch):
    read, rows = [], Plan.rows
    monkeypatch.setattr(
        Plan, "rows", lambda plan, chunk: read.append(len(chunk)) or rows(plan, chunk)
    )
    samples = {
        n: {k: v for k, v in blob(2000, s, s).items() if k != "event"} for s, n in enumerate("ab")
    }
    scan = {
        "trials": 2,
        "variants": {"small": None, "wide": {"model.hidden": [30]}},
        "inputs": {"one": ["x"], "both": ["x", "y"]},
    }
    points = hepnn.scan(two_blobs(samples=samples, scan=scan)).metrics["points"]
    assert [p["name"] for p in points] == ["small, one", "small, both", "wide, one", "wide, both"]
    assert read.count(2000) == 4
    assert len({trial["test"]["events"] for point in points for trial in point["trials"]}) == 1


@pytest.mark.usefixtures("in_process")
def test_the_choice_never_looks_at_test_events():
    def choice(name, shift):
        workflow = two_blobs(scan={"model.hidden": [[1], [4], [16]]})
        for label, own in (("signal", shift), ("background", 0)):
            workflow["samples"][f"test_{label}"] = {
                "arrays": blob(300, own, 7 + bool(own)),
                "use": "test",
                "label": label,
            }
        metrics = hepnn.scan(workflow, name).metrics
        return metrics["choices"], metrics["points"][0]["trials"][0]["test"]["auc"]

    (first, good), (second, bad) = choice("a", 1), choice("b", -1)
    assert first == second
    assert good > 0.55 > 0.45 > bad


@pytest.mark.usefixtures("in_process")
def test_a_scan_resumes(monkeypatch):
    workflow, done, run = two_blobs(scan={"trials": 4}), [], Trial.run

    def interrupted(trial):
        done.append(trial.folder.name)
        if len(done) == 3:
            raise KeyboardInterrupt
        return run(trial)

    alone = hepnn.scan(workflow, "alone").metrics
    monkeypatch.setattr(Trial, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        hepnn.scan(workflow, "cut")
    with pytest.raises(hepnn.HepnnError, match="changed"):
        hepnn.scan(workflow | {"inputs": ["x"]}, "cut", resume=True)
    resumed = hepnn.scan(workflow, "cut", resume=True).metrics
    assert done == ["0-0", "0-1", "0-2", "0-2", "0-3"]
    assert [t["loss"] for t in resumed["points"][0]["trials"]] == [
        t["loss"] for t in alone["points"][0]["trials"]
    ]
    assert not list(Path().glob(".*checkpoints"))


def test_a_killed_scan_leaves_no_worker():
    psutil = pytest.importorskip("psutil")
    Path("w.yaml").write_text(
        json.dumps(
            two_blobs(
                scan={"trials": 2}, train={"steps": 10**6, "checkpoint": 0, "patience": 10**6}
            )
        )
    )
    with subprocess.Popen(
        [sys.executable, "-m", "hepnn", "scan", "w.yaml"], stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not list(Path("runs").glob(".*/*/*/*.safetensors")):
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children()
        process.kill()
    alive = psutil.wait_procs(workers, timeout=8)[1]
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(
    ("scan", "message"),
    [
        ({"model.hiden": [[4]]}, "Did you mean 'hidden'"),
        ({"trails": 3}, "list of values"),
        ({"model.pixels": [8]}, "takes no 'pixels'.*point"),
        ({"model.hidden": [[4], [4]]}, "twice"),
        ({"split.validation": [0]}, "validation events"),
        ({"trials": 1000, "train.seed": list(range(1000))}, "at most 10,000"),
        (None, "no 'scan'"),
    ],
)
def test_mistakes_are_found_before_any_training(scan, message):
    with pytest.raises(hepnn.HepnnError, match=message):
        hepnn.scan(two_blobs(scan=scan))
