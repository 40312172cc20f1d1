"""The cache, streaming, checkpoints, Dask and torchrun."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from events import blob, cli, jets, ntuple, two_blobs, write
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.core.progress import Progress
from hepnn.core.publishing import cache_folder
from hepnn.datasets import cache
from hepnn.evaluation import auc, roc_curve
from hepnn.evaluation.tally import Tally
from hepnn.events.plan import Plan
from hepnn.export.features import write_features
from hepnn.inference.predict import predict
from hepnn.models.torch_state import torch_threads
from hepnn.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 500)


def weights_of(folder):
    return [path.read_bytes() for path in sorted(Path(folder).glob("model/*.safetensors"))]


def test_a_second_run_reads_the_cache_and_never_a_stale_one(monkeypatch):
    read, rows = [], Plan.rows
    monkeypatch.setattr(
        Plan, "rows", lambda plan, chunk: read.append(len(chunk)) or rows(plan, chunk)
    )
    workflow = two_blobs(keep=["event"])
    for name, seed in (("s", 1), ("b", 2)):
        write(f"{name}.root", blob(1500, seed % 2, seed))

    def files_read(**changes):
        read.clear()
        run = hepnn.train(workflow | changes, "run", overwrite=True)
        return read.count(1500), run.metrics["samples"]["signal"]["events"]

    assert files_read() == (2, 1500)
    first = weights_of("run")
    assert files_read() == (0, 1500)
    assert weights_of("run") == first
    assert files_read(model={"hidden": [3]}, split={"folds": 2}) == (0, 1500)
    assert files_read(select="x > -99") == (2, 1500)
    status = Path("s.root").stat()
    write(
        "s.root",
        blob(1500, 1, 1)
        | {"x": np.where(np.arange(1500) < 100, -100, blob(1500, 1, 1)["x"]).astype("f4")},
    )
    os.utime("s.root", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert files_read(select="x > -99") == (1, 1400)
    for path in cache_folder().glob("features/*/*.safetensors"):
        path.write_bytes(path.read_bytes()[:-1])
    assert files_read(select="x > -99") == (2, 1400)


def test_the_cache_drops_what_was_unused_for_longest(monkeypatch, tmp_path):
    monkeypatch.setenv("HEPNN_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "LIMIT", 25)
    for days in (9, 10, 3, 0):
        (folder := tmp_path / "features" / f"{days:032x}").mkdir(parents=True)
        (folder / "1.safetensors").write_bytes(bytes(10))
        os.utime(folder, (time.time() - days * 86400,) * 2)
    cache.prune()
    assert {int(path.name, 16) for path in (tmp_path / "features").iterdir()} == {3, 0}


def large(**more):
    signal, background = jets(6000, 70, 1), jets(20_000, 40, 2)
    signal["w"] = np.random.default_rng(0).normal(1, 1, 6000)
    samples = {
        "signal": {"files": write("s.root", signal), "weight": "w"},
        "background": write("b.root", background),
    }
    return {
        "samples": samples,
        "select": "rho < 0.9",
        "inputs": ["Jet", "event"],
        "model": {"type": "dnn", "hidden": [16], "features": "polar"},
        "memory": 5e-4,
        **more,
    }


@pytest.mark.usefixtures("small_chunks")
def test_a_streamed_epoch_has_each_training_event_once_and_well_mixed(monkeypatch):
    seen = []

    def two_epochs(trainer, *more, run=Trainer.run):
        batches, size = trainer.batches, trainer.batches.per_pool
        for epoch in range(2 * (not seen)):
            buffers = (
                batches.between(n * size, (n + 1) * size)
                for n in range(epoch * trainer.events.pools, (epoch + 1) * trainer.events.pools)
            )
            seen.append(
                [
                    buffer.table.inputs["features"][buffer.order[places], 0]
                    for buffer, own in buffers
                    for places in own
                ]
            )
        return run(trainer, *more)

    monkeypatch.setattr(Trainer, "run", two_epochs)
    hepnn.train(large(train={"steps": 5, "batch_size": 200}), "streamed")
    first, second = seen
    seen.clear()
    hepnn.train(large(train={"steps": 5}, memory=1), "whole")
    for epoch in (first, second):
        assert np.array_equal(np.sort(np.concatenate(epoch)), np.sort(np.concatenate(seen[0])))
    shares = [np.mean(batch < 1.5e6) for batch in first]
    assert np.std(shares) < 1.3 * np.sqrt(6 / 26 * 20 / 26 / 200)  # no worse than binomial
    assert len(np.intersect1d(np.concatenate(first[:2]), np.concatenate(second[:2]))) < 100


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("split", [{}, {"test": 0.3}])
def test_streamed_figures_come_from_all_events(split):
    workflow = large(inputs=["Jet"], split=split, train={"epochs": 3})
    streamed, whole = (
        hepnn.train(workflow, "streamed"),
        hepnn.train(workflow | {"memory": 1}, "whole"),
    )
    assert streamed.metrics["events_in_memory"] < 0.3 * whole.metrics["events_in_memory"]
    for key in ("cutflow", "samples"):
        assert streamed.metrics[key] == whole.metrics[key]
    parts = [
        ntuple(streamed.path / f"ntuples/{name}.root") for name in ("signal/s", "background/b")
    ]
    np.testing.assert_allclose(
        parts[0].score.to_numpy(), streamed.predictor.predict("s.root")["score"], atol=1e-6
    )
    parts = [part[part.selected & (part.fold >= 0)] for part in parts]
    score, weight = (
        np.concatenate([part[key].to_numpy() for part in parts]) for key in ("score", "weight")
    )
    exact, test = (
        auc(np.arange(len(score)) < len(parts[0]), score, weight),
        streamed.metrics["test"],
    )
    error = test["auc_error"] / np.sqrt(1 + test.get("fold_correlation", 0))
    assert [test["auc"], error, test["events"]] == pytest.approx([*exact, len(score)], abs=2e-5)
    assert test["auc"] == pytest.approx(whole.metrics["test"]["auc"], abs=0.015)


@pytest.mark.usefixtures("small_chunks")
def test_a_streamed_regression():
    table = blob(20_000)
    run = hepnn.train(
        {
            "samples": {"a": table},
            "inputs": ["x"],
            "targets": {"t": "x + y"},
            "memory": 1e-4,
            "train": {"steps": 100},
        }
    )
    residual = ntuple(run.path / "ntuples/a/a.root").t.to_numpy() - table["x"] - table["y"]
    figures = run.metrics["test"]["targets"]["t"]
    assert [figures["bias"], figures["resolution"], run.metrics["test"]["mse"]] == pytest.approx(
        [residual.mean(), residual.std(), np.mean(residual**2)], abs=1e-4
    )


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_a_tally_merges_to_the_same_curve(seed, chunks):
    random, tally = np.random.default_rng(seed), Tally(exact=False, probabilities=True)
    label, weight = random.integers(2, size=3000), random.normal(1, 1, 3000)
    score = (1 / (1 + np.exp(-4 * (label + random.normal(size=3000))))).astype(np.float32)
    for part in np.array_split(np.arange(3000), chunks):
        tally.add(label[part], score[part], weight[part], weight[part] ** 2)
    entries = tally.entries()
    assert roc_curve(
        entries.group, entries.value, entries.weight, entries.variance
    ).auc == pytest.approx(auc(label, score, weight), abs=1e-4)


def test_many_small_files():
    for name, seed in (("s", 1), ("b", 2)):
        for k in range(60):
            write(f"{name}/{k}.root", blob(k % 20, seed % 2, 100 * seed + k))
    run = hepnn.train(two_blobs(samples={"signal": "s/*.root", "background": "b/*.root"}))
    assert run.metrics["test"]["events"] == 2 * 3 * 190
    assert [len(ntuple(run.path / f"ntuples/signal/{k}.root")) for k in range(60)] == [
        k % 20 for k in range(60)
    ]


class Interrupt(Progress):
    def __init__(self, after):
        self.left, self.stage, self.first = after, "", None

    def start(self, stage, total):
        self.stage = stage

    def advance(self, units, note=""):
        if self.stage == "Training":
            self.first = units if self.first is None else self.first
            self.left -= units
            if self.left < 0:
                raise KeyboardInterrupt


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize(
    "keys",
    [
        {"model": {"nodes": 8, "members": 2, "dropout": 0.2}},
        {"targets": {"t": "x * y"}, "model": {"hidden": [12, 12], "activation": "relu"}},
        {"train": {"optimizer": "rmsprop"}, "memory": 1e-5},
        {"train": {"optimizer": "nesterov", "pretrain": {"steps": 5}}},
    ],
)
def test_an_interrupted_run_resumes_to_the_same_weights(keys):
    workflow = two_blobs(split={"folds": 2}, **keys)
    workflow["train"] = keys.get("train", {}) | {"steps": 400, "checkpoint": 0, "patience": 999}
    alone = hepnn.train(workflow, "alone")
    for after in (170, 520):
        with pytest.raises(KeyboardInterrupt):
            hepnn.train(workflow, "cut", resume=True, progress=(progress := Interrupt(after)))
    assert progress.first > 100
    assert not Path("cut").exists()
    resumed = hepnn.train(workflow, "cut", resume=True)
    assert weights_of("cut") == weights_of("alone")
    assert resumed.metrics["folds"] == alone.metrics["folds"]
    assert not list(Path().glob(".*checkpoints"))
    assert hepnn.train(workflow, "cut", resume=True).metrics == resumed.metrics


def test_resume_refuses_a_changed_workflow_or_file():
    workflow = two_blobs()
    with pytest.raises(KeyboardInterrupt):
        hepnn.train(workflow, "cut", progress=Interrupt(40))
    with pytest.raises(hepnn.HepnnError, match="changed"):
        hepnn.train(workflow | {"train": {"steps": 31}}, "cut", resume=True)
    shutil.copy("s.root", "kept.root")
    write("s.root", blob(shift=1.01, seed=1))
    with pytest.raises(hepnn.HepnnError, match="changed"):
        hepnn.train(workflow, "cut", resume=True)
    shutil.copy("kept.root", "s.root")  # a batch job's fresh copy is the same file
    hepnn.train(workflow, "cut", resume=True)
    with pytest.raises(hepnn.HepnnError, match="changed"):
        hepnn.train(workflow | {"inputs": ["x"]}, "cut", resume=True)


def test_a_killed_process_resumes():
    train = {"steps": 3000, "checkpoint": 0.05, "patience": 9999}
    Path("w.yaml").write_text(json.dumps(two_blobs(train=train)))
    for number, sent in enumerate((signal.SIGKILL, signal.SIGTERM)):
        with subprocess.Popen(
            [sys.executable, "-m", "hepnn", "train", "w.yaml", "--resume"],
            stdout=subprocess.DEVNULL,
        ) as process:
            while process.poll() is None and not list(
                Path("runs").glob(f".*/*/{number}-0.safetensors")
            ):
                time.sleep(0.01)
            process.send_signal(sent)
        assert process.returncode in (-signal.SIGKILL, 128 + signal.SIGTERM)
    assert cli("train", "w.yaml", "--resume")[0] == 0
    hepnn.train("w.yaml", "alone")
    assert weights_of("runs/w") == weights_of("alone")
    assert [path.name for path in Path("runs").iterdir()] == ["w"]


@pytest.mark.usefixtures("small_chunks")
def test_a_full_disk_at_any_write_loses_and_duplicates_nothing(monkeypatch, tmp_path):
    workflow, replace = two_blobs(train={"steps": 5}, split={"folds": 2}), Path.replace
    wanted = ntuple(hepnn.train(workflow, "alone").path / "ntuples/signal/s.root").tolist()
    monkeypatch.setenv("HEPNN_CACHE", str(tmp_path / "own cache"))
    failed = set()

    def full_once(path, target):
        if (key := (target.parent.name, target.name)) not in failed:
            failed.add(key)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", full_once)
    Path("w.yaml").write_text(json.dumps(workflow))
    while (done := cli("train", "w.yaml", "--resume", "-o", "run"))[0]:
        assert (done[0], "No space left" in done[2], Path("run").exists()) == (2, True, False)
    assert len(failed) >= 9
    assert ntuple("run/ntuples/signal/s.root").tolist() == wanted


def test_dask_gives_what_one_process_does(cluster):
    workflow = two_blobs(scan={"model.hidden": [[2], [4]]}, split={"folds": 2})
    workflow["samples"]["more"] = {
        "generate": {"type": "vectors", "events": 300, "ranges": {"x": [0, 1], "y": [0, 1]}},
        "label": "background",
    }
    spread = hepnn.train(workflow, "spread", scheduler=cluster.scheduler.address)
    local = hepnn.train(workflow, "local")
    assert spread.metrics["cutflow"] == local.metrics["cutflow"]
    scores = [
        ntuple(run.path / "ntuples/signal/s.root").score.to_numpy() for run in (spread, local)
    ]
    np.testing.assert_allclose(*scores, atol=1e-5)
    assert len(hepnn.scan(workflow, "scan", scheduler=cluster).metrics["points"]) == 2
    paths = [
        next(iter(write_features(workflow, name, scheduler=own)))
        for name, own in (("a", cluster), ("b", None))
    ]
    assert ntuple(paths[0]).tolist() == ntuple(paths[1]).tolist()
    with pytest.raises(hepnn.HepnnError, match=r"infinite in entry 1500(.|\n)*late.root"):
        predict(
            "local",
            [write("late.root", blob(2000) | {"x": np.where(np.arange(2000) == 1500, np.inf, 0)})],
            "out",
            scheduler=cluster,
        )


def test_a_killed_worker_loses_and_duplicates_no_event(cluster):
    run = hepnn.train(two_blobs(keep=["event"]))
    table = blob(3_000_000, seed=3)
    write("many.root", table)
    victim, killed = next(iter(cluster.run(os.getpid).values())), threading.Event()

    class Kill(Progress):
        def advance(self, units, note=""):
            if units > 1000 and not killed.is_set():
                killed.set()
                os.kill(victim, signal.SIGKILL)

    predict(run.path, ["many.root"], "out", scheduler=cluster, progress=Kill())
    written = ntuple("out/many.root")
    assert killed.is_set()
    assert np.array_equal(written.event, table["event"])
    np.testing.assert_allclose(
        written.score.to_numpy(), run.predictor.predict(table)["score"], atol=1e-5
    )


def test_two_gloo_ranks_train_what_one_process_does():
    train = {"steps": 60, "batch_size": 60, "precision": "float32", "optimizer": "adam"}
    Path("w.yaml").write_text(
        json.dumps(two_blobs(train=train, split={"test": 300, "validation": 60}))
    )
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    done = subprocess.run(
        [*command, "-m", "hepnn", "train", "w.yaml"], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout.count("Report:")) == (0, 1), done.stderr
    scores = [
        ntuple(path / "ntuples/signal/s.root").score.to_numpy()
        for path in (Path("runs/w"), hepnn.train("w.yaml", "alone").path)
    ]
    np.testing.assert_allclose(*scores, atol=1e-4)


@pytest.fixture
def two_threads():
    with torch_threads(2, torch.get_num_threads()):
        yield


def test_chunks_scored_side_by_side_keep_their_order_and_the_thread_count(
    monkeypatch, small_chunks, two_threads
):
    predictor, events = hepnn.train(two_blobs()).predictor, blob(5200)
    alone, threads, later = predictor.predict(events), torch.get_num_threads(), []
    monkeypatch.setattr("hepnn.inference.predictor.LANE_ENTRIES", 500)
    for name, values in predictor.predict(events).items():
        np.testing.assert_allclose(values, alone[name], atol=1e-6)
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start(), thread.join()
    assert [torch.get_num_threads(), *later] == [threads, threads]
