"""Memory on large inputs, many small files, and resuming after SIGKILL. For Linux.

Usage: scale.py [memory] [files] [kills]
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nanoaod
import numpy as np
import uproot
from harness import HEPNN, heading, row

from hepnn.writers.folders import stored_metrics

FEATURES = [f"x{k}" for k in range(8)]


def measured(folder, *arguments):
    """The seconds and the peak resident MB of a command."""
    start, own = time.perf_counter(), os.environ | {"HEPNN_CACHE": str(folder / "cache")}
    process = subprocess.Popen([HEPNN, *map(str, arguments)], env=own, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    return f"{time.perf_counter() - start:.0f}", f"{usage.ru_maxrss / 1024:,.0f}"


def flat(path, events, first=0):
    """Eight numbers, and a label that the first two tell with an AUC of 0.8413 at best."""
    with uproot.recreate(path, compression=None) as file:
        tree = file.mktree(
            "Events", dict.fromkeys(FEATURES, "f4") | {"label": "bool", "event": "i8"}
        )
        for start in range(first, first + events, nanoaod.STEP):
            size, draw = min(nanoaod.STEP, first + events - start), np.random.default_rng(start)
            x, label = draw.standard_normal((8, size), "f4"), draw.random(size) < 0.5
            x[:2] += label
            tree.extend(
                dict(zip(FEATURES, x, strict=True))
                | {"label": label, "event": np.arange(start, start + size)}
            )
    return path


def workflow(folder, files, **more):
    classes = {"signal": "label", "background": "not label"}
    return nanoaod.saved(
        folder, {"samples": {"all": str(files)}, "classes": classes, "inputs": FEATURES, **more}
    )


def memory(folder):
    heading(
        "A 64-64 dnn, three folds of one epoch",
        "Events",
        "Train s",
        "Peak MB",
        "Test AUC",
        "Predict s",
        "Peak MB",
    )
    for events in (1_000_000, 10_000_000, 50_000_000):
        path = flat(folder / "events.root", events)
        settings = workflow(
            folder, path, model={"hidden": [64, 64]}, train={"epochs": 1, "batch_size": 4096}
        )
        training = measured(folder, "train", settings, "-o", folder / "run", "--overwrite")
        area = stored_metrics(folder / "run")["test"]["auc"]
        scoring = measured(
            folder, "predict", folder / "run", path, "-o", folder / "scored", "--overwrite"
        )
        row(f"{events:,}", *training, f"{area:.4f}", *scoring)
        shutil.rmtree(folder / "cache")


def files(folder):
    heading("2,000 files of 100 events", "Run", "Seconds", "Peak MB", "Events")
    (folder / "small").mkdir()
    for number in range(2000):
        flat(folder / f"small/{number}.root", 100, 100 * number)
    settings = workflow(folder, folder / "small/*.root", model={"hidden": [64, 64]})
    training = measured(folder, "train", settings, "-o", folder / "many")
    row("train", *training, f"{stored_metrics(folder / 'many')['test']['events']:,}")


def kills(folder):
    """Each attempt is killed a random time after its first line of output."""
    heading(
        "SIGKILL at random moments",
        "Kills",
        "Attempts that had a checkpoint",
        "Same weights",
        "Same scores",
    )
    train = {"steps": 1500, "checkpoint": 0.2, "patience": 999}
    settings = workflow(
        folder,
        flat(folder / "events.root", 200_000),
        model={"nodes": 32, "members": 2, "dropout": 0.1},
        train=train,
    )
    measured(folder, "train", settings, "-o", folder / "alone")
    shutil.rmtree(folder / "cache")
    timing, draw = stored_metrics(folder / "alone")["timing"], random.Random(0)
    command = [HEPNN, "train", settings, "-o", folder / "cut", "--resume"]
    killed = resumed = 0
    while killed < 20:
        resumed += any(folder.glob(".cut.checkpoints/*/*"))
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, env=os.environ | {"HEPNN_CACHE": str(folder / "cache")}
        ) as process:
            process.stdout.readline()
            time.sleep(draw.uniform(0, 0.075 * timing["total"]))
            process.kill()
        if process.returncode == 0:
            break
        killed += 1
    measured(folder, *command[1:])
    weights = [
        [path.read_bytes() for path in sorted((folder / run).glob("model/fold*"))]
        for run in ("alone", "cut")
    ]
    scores = [
        uproot.open(folder / run / "ntuples/all/events.root")["hepnn/score"].array(library="np")
        for run in ("alone", "cut")
    ]
    row(killed, resumed, weights[0] == weights[1], np.array_equal(*scores))


PARTS = {part.__name__: part for part in (memory, files, kills)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](Path(scratch))
